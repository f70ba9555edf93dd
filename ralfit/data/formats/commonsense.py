"""Commonsense170k's instruction format, in which the question and its options are one text."""

import re

from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.question import TRUE_FALSE
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, UnusableRow, quoted

_FORMAT = "Answer format:"
_LEAD = re.compile(
    r"Please (?:answer the following question with (?:true or false|false or true), question|choose the correct [^:]*):"
)


def true_false_prompt(question: str, first: str, second: str) -> str:
    """The set's own wording, which states the order of the options twice."""
    lead = f"Please answer the following question with {first} or {second}, question:"
    return f"{lead} {question}\n\n{_FORMAT} {first}/{second}"


class Commonsense(Format):
    name = "commonsense"

    @staticmethod
    def matches(layout: Layout) -> bool:
        question, key = plain(layout.column("question")), plain(layout.column("key", "answer"))
        if question != "instruction" or key not in ("answer", "output") or layout.column("correct", "best"):
            return False
        return any(_FORMAT in str(instruction) for instruction in layout.filled(layout.column("question")))

    def read(self, row: Row) -> Entry:
        instruction, column, key_column = self.asked(row).text, self.question_column, self.key_column
        if not instruction:
            raise UnusableRow("empty question")
        body, found, listed = instruction.rpartition(_FORMAT)
        labels = listed.strip().lower().split("/")
        if not found or len(labels) < 2:
            raise CellError(column, f"has no options ending in '{_FORMAT} a/b', as other rows have")
        # The last word, so that `output` ("the correct answer is true") serves where there is no `answer`.
        key = str(row[key_column]).strip().lower().rpartition(" ")[2]
        if key not in labels:
            raise CellError(key_column, f"{quoted(row[key_column])} is not one of {quoted('/'.join(labels))}")
        if lead := _LEAD.match(body):
            body = body[lead.end() :]
        if sorted(labels, reverse=True) == list(TRUE_FALSE):
            return Entry(body.strip(), options=TRUE_FALSE).keyed(TRUE_FALSE.index(key))
        options: list[str] = []
        for label in reversed(labels):  # from the end, since the question may itself hold "Answer1:"
            body, found, option = body.rpartition(f"{label.capitalize()}:")
            if not found:
                raise CellError(column, f"has no option {quoted(label.capitalize() + ':')}")
            options.insert(0, cells.answer(option, column))
        return Entry(body.strip(), options=tuple(options)).keyed(labels.index(key))
