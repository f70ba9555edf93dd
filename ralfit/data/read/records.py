"""JSON, JSONL and Arrow: records whose fields are already named."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ralfit.data.read.file import File
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError

# An object with one of these fields is itself a record, whatever lists it holds.
_IN_A_RECORD = {"question", "prompt", "query", "input", "chosen", "conversations", "messages", "paragraphs", "qas"}
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files joined with `cat` keep their byte-order marks


def as_table(name: object, records: Iterable[tuple[int, dict[str, Any]]]) -> Table:
    rows = list(records)
    return Table(str(name), list(dict.fromkeys(chain.from_iterable(record for _, record in rows))), rows)


def read_json(file: File) -> Table:
    """Decimals keep an answer such as 1.50 as it was written."""
    return as_table(file.path, json_records(file, Decimal))


def json_records(file: File, fraction: Callable[[str], object] = float) -> Iterator[tuple[int, dict[str, Any]]]:
    """One object a line, parsed as they are asked for; or a list of objects, or such a list under a key."""
    values = _values(file.path, file.text(), fraction)
    first = list(islice(values, 2))
    whole = first[0][1] if len(first) == 1 else None
    if isinstance(whole, dict) and _IN_A_RECORD.isdisjoint(map(str.lower, whole)):
        lists = [
            value for key, value in whole.items() if key.lower() not in ("choices", "options") and is_records(value)
        ]
        whole = lists[0] if len(lists) == 1 else None
    for number, record in enumerate(whole, 1) if isinstance(whole, list) else chain(first, values):
        if not isinstance(record, dict):
            raise InputError(f"{file.path}, row {number}: expected an object with named fields, got {quoted(record)}")
        yield number, record


def is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _values(name: Path, text: str, fraction: Callable[[str], object]) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line."""
    decoder = json.JSONDecoder(parse_float=fraction, parse_constant=lambda _: None, object_pairs_hook=_without_repeats)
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
    if len(record) < len(pairs) and (differing := [(key, value) for key, value in pairs if record[key] != value]):
        key, value = differing[0]
        raise ValueError(f"the field {quoted(key)} is given twice, as {quoted(value)} and {quoted(record[key])}")
    return record
