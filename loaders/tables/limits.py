"""Limits on a table's size. They are far above real use, and keep a wrong file from a long wait."""

from pathlib import Path

from vocaleval._errors import InputError

MAX_BYTES = 2 * 2**30
MAX_LINE_BYTES = 64 * 2**20
MAX_LINES = 20_000_000
MAX_ROWS = 2_000_000  # A spreadsheet may save all of its 1,048,576 rows,
MAX_COLUMNS = 20_000  # and all of its 16,384 columns.
MAX_CELLS = 50_000_000


def check_bytes(size: int, most_bytes: int, path: Path) -> None:
    """Refuse a file that is too large, or that unpacks to too much."""
    if size > most_bytes:
        limit = f"{most_bytes >> 30} GiB" if most_bytes >> 30 else f"{most_bytes / 1e6:g} MB"
        raise InputError(
            f"{path} is larger than the limit of {limit}, which applies after unpacking. Remove "
            "unused columns, or split the file."
        )


def check_shape(
    where: object, *, lines: int = 0, rows: int = 0, columns: int = 0, cells: int = 0
) -> None:
    """Refuse too many lines, rows, columns or cells."""
    if lines > MAX_LINES:
        limit, remedy = f"{MAX_LINES:,} lines", "Remove blank lines, or split the file"
    elif rows > MAX_ROWS:
        limit, remedy = f"{MAX_ROWS:,} rows", "Remove blank rows, or split the file"
    elif columns > MAX_COLUMNS:
        limit, remedy = f"{MAX_COLUMNS:,} columns", "Remove unused columns"
    elif cells > MAX_CELLS:
        limit, remedy = f"{MAX_CELLS:,} cells", "Remove unused columns, or split the file"
    else:
        return
    raise InputError(f"{where} has more than the limit of {limit}. {remedy}.")
