"""Questions and multiple-choice items as Parquet files."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


def write_rows(path: Path, kind: Any, rows: Sequence[object]) -> None:
    """`rows` are instances of the dataclass `kind`."""
    pq.write_table(pa.table({field.name: [getattr(row, field.name) for row in rows] for field in fields(kind)}), path)


def read_rows[T](path: Path, kind: type[T]) -> list[T]:
    rows = pq.ParquetFile(path).read().to_pylist()
    return [kind(**{name: _frozen(value) for name, value in row.items()}) for row in rows]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
