"""Commonsense170k's instruction format, in which the question and its options are one text."""

import re

from ralfit.data.read import cells
from ralfit.data.read.table import (
    TRUE_FALSE,
    CellError,
    Cells,
    Entry,
    UnusableRow,
    keyed_entry,
    quoted,
    true_false_entry,
)

_FORMAT = "Answer format:"
_LEAD = re.compile(
    r"Please (?:answer the following question with (?:true or false|false or true), question|choose the correct [^:]*):"
)


def true_false_prompt(question: str, first: str, second: str) -> str:
    """The set's own wording, which states the order of the options twice."""
    lead = f"Please answer the following question with {first} or {second}, question:"
    return f"{lead} {question}\n\n{_FORMAT} {first}/{second}"


def read_instruction(row: Cells, column: str, key_column: str) -> Entry:
    instruction = cells.text(cells.required(row, column), column)
    if not instruction:
        raise UnusableRow("empty question")
    body, found, listed = instruction.rpartition(_FORMAT)
    labels = listed.strip().lower().split("/")
    if not found or len(labels) < 2:
        raise CellError(column, f"has no options ending in '{_FORMAT} a/b', and the file has no wrong answers")
    # The last word, so that `output` ("the correct answer is true") serves where there is no `answer`.
    key = str(cells.required(row, key_column)).strip().lower().rpartition(" ")[2]
    if key not in labels:
        raise CellError(key_column, f"{quoted(row[key_column])} is not one of {quoted('/'.join(labels))}")
    if lead := _LEAD.match(body):
        body = body[lead.end() :]
    if sorted(labels, reverse=True) == list(TRUE_FALSE):
        return true_false_entry(body.strip(), key == "true")
    options: list[str] = []
    for label in reversed(labels):  # from the end, since the question may itself hold "Answer1:"
        body, found, option = body.rpartition(f"{label.capitalize()}:")
        if not found:
            raise CellError(column, f"has no option {quoted(label.capitalize() + ':')}")
        options.insert(0, cells.answer(option, column))
    return keyed_entry(body.strip(), options, labels.index(key))
