"""Options with a key, which may be a letter, a number from 0 or 1, or the option's own text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from ralfit.config.data import DataConfig
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout
from ralfit.data.formats.lists import ListColumn
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, Table, UnusableRow, quoted

# MMLU's and HellaSwag's layouts define an integer key as an index. Many rows without a 0 say otherwise.
_COUNTED_FROM_0 = {("choices", "answer"), ("choices", "gold"), ("endings", "label")}
_ROWS_THAT_HOLD_A_0 = 10


@dataclass(slots=True)
class Listed(Entry):
    labels: Sequence[str] = ()  # the source's own, as in ARC
    key: str = ""

    def numbered(self, first: int) -> int | None:
        return _only([str(first + index) for index in range(len(self.options))], self.key.removesuffix(".0"))

    def lettered(self) -> int | None:
        letters = [chr(ord("A") + index) for index in range(len(self.options))]
        return _only(self.labels or letters, self.key.strip("()."))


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
        asked = self.asked(row)
        return Listed(
            asked.text, (), (), tuple(options), system=asked.system, history=asked.history, labels=labels, key=key
        )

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
        hub_layout = (*self.layout["options"], column) in _COUNTED_FROM_0 and isinstance(table.rows[0][1][column], int)
        if style == "from0" and hub_layout and (0 in reading.values() or len(rows) < _ROWS_THAT_HOLD_A_0):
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


def _only(candidates: Sequence[str], key: str) -> int | None:
    if key in candidates:
        return candidates.index(key)
    matches = [index for index, candidate in enumerate(candidates) if candidate.casefold() == key.casefold()]
    return matches[0] if len(matches) == 1 else None
