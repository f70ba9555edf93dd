"""What a format is: a test of a table's columns, and a reader of its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ralfit.config.data import DataConfig
from ralfit.data.formats.layout import Layout
from ralfit.data.question import Turns
from ralfit.data.read import cells
from ralfit.data.read.table import Row, Table, UnusableRow


@dataclass(slots=True)
class Entry:
    """One row's question, before repeats are dropped and rows with one question are merged."""

    text: str
    true: Sequence[str] = ()
    false: Sequence[str] = ()
    options: tuple[str, ...] = ()
    context: str = ""
    system: str = ""
    history: Turns = ()
    category: str = ""

    def keyed(self, right: int) -> "Entry":
        self.true, self.false = [self.options[right]], self.options[:right] + self.options[right + 1 :]
        return self


class Format:
    name: ClassVar[str]
    needs_answers: ClassVar[bool] = True  # a question is dropped without both a true and a false answer
    extra_roles: ClassVar[tuple[str, ...]] = ("context", "system", "category")

    def __init__(self, table: Table, layout: Layout, config: DataConfig) -> None:
        self.table, self.layout, self.config = table, layout, config
        self.question_column, self.key_column = layout.column("question"), layout.column("key", "answer")
        self.separator = ";" if config.list_separator is None else config.list_separator
        self.extras = {role: layout.column(role) for role in self.extra_roles if layout[role]}

    @staticmethod
    def matches(layout: Layout) -> bool:
        raise NotImplementedError

    def read(self, row: Row) -> Entry:
        raise NotImplementedError

    def question(self, row: Row) -> str:
        return cells.text(row[self.question_column], self.question_column)

    def entries(self) -> Iterable[tuple[int, Entry]]:
        return self.table.each(self._read_with_extras)

    def _read_with_extras(self, row: Row) -> Entry:
        entry = self.read(row)
        if not entry.text:
            raise UnusableRow("empty question")
        for role, column in self.extras.items():
            if (value := row.get(column)) not in (None, ""):
                setattr(entry, role, (cells.answer if role == "category" else cells.text)(value, column))
        return entry
