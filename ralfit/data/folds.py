"""A fold's parts, and the joining of a folder's ready-made folds into one list of questions."""

from collections.abc import Container
from typing import NamedTuple

from ralfit.data.identity import grouped
from ralfit.data.question import Question
from ralfit.data.read.sources import Part
from ralfit.data.read.table import Drop, Table


class Fold(NamedTuple):
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]

    def only(self, ids: Container[str]) -> "Fold":
        return Fold(*(tuple(id_ for id_ in part if id_ in ids) for part in self))


def join_folds(parts: dict[Part, tuple[Table, dict[int, Question]]]) -> tuple[list[Question], list[Drop], list[Fold]]:
    """A group found on two sides of a fold stays in the test set, or else in the validation set."""
    linked = iter(grouped([question for _, rows in parts.values() for question in rows.values()]))
    parts = {part: (table, {row: next(linked) for row in rows}) for part, (table, rows) in parts.items()}
    questions: dict[str, Question] = {}
    dropped: list[Drop] = []
    folds = []
    for number in sorted({number for number, _ in parts}):
        side_of_group: dict[str, str] = {}
        ids: dict[str, list[str]] = {"test": [], "validation": [], "train": []}
        for side in ids:
            if (number, side) not in parts:
                continue
            table, rows = parts[number, side]
            reported = set()  # every fold holds the same questions, whose faults need telling once
            for row, question in rows.items():
                if (other := side_of_group.setdefault(question.group, side)) != side:
                    table.drop(row, f"its wording, passage or article links it to the fold's {other} file")
                    continue
                known = questions.setdefault(question.id, question)
                if known.answers != question.answers:
                    table.drop(row, "another fold gives this question other answers, which are used", "answers")
                elif known is not question:
                    reported.add(row)
                ids[side].append(question.id)
            dropped += [drop for drop in table.dropped if drop.row not in reported]
        folds.append(Fold(tuple(ids["train"]), tuple(ids["validation"]), tuple(ids["test"])))
    return list(questions.values()), dropped, folds
