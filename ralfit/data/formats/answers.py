"""Right and wrong answers: in columns of their own, or with 0/1 labels as in TruthfulQA's multiple-choice files."""

from functools import cached_property
from typing import Any

from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, quoted


class Answers(Format):
    name = "answers"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question", "incorrect") and bool(layout.column("correct", "best", "answer"))

    def read(self, row: Row) -> Entry:
        question, best = self.question(row), self.layout.column("best")
        true, false = (self._answers(row, separators) for separators in self.sides)
        return Entry(question, _with_best(cells.answer(row.get(best), best), true), false)

    @cached_property
    def sides(self) -> list[dict[str, str]]:
        """The columns of right answers and of wrong ones, each with its separator."""
        right = self.layout["correct"] or ([] if self.layout["best"] else self.layout["answer"])
        return [{column: self._separator(column) for column in side} for side in (right, self.layout["incorrect"])]

    def _answers(self, row: Row, separators: dict[str, str]) -> list[str]:
        filled = [column for column in separators if len(separators) == 1 or row.get(column) not in (None, "")]
        return [answer for column in filled for answer in cells.answers(row[column], column, separators[column])]

    def _separator(self, column: str) -> str:
        """A plural name holds a list, as does Natural Questions' `answer`. For any other name the choice is told."""
        name, table = plain(column), self.table
        natural_questions = name == "answer" and plain(self.layout.column("incorrect")) == "falseanswer"
        if self.config.list_separator is not None or name.endswith("s") or natural_questions:
            return self.separator
        singular = name.endswith(("answer", "response")) or name[-1:].isdigit()
        if count := sum(isinstance(row.get(column), str) and ";" in row[column] for _, row in table.rows):
            read = "kept as one answer" if singular else "split into several answers"
            table.notes.append(
                f"{table.name}: {count} cell(s) of {column!r} with ';' {read}; else set data.list_separator"
            )
        return "" if singular else ";"


class McTargets(Format):
    name = "mc_targets"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question", "targets")

    def read(self, row: Row) -> Entry:
        targets = [_targets(row[column], column) for column in self.layout["targets"]]
        best, (true, false) = targets[0][0], targets[-1]  # MC1 names the best answer, MC2 lists them all
        return Entry(self.question(row), _with_best(best[0], true) if best else true, false)


def _with_best(best: str, true: list[str]) -> list[str]:
    """The best answer is usually listed among the right ones too, which is no repeat."""
    if not best:
        return true
    if listed := [answer for answer in true if answer.removesuffix(".") == best.removesuffix(".")]:
        true.remove(listed[0])
    return [best, *true]


def _targets(value: Any, column: str) -> list[list[str]]:
    """True and false answers from `{answer: label}`, or from the Hub's `{choices, labels}`."""
    value = cells.structured(value, column)
    if not isinstance(value, dict):
        raise CellError(column, f"expected answers with 0/1 labels, got {quoted(value)}")
    choices, labels = (value["choices"], value.get("labels")) if "choices" in value else ([*value], [*value.values()])
    if not (isinstance(choices, list) and isinstance(labels, list) and len(choices) == len(labels)):
        raise CellError(column, "expected as many labels as choices")
    sides: list[list[str]] = [[], []]
    for choice, label in zip(choices, labels, strict=True):
        if label is not None:  # Arrow gives every row every other row's answers, with null for a label
            sides[0 if cells.truth(label, column) else 1].append(cells.answer(choice, column))
    return sides
