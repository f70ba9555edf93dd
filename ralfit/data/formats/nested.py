"""Records that hold their questions a level down become one flat row a question."""

from collections.abc import Iterator
from typing import Any

from ralfit.data.read.records import as_table, is_records
from ralfit.data.read.table import Table


def flattened(table: Table) -> Table:
    """SQuAD's articles, paragraphs and `qas`, numbered by question; and the `stem` and `choices` of AI2's files."""
    first = table.rows[0][1]
    if "qas" in first or (is_records(first.get("paragraphs")) and "qas" in first["paragraphs"][0]):
        flat = as_table(table.name, enumerate((row for _, record in table.rows for row in _questions(record)), 1))
    elif isinstance(first.get("question"), dict) and "stem" in first["question"]:
        flat = as_table(table.name, ((number, _unwrapped(record)) for number, record in table.rows))
    else:
        return table
    flat.notes = table.notes
    return flat


def _questions(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    level = next((name for name in ("paragraphs", "qas") if isinstance(record.get(name), list)), None)
    if level is None:
        yield record
        return
    shared = {name: value for name, value in record.items() if name != level}
    for inner in record[level]:
        yield from _questions(shared | (inner if isinstance(inner, dict) else {"question": [inner]}))


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    inner = record.get("question")
    if not isinstance(inner, dict):
        return record
    return record | {"question": inner.get("stem"), "choices": inner.get("choices")}
