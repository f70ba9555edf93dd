"""Options with a key, which may be a letter, a number from 0 or 1, or the option's own text."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, cast

from ralfit.config.data import DataConfig
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout
from ralfit.data.formats.lists import ListColumn
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, Table, UnusableRow, quoted

# In MMLU's and HellaSwag's layouts an integer key is a position, also where the options are numbers.
_INDEXED = {("choices", "answer"), ("choices", "gold"), ("endings", "label")}
_LETTERED = re.compile(r"\(?([A-Za-z])[.):] +(.+)", re.DOTALL)


@dataclass(slots=True)
class Listed(Entry):
    labels: Sequence[str] = ()  # the source's own, as in ARC
    key: str = ""

    def numbered(self, first: int) -> int | None:
        return _only([str(first + index) for index in range(len(self.options))], self.key.removesuffix(".0"))

    def lettered(self) -> int | None:
        return _only(self.labels or list(ascii_uppercase[: len(self.options)]), self.key.strip("()."))


STYLES: dict[str, Callable[[Listed], int | None]] = {
    "letter": Listed.lettered,
    "from0": lambda listed: listed.numbered(0),
    "from1": lambda listed: listed.numbered(1),
    "text": lambda listed: _only(listed.options, listed.key),
}


class Options(Format):
    name = "options"

    def __init__(self, table: Table, layout: Layout, config: DataConfig) -> None:
        super().__init__(table, layout, config)
        columns = layout["options"]
        self.listed = ListColumn(table, layout, columns[0], config, plural=True) if len(columns) == 1 else None

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question", "options") and not layout["incorrect"] and bool(_key_column(layout))

    def read(self, row: Row) -> Listed:
        columns, key_column = self.layout["options"], _key_column(self.layout)
        labels: list[str] = []
        if not self.listed:
            options = [cells.answer(row.get(column), column) for column in columns]
            while options and not options[-1]:  # a row may have fewer options than the sheet has columns
                options.pop()
        else:
            options, labels = _listed(row[columns[0]], self.listed)
        key = cells.answer(row[key_column], key_column)
        if not key or not options:
            raise UnusableRow("no key or no options")
        if (bare := _without_letters(options)) and key in options:
            key = ascii_uppercase[options.index(key)]
        asked, shown = self.asked(row), tuple(bare or options)
        return Listed(asked.text, (), (), shown, system=asked.system, history=asked.history, labels=labels, key=key)

    def entries(self) -> Iterable[tuple[int, Entry]]:
        rows = cast(dict[int, Listed], dict(super().entries()))
        return [(number, rows[number].keyed(right)) for number, right in self._right_options(rows).items()]

    def _right_options(self, rows: dict[int, Listed]) -> dict[int, Any]:
        """Each row's right index, under the one reading of the keys that fits the whole file."""
        table, column = self.table, _key_column(self.layout)
        styles = [self.config.key_style] if self.config.key_style else list(STYLES)
        readings = {style: {number: STYLES[style](listed) for number, listed in rows.items()} for style in styles}
        fitting = {style: reading for style, reading in readings.items() if None not in reading.values()}
        if not fitting:
            closest = min(readings.values(), key=lambda reading: list(reading.values()).count(None))
            number = next(number for number, index in closest.items() if index is None)
            problem = f"{quoted(rows[number].key)} names none of the row's {len(rows[number].options)} options"
            raise table.error(number, column, problem)
        (style, reading), *others = fitting.items()
        rivals = [name for name, other in others if other != reading]
        if not rivals or (style == "letter" and all(listed.labels for listed in rows.values())):
            return reading
        indexed = (*self.layout["options"], column) in _INDEXED and isinstance(table.rows[0][1][column], int)
        if indexed and (style, rivals) == ("from0", ["text"]) and 0 in reading.values():
            return reading
        number = next(number for number in rows if reading[number] != fitting[rivals[0]][number])
        choices = " or ".join([style, *rivals])
        raise table.error(number, column, f"{quoted(rows[number].key)} is ambiguous; --set data.key_style={choices}")


def _key_column(layout: Layout) -> str:
    return layout.column("key", "answer", "correct")


def _listed(value: Any, listed: ListColumn) -> tuple[list[str], list[str]]:
    """The options in one cell, and their labels if it has any."""
    column = listed.column
    value = cells.structured(value, column)
    labels: Any = []
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {name: [item.get(name) for item in value] for name in ("text", "label")}
    if isinstance(value, dict):
        labels, value = (value.get("label"), value["text"]) if "text" in value else (list(value), [*value.values()])
    options, labels = listed.read(value), cells.answers(labels or [], column)
    if labels and len(labels) != len(options):
        raise CellError(column, f"has {len(options)} options but {len(labels)} labels")
    return options, labels


def _without_letters(options: list[str]) -> list[str]:
    """Of options written as "A. Mars", "B. The Sun", since a letter would follow its option into other positions."""
    found = [match for match in map(_LETTERED.fullmatch, options) if match]
    in_order = len(found) == len(options) and ascii_uppercase.startswith("".join(each[1] for each in found).upper())
    return [each[2] for each in found] if in_order else []


def _only(candidates: Sequence[str], key: str) -> int | None:
    if key in candidates:
        return candidates.index(key)
    matches = [index for index, candidate in enumerate(candidates) if candidate.casefold() == key.casefold()]
    return matches[0] if len(matches) == 1 else None
