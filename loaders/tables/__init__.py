"""The one reader for tables that users bring: CSV, TSV, JSON, JSON Lines, xlsx and Parquet.

It takes files as people save them, gzipped or not. The format is told from the content, headers
are matched whatever their case, and ids such as ``007`` and ``NA`` survive.
"""

from vocaleval.loaders.tables.delimited import as_text_cell, csv_bytes, from_text_cell
from vocaleval.loaders.tables.reading import read_table
from vocaleval.loaders.tables.rows import NO_VALUE, OtherTableError, Row, normalise_name, rows_by_id
from vocaleval.loaders.tables.text import read_text

__all__ = [
    "NO_VALUE",
    "OtherTableError",
    "Row",
    "as_text_cell",
    "csv_bytes",
    "from_text_cell",
    "normalise_name",
    "read_table",
    "read_text",
    "rows_by_id",
]
