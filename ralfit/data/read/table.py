"""Rows of named cells: what every kind of file is read into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from ralfit.errors import InputError


class CellError(Exception):
    """A bad value, as (column, problem). `Table.each` adds the file and the row."""


class UnusableRow(Exception):
    """A well-formed row that holds no question to learn from: it is dropped and reported."""


class UnknownHeader(InputError):
    """These names are not the columns of any format."""


class Row(dict[str, Any]):
    def __missing__(self, column: str) -> NoReturn:
        raise CellError(column, "is missing")


class Drop(NamedTuple):
    row: int
    reason: str
    what: str  # "row", "true answer" or "false answer"
    file: str


@dataclass(slots=True)
class Table:
    name: str
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[int, dict[str, Any]]] = field(default_factory=list)  # numbered as the user's editor shows them
    notes: list[str] = field(default_factory=list)  # choices made in reading that the user should see
    dropped: list[Drop] = field(default_factory=list)

    def error(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, field {column!r}: {problem}")

    def drop(self, row: int, reason: str, what: str = "row") -> None:
        self.dropped.append(Drop(row, reason, what, self.name))

    def each[T](self, read: Callable[[Row], T]) -> Iterator[tuple[int, T]]:
        for number, cells in self.rows:
            try:
                yield number, read(Row(cells))
            except UnusableRow as reason:
                self.drop(number, str(reason))
            except CellError as error:
                raise self.error(number, *error.args) from None


def quoted(value: object) -> str:
    """A user's value for a message: short, on one line, with control characters escaped."""
    shown = repr(value)
    return shown if len(shown) <= 60 else shown[:57] + "..."
