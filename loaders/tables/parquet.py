"""Parquet files, read as the JSON rows that they stand for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, describe
from vocaleval.loaders.tables import limits
from vocaleval.loaders.tables.rows import Row, frame_cell, normalise_names

_BATCH_ROWS = 4096


def parquet_rows(data: bytes, path: Path, most_bytes: int) -> list[Row]:
    """Read every row. Rows are numbered from 0, as pandas and ``datasets`` show them."""
    import pyarrow as pa

    rows: list[Row] = []
    size = count = 0
    try:
        file = _open(pa.py_buffer(data), path, most_bytes)
        header = normalise_names(file.schema_arrow.names, path)
        for batch in _batches(file):
            size += sum(map(_unpacked_size, batch.columns))
            limits.check_bytes(size, most_bytes, path)
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                values = dict(zip(header, map(frame_cell, cells), strict=True))
                if any(value not in (None, "") for value in values.values()):
                    rows.append(Row(values, path, f"row index {count}"))
                count += 1
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} cannot be read as Parquet ({describe(error)}). Fetch or save it again."
        ) from None
    return rows


def _open(buffer: Any, path: Path, most_bytes: int) -> Any:
    """Check the sizes that the file lists, and keep repeated text packed until it is measured."""
    import pyarrow.parquet as pq

    metadata = pq.ParquetFile(buffer).metadata
    columns = metadata.num_columns
    limits.check_shape(path, rows=metadata.num_rows, columns=columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(columns)]
    limits.check_shape(path, cells=sum(chunk.num_values for chunk in chunks))
    limits.check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), most_bytes, path)
    # Arrow cannot read delta-encoded text as a dictionary.
    deltas = {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    packed = {chunk.path_in_schema for chunk in chunks} - deltas
    return pq.ParquetFile(buffer, metadata=metadata, read_dictionary=list(packed))


def _batches(file: Any) -> Iterator[Any]:
    """Read each row group apart, since Arrow cannot join the dictionaries of nested columns."""
    for group in range(file.num_row_groups):
        yield from file.iter_batches(_BATCH_ROWS, row_groups=[group], use_threads=False)


def _unpacked_size(array: Any) -> int:
    """Measure a column with each repeated value written out, which the file stores once."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    if pa.types.is_nested(array.type):
        return _unpacked_size(array.values)
    return int(array.nbytes)
