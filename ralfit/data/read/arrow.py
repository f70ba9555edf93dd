"""Parquet files and Arrow tables, whose size is checked before their rows are made."""

import io
from collections.abc import Iterable
from typing import Any

from ralfit.data.limits import check_size
from ralfit.data.read.file import File
from ralfit.data.read.records import as_table
from ralfit.data.read.table import Table


def read_parquet(file: File) -> Table:
    import pyarrow.parquet as pq

    data = io.BytesIO(file.content())
    metadata = pq.read_metadata(data)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    check_size(file.path, sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks))
    repeated = list({chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page})
    check_batches(file.path, pq.ParquetFile(data, read_dictionary=repeated).iter_batches(4096, use_threads=False))
    return as_table(file.path, enumerate(pq.ParquetFile(data).read(use_threads=False).to_pylist(), 1))


def check_batches(name: object, batches: Iterable[Any]) -> None:
    size = 0
    for batch in batches:
        size += sum(map(_decoded_bytes, batch.columns))
        check_size(name, size)


def _decoded_bytes(array: Any) -> int:
    """A dictionary stores a text once, however many rows hold it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(array.type) and array.type.value_type in (pa.string(), pa.large_string(), pa.binary()):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_decoded_bytes, array.flatten()))
    return _decoded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
