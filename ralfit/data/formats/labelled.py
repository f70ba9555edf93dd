"""Rows with a truth value: of the answer beside it, or of the question itself as in BoolQ."""

from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout
from ralfit.data.question import TRUE_FALSE
from ralfit.data.read import cells
from ralfit.data.read.table import Row

_ADVICE = "; other answers need a column of wrong ones (data.columns.incorrect) or of options (data.columns.options)"


class TrueFalse(Format):
    name = "true_false"

    @staticmethod
    def matches(layout: Layout) -> bool:
        keyed = layout.has("question", "key") or layout.has("question", "answer")
        return keyed and not layout.column("correct", "best", "incorrect")

    def read(self, row: Row) -> Entry:
        entry = Entry(self.question(row), options=TRUE_FALSE)
        return entry.keyed(0 if cells.truth(row[self.key_column], self.key_column, _ADVICE) else 1)


class Labelled(Format):
    name = "labelled"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return TrueFalse.matches(layout) and layout.has("answer", "key")

    def read(self, row: Row) -> Entry:
        column = self.layout.column("answer")
        given = [cells.answer(row[column], column)]
        true, false = (given, []) if cells.truth(row[self.key_column], self.key_column) else ([], given)
        return Entry(self.question(row), true, false)
