"""Reading a table in whichever format its content shows."""

from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.loaders.lines import binary_format, read_within_limits
from vocaleval.loaders.tables.delimited import csv_rows
from vocaleval.loaders.tables.json_rows import JSON_START, is_as_stored, journal_rows, json_rows
from vocaleval.loaders.tables.parquet import parquet_rows
from vocaleval.loaders.tables.rows import OtherTableError, Required, Row, require
from vocaleval.loaders.tables.text import decode_text
from vocaleval.loaders.tables.workbooks import workbook_rows
from vocaleval.metrics.limits import MAX_TEXT_BYTES


def read_table(
    path: Path,
    required: Required,
    *,
    may_end_early: bool = False,
    free_object: bool = False,
    most_bytes: int = MAX_TEXT_BYTES,
) -> list[Row]:
    """Read a table that has at least one row.

    Args:
        path: The file.
        required: The columns that it must have, each as the names it may go by. They also
            tell the header from any title above it.
        may_end_early: It is the journal of a run that may have been killed, so leave out a
            last line that is incomplete. A journal may be of any size.
        free_object: A file of one JSON object may have any keys.
        most_bytes: The limit on its size, once unpacked.

    Raises:
        InputError: The file is unreadable, malformed or past a limit, or lacks a required column.
    """
    try:
        if may_end_early and path.is_file() and is_as_stored(path):
            rows = list(journal_rows(path))
        else:
            rows = _table_rows(path, required, may_end_early, most_bytes)
    except MemoryError:
        raise InputError(
            f"{path} does not fit in memory. Remove unused columns, or allow more memory."
        ) from None
    if not rows:
        raise OtherTableError(f"{path} has no rows. Check that it is the right file.")
    if not (free_object and rows[0].is_json and len(rows) == 1):
        require({name for row in rows for name in row.values}, required, path)
    return rows


def _table_rows(path: Path, required: Required, may_end_early: bool, most_bytes: int) -> list[Row]:
    data = read_within_limits(path, most_bytes)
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
    text = decode_text(data, path)
    del data
    if JSON_START.match(text.lstrip()):
        return json_rows(text, path, may_end_early)
    return list(csv_rows(text, path, required))
