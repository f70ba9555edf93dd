"""One file as a table."""

import gzip
import io
import math
import zipfile
import zlib
from pathlib import Path

from ralfit.config.data import DataConfig
from ralfit.data import limits
from ralfit.data.read.grids import read_csv, read_workbook
from ralfit.data.read.records import read_json, records_table
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError

KINDS = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet")
# In order of preference. Ranked by how tidy the text looks, valid UTF-8 can lose to Windows-1252, and that to its
# Central European neighbours.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, config: DataConfig) -> Table:
    name, kind = str(path), kind_of(path)
    if kind not in KINDS:
        raise InputError(f"{name}: cannot read this kind of file; save it as one of {', '.join(KINDS)}")
    if kind in (".xlsx", ".parquet"):
        data = _bytes(path)
        try:
            return _workbook(name, data, config) if kind == ".xlsx" else _parquet(name, data)
        except InputError:
            raise
        except Exception as error:  # a damaged archive fails in as many ways as it has parts
            raise InputError(f"{name} is not a readable {kind} file: {quoted(str(error))}") from None
    text, encoding = _decode(name, _bytes(path), config.encoding)
    table = read_csv(name, text, config) if kind in (".csv", ".tsv", ".txt") else read_json(name, text)
    if encoding == "cp1252" and not config.encoding:
        table.notes.append(f"{name} is not Unicode and was read as Windows-1252; for another, set data.encoding")
    return table


def check_size(name: str, size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise InputError(f"{name} holds more than the limit of {limits.MAX_FILE_BYTES:,} bytes; use a part of it")


def _bytes(path: Path) -> bytes:
    try:
        check_size(str(path), path.stat().st_size)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(limits.MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    check_size(str(path), len(data))
    return data


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(f"cannot read {name} with data.encoding={quoted(encoding)}: {error}") from None
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match)[:100]:
        raise InputError(f"{name} is not text in a known encoding; save it as UTF-8, or --set data.encoding=NAME")
    return str(match), match.encoding


def _workbook(name: str, data: bytes, config: DataConfig) -> Table:
    check_size(name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    return read_workbook(name, data, config)


def _parquet(name: str, data: bytes) -> Table:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(data))
    check_size(name, sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)))
    return records_table(name, enumerate(file.read(use_threads=False).to_pylist(), 1))
