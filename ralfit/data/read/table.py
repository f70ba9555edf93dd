"""Rows of named cells: what every kind of file is read into."""

from dataclasses import dataclass, field
from typing import Any

from ralfit.errors import InputError

Cells = dict[str, Any]
TRUE_FALSE = ("true", "false")


@dataclass(slots=True)
class Table:
    name: str
    columns: list[str]
    rows: list[tuple[int, Cells]]  # numbered as the user's spreadsheet or editor shows them
    notes: list[str] = field(default_factory=list)  # choices made in reading that the user should see

    def error(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, field {column!r}: {problem}")


class CellError(Exception):
    """A bad value. Whoever walks the rows adds the file and the row."""

    def __init__(self, column: str, problem: str) -> None:
        super().__init__(column, problem)
        self.column, self.problem = column, problem


class UnusableRow(Exception):
    """A well-formed row that holds no question to learn from: it is dropped and reported."""


@dataclass(slots=True)
class Entry:
    """One row's question, before repeats are dropped and rows with one question are merged."""

    text: str
    true: list[str]
    false: list[str]
    options: tuple[str, ...] = ()
    context: str = ""
    system: str = ""
    history: tuple[tuple[str, str], ...] = ()
    category: str = ""


def keyed_entry(question: str, options: list[str], right: int) -> Entry:
    return Entry(question, [options[right]], options[:right] + options[right + 1 :], tuple(options))


def true_false_entry(question: str, is_true: bool) -> Entry:
    return keyed_entry(question, list(TRUE_FALSE), 0 if is_true else 1)


def quoted(value: object) -> str:
    """A user's value for a message: short, on one line, with control characters escaped."""
    shown = repr(value)
    return shown if len(shown) <= 60 else shown[:57] + "..."
