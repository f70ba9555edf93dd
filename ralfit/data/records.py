"""JSON, JSONL and Arrow: records whose fields are already named."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from ralfit.data.table import Table, quoted
from ralfit.errors import InputError

_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files joined with `cat` keep their byte-order marks


def records_table(name: str, records: Iterable[tuple[int, Any]]) -> Table:
    rows = list(records)
    columns: dict[str, Any] = {}
    for number, record in rows:
        if not isinstance(record, dict):
            raise InputError(f"{name}, row {number}: expected an object with named fields, got {quoted(record)}")
        columns.update(record)
    return Table(name, list(columns), rows)


def read_json(name: str, text: str) -> Table:
    """One object a line, a list of objects, or such a list under a key: whatever the file's extension says."""
    values = list(_values(name, text))
    if len(values) == 1:
        whole = values[0][1]
        if isinstance(whole, dict) and not any(isinstance(value, str) for value in whole.values()):
            lists = [value for value in whole.values() if isinstance(value, list)]
        else:
            lists = (
                [whole.get(key) for key in ("data", "questions", "rows", "items")] if isinstance(whole, dict) else []
            )
        wrapped = [value for value in lists if isinstance(value, list) and value and isinstance(value[0], dict)]
        whole = wrapped[0] if len(wrapped) == 1 else whole
        if isinstance(whole, list):
            return records_table(name, enumerate(whole, 1))
    return records_table(name, values)


def _values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. Decimals keep an answer such as 1.50 as it was written."""
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while following := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise InputError(f"{name}, row {line}: not valid JSON at {where} ({error.msg})") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, the value that starts on line {line}: {error}") from None
        yield line, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(
                    f"the field {quoted(key)} is given twice, as {quoted(value)} and {quoted(record[key])}"
                )
    return record
