"""Rows with a truth value: of the answer beside it, as in KTO data and chat logs, or of the question as in BoolQ."""

from functools import cached_property
from typing import Any

from ralfit.data.formats import conversation
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import THUMBS, Layout, plain
from ralfit.data.formats.ratings import rating
from ralfit.data.limits import MAX_ANSWER_CHARS
from ralfit.data.question import TRUE_FALSE
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, UnusableRow, quoted

_ADVICE = "; if this column holds right answers, name it with --set data.columns.correct=NAME"


class TrueFalse(Format):
    name = "true_false"

    @staticmethod
    def matches(layout: Layout) -> bool:
        if (
            not layout["question"]
            or layout.column("correct", "best", "incorrect", "aliases")
            or layout.has("key", "answer")
        ):
            return False
        column = layout.column("key", "answer")
        return (
            layout.holds_truth_values(column)
            and not layout.column("conversation")
            and not THUMBS.fullmatch(plain(column))
        )

    def read(self, row: Row) -> Entry:
        entry = self.asked(row)
        entry.options = TRUE_FALSE
        return entry.keyed(0 if cells.truth(row[self.key_column], self.key_column, _ADVICE) else 1)


class Labelled(Format):
    name = "labelled"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question", "answer", "key") and not layout.column("correct", "best", "incorrect", "options")

    def read(self, row: Row) -> Entry:
        column, entry = self.layout.column("answer"), self.asked(row)
        answer = conversation.reply(row[column], column)
        return _with_answer(entry, answer, self.approves(row.get(self.key_column), self.key_column))

    def approves(self, verdict: Any, column: str) -> bool:
        written = "" if verdict is None else str(verdict).strip().removesuffix(".0")
        if not written or (written == "0" and self.has_minus_one):
            raise UnusableRow("the answer is not rated")
        if (is_up := rating(written, plain(column))) is None:
            advice = '; if this column does not rate the answer, --set data.columns.key=""'
            raise CellError(column, f"expected true or false, or thumbs up or down, got {quoted(verdict)}{advice}")
        return is_up

    @cached_property
    def has_minus_one(self) -> bool:
        """On a scale of -1, 0 and 1, a zero is no verdict."""
        return any(str(value).strip() in ("-1", "-1.0") for value in self.layout.filled(self.key_column))


class Chat(Labelled):
    """A log of conversations. The last reply is a right answer, unless thumbs beside it or within it say otherwise."""

    name = "chat"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("conversation") and not layout.column("answer", "correct", "best", "incorrect", "options")

    def read(self, row: Row) -> Entry:
        column = self.layout.column("conversation")
        *lead, (role, answer) = conversation.turns(row[column], column, "user")
        if role != "assistant":
            raise UnusableRow("the conversation does not end with the assistant's answer")
        if _last_message(row[column], column).get("weight") == 0:
            raise UnusableRow("the answer has the weight 0, which marks it as not to be learnt")
        is_right = True
        if self.key_column:
            is_right = self.approves(row.get(self.key_column), self.key_column)
        elif self.thumbs_field:
            is_right = self.approves(_last_message(row[column], column).get(self.thumbs_field), self.thumbs_field)
        return _with_answer(self.asked(row, lead), cells.text(answer, column, MAX_ANSWER_CHARS), is_right)

    @cached_property
    def thumbs_field(self) -> str:
        column = self.layout.column("conversation")
        if self.config.columns.key == "":
            return ""
        names = (name for value in self.layout.filled(column) for name in _last_message(value, column))
        return next((name for name in names if name == "label" or THUMBS.fullmatch(plain(name))), "")


def _last_message(value: Any, column: str) -> dict[str, Any]:
    last = (conversation.messages(value, column) or [None])[-1]
    return last if isinstance(last, dict) else {}


def _with_answer(entry: Entry, answer: str, is_right: bool) -> Entry:
    entry.true, entry.false = ([answer], []) if is_right else ([], [answer])
    return entry
