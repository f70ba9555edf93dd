"""The files of a folder of folds, joined into one list of questions."""

from ralfit.data.formats.merging import Drop, Merged
from ralfit.data.question import Question
from ralfit.data.read.sources import Part
from ralfit.data.splits import Fold


def join_folds(parts: dict[Part, Merged]) -> tuple[list[Question], list[Drop], list[Fold]]:
    """A group found on two sides of a fold stays in the test set, or else in the validation set."""
    questions: dict[str, Question] = {}
    dropped: list[Drop] = []
    folds = []
    for number in sorted({number for number, _ in parts}):
        side_of_group: dict[str, str] = {}
        ids: dict[str, list[str]] = {"test": [], "validation": [], "train": []}
        for side in ids:
            if (merged := parts.get((number, side))) is None:
                continue
            reported = set()  # every fold holds the same questions, whose faults need telling once
            for row, question in merged.questions.items():
                if (other := side_of_group.setdefault(question.group, side)) != side:
                    merged.drop(row, f"the question, or a near-duplicate, is also in the fold's {other} file")
                    continue
                known = questions.setdefault(question.id, question)
                if known.answers != question.answers:
                    merged.drop(row, "another fold gives this question other answers, which are used", "answers")
                elif known is not question:
                    reported.add(row)
                ids[side].append(question.id)
            dropped += [drop for drop in merged.dropped if drop.row not in reported]
        folds.append(Fold(tuple(ids["train"]), tuple(ids["validation"]), tuple(ids["test"])))
    return list(questions.values()), dropped, folds
