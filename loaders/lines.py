"""Reading files of lines in blocks, so that neither long lines nor many lines use up memory."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.metrics.limits import MAX_LINE_BYTES, MAX_LINES, MAX_TEXT_BYTES

_BLOCK_BYTES = 1 << 20
_GZIP = b"\x1f\x8b"
_BINARY_FORMATS = {
    b"PK\x03\x04": "zip",
    b"PAR1": "Parquet",
    b"\xd0\xcf\x11\xe0": "Microsoft Office",
    _GZIP: "gzip",
}


def binary_format(start: bytes) -> str | None:
    """Name the format that a file's first bytes show, if it is not text."""
    return next((kind for magic, kind in _BINARY_FORMATS.items() if start.startswith(magic)), None)


def read_within_limits(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Read a file's bytes, unpacking gzip, and stop as soon as they are past a limit."""
    try:
        with path.open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, most_bytes, path)  # A pipe lists none.
            is_gzip = file.peek(len(_GZIP)).startswith(_GZIP)
            return _read(gzip.GzipFile(fileobj=file) if is_gzip else file, path, most_bytes)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Fetch it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def check_size(size: int, most_bytes: int, path: Path) -> None:
    """Refuse a file that is too large, or that unpacks to too much."""
    if size > most_bytes:
        limit = f"{most_bytes >> 30} GiB" if most_bytes >> 30 else f"{most_bytes / 1e6:g} MB"
        raise InputError(
            f"{path} is larger than the limit of {limit}, which applies after unpacking. Remove "
            "unused columns, or split the file."
        )


def _read(file: io.BufferedIOBase, path: Path, most_bytes: int) -> bytes:
    blocks, size, lines = [], 0, 0
    while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES + 1):
        blocks.append(block)
        size += len(block)
        check_size(size, most_bytes, path)
        if binary_format(blocks[0]):
            continue
        last_line_start = block.rfind(b"\n", 0, -1) + 1
        if len(block) - last_line_start > MAX_LINE_BYTES:
            number = lines + block.count(b"\n", 0, last_line_start) + 1
            raise InputError(
                f"{path}, line {number}: it is longer than the limit of "
                f"{MAX_LINE_BYTES >> 20} MiB. Put each row on a line of its own."
            )
        lines += block.count(b"\n")
        if lines > MAX_LINES:
            raise InputError(
                f"{path} has more than the limit of {MAX_LINES:,} lines. Remove blank lines, "
                "or split the file."
            )
    return b"".join(blocks)


def text_lines(text: str) -> Iterator[str]:
    """Yield lines with their endings, in blocks, since ``StringIO`` takes 4 bytes a character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_BYTES) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline="")
        start = end


def journal_lines(path: Path) -> Iterator[tuple[int, bytes, bool]]:
    """Yield each line that is not blank: its number, its bytes and whether it is the last.

    No limit applies, because a run must be able to read whatever it has stored.
    """
    held: tuple[int, bytes] | None = None
    first = 1
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            for number, line in enumerate(block.rstrip().split(b"\n"), first):
                if line.strip():
                    if held:
                        yield *held, False
                    held = number, line
            first += block.count(b"\n")
    if held:
        yield *held, True
