"""Options with a key, which may be a letter, a number from 0 or 1, or the option's own text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ralfit.config.data import DataConfig
from ralfit.data.formats.layout import Layout
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Cells, Table, quoted


@dataclass(frozen=True, slots=True)
class Listed:
    options: list[str]
    labels: list[str]  # the source's own, as in ARC
    key: str


def read_listed(row: Cells, layout: Layout, separator: str) -> Listed:
    columns, key_column = layout.roles["options"], layout.column("key")
    labels: Any = []
    if len(columns) > 1:
        options = [cells.answer(row.get(column), column) for column in columns]
        while options and not options[-1]:  # a row may have fewer options than the sheet has columns
            options.pop()
    else:
        value = cells.structured(cells.required(row, columns[0]), columns[0])
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = {name: [item.get(name) for item in value] for name in ("text", "label")}
        if isinstance(value, dict):
            labels, value = (value.get("label"), value["text"]) if "text" in value else (list(value), [*value.values()])
        options = cells.answers(value, columns[0], separator)
        labels = cells.answers(labels or [], columns[0], "")
        if labels and len(labels) != len(options):
            raise CellError(columns[0], f"has {len(options)} options but {len(labels)} labels")
    key = cells.required(row, key_column)
    return Listed(options, labels, cells.answer(str(key) if isinstance(key, bool) else key, key_column))


def _only(candidates: list[str], key: str) -> int | None:
    if key in candidates:
        return candidates.index(key)
    matches = [index for index, candidate in enumerate(candidates) if candidate.casefold() == key.casefold()]
    return matches[0] if len(matches) == 1 else None


def _numbered(listed: Listed, first: int) -> int | None:
    return _only([str(first + index) for index in range(len(listed.options))], listed.key.removesuffix(".0"))


def _lettered(listed: Listed) -> int | None:
    letters = [chr(ord("A") + index) for index in range(len(listed.options))]
    return _only(listed.labels or letters, listed.key.strip("()."))


STYLES: dict[str, Callable[[Listed], int | None]] = {
    "letter": _lettered,
    "from0": lambda listed: _numbered(listed, 0),
    "from1": lambda listed: _numbered(listed, 1),
    "text": lambda listed: _only(listed.options, listed.key),
}


def right_options(table: Table, layout: Layout, rows: dict[int, Listed], config: DataConfig) -> dict[int, Any]:
    """Each row's right index, under the one reading of the keys that fits the whole file."""
    column = layout.column("key")
    styles = [config.key_style] if config.key_style else list(STYLES)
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
    if style == "from0" and len(layout.roles["options"]) == 1:  # an index into a list, as on the Hub
        table.notes.append(f"{table.name}: read {column!r} as counting from 0; else set data.key_style={rivals[0]}")
        return reading
    number = next(number for number in rows if reading[number] != fitting[rivals[0]][number])
    choices = " or ".join([style, *rivals])
    raise table.error(number, column, f"{quoted(rows[number].key)} is ambiguous; --set data.key_style={choices}")
