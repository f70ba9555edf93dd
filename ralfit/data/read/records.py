"""JSON, JSONL and Arrow: records whose fields are already named."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError

_LISTS_IN_A_RECORD = ("prompt", "chosen", "rejected", "conversations", "messages", "choices", "options")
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
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict):
        lists = [value for key, value in whole.items() if key.lower() not in _LISTS_IN_A_RECORD and _is_records(value)]
        whole = lists[0] if len(lists) == 1 else None
    return records_table(name, enumerate(whole, 1) if isinstance(whole, list) else values)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. Decimals keep an answer such as 1.50 as it was written."""
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while following := _NOT_SPACE.search(text, end):
        # At least one on from the last value, whatever separates them: a row's number identifies it.
        line += max(text.count("\n", start, following.start()), end > 0)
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
