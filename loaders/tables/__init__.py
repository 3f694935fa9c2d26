"""The one reader for tables that users bring: CSV, TSV, JSON, JSON Lines, xlsx and Parquet.

It takes files as people save them, gzipped or not. The format is told from the content, headers
are matched whatever their case, and ids such as ``007``, ``1.10`` and ``NA`` stay as written.
"""

from vocaleval.loaders.tables.files import binary_format, read_text
from vocaleval.loaders.tables.json_rows import WrittenNumber
from vocaleval.loaders.tables.reading import read_table
from vocaleval.loaders.tables.rows import (
    IF_NOT_DATA,
    NO_VALUE,
    OtherTableError,
    Required,
    Row,
    frame_cell,
    normalise_name,
    normalise_names,
    require_columns,
    require_table,
    rows_by_id,
)
from vocaleval.loaders.tables.writing import csv_bytes, from_text_cell

__all__ = [
    "IF_NOT_DATA",
    "NO_VALUE",
    "OtherTableError",
    "Required",
    "Row",
    "WrittenNumber",
    "binary_format",
    "csv_bytes",
    "frame_cell",
    "from_text_cell",
    "normalise_name",
    "normalise_names",
    "read_table",
    "read_text",
    "require_columns",
    "require_table",
    "rows_by_id",
]
