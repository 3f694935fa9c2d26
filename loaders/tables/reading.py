"""Reading a table in whichever format its content shows."""

from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.loaders.tables import limits
from vocaleval.loaders.tables.delimited import delimited_rows
from vocaleval.loaders.tables.files import binary_format, decode, read_bytes
from vocaleval.loaders.tables.json_rows import JSON_START, json_rows
from vocaleval.loaders.tables.parquet import parquet_rows
from vocaleval.loaders.tables.rows import Required, Row, require_table
from vocaleval.loaders.tables.workbooks import workbook_rows


def read_table(
    path: Path, required: Required, *, free_object: bool = False, most_bytes: int = limits.MAX_BYTES
) -> list[Row]:
    """Read a table that has at least one row.

    Args:
        path: The file.
        required: The columns that it must have, each as the names it may go by. They also
            tell the header from any title above it.
        free_object: A file of one JSON object may have any keys.
        most_bytes: The limit on its size, once unpacked.

    Raises:
        InputError: The file is unreadable, malformed or past a limit, or lacks a required column.
    """
    rows = _rows(path, required, most_bytes)
    if not (free_object and len(rows) == 1 and rows[0].is_json):
        require_table(rows, required, path)
    return rows


def _rows(path: Path, required: Required, most_bytes: int) -> list[Row]:
    data = read_bytes(path, most_bytes)
    kind = binary_format(data)
    if kind == "zip":
        return workbook_rows(data, path, required, most_bytes)
    if kind == "Parquet":
        return parquet_rows(data, path, most_bytes)
    if kind == "Microsoft Office":
        raise InputError(
            f"{path} is an old .xls workbook, or has a password. Save it as .xlsx with no "
            "password, or as CSV."
        )
    text = decode(data, path)
    del data  # A large file is held once while its rows are made.
    if JSON_START.match(text.lstrip()):
        return json_rows(text, path)
    return delimited_rows(text, path, required)
