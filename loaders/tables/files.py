"""A file's bytes, within the limits on size, and its text."""

import gzip
import io
import logging
import os
import re
import zlib
from functools import lru_cache
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.loaders.tables import limits

_log = logging.getLogger("vocaleval")

_LEGACY = "windows-1252"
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


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, Windows-1252, or UTF-16 with its byte-order mark."""
    return decode(read_bytes(path, limits.MAX_BYTES), path)


def decode(data: bytes, path: Path) -> str:
    """Decode a file's bytes by their byte-order mark, or else as UTF-8 or Windows-1252."""
    # charset-normalizer ranks encodings by the text's looks, and so misreads some valid UTF-8.
    from bs4 import UnicodeDammit

    if not data:
        return ""
    if kind := binary_format(data):
        raise InputError(f"{path} is a {kind} file, not text. Save it as plain text.")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", _LEGACY])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    is_supported = encoding.startswith(("utf-", _LEGACY)) and "\0" not in text[:2]
    if not is_supported or decoded.contains_replacement_characters:
        raise InputError(
            f"{path} is not text in UTF-8, in Windows-1252, or in UTF-16 with a byte-order mark. "
            'Save it as UTF-8 (in Excel, "CSV UTF-8").'
        )
    if encoding == _LEGACY:
        if not data.decode(errors="ignore").isascii():  # One label would be read in two ways.
            line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
            raise InputError(
                f"{path}, line {line}: this is not UTF-8, but other text in the file is. Save all "
                "of it as UTF-8."
            )
        words = (word[0] for word in re.finditer(r"[^\s,;]+", text))
        _warn_of_legacy(path, next((word[:40] for word in words if not word.isascii()), ""))
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return text.removesuffix("\x1a")  # The Windows command `copy` ends joined files with it.


@lru_cache
def _warn_of_legacy(path: Path, example: str) -> None:
    """Warn once. Text in another legacy encoding may be valid Windows-1252 too."""
    _log.warning(
        "%s is not UTF-8, and was read as Windows-1252. If %r is wrong, save the file as UTF-8.",
        *(path, example),
    )


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """Read a file, unpacking gzip, and stop as soon as it is past a limit."""
    try:
        with path.open("rb") as file:
            limits.check_bytes(os.fstat(file.fileno()).st_size, most_bytes, path)
            is_gzip = file.peek(len(_GZIP)).startswith(_GZIP)
            return _read(gzip.GzipFile(fileobj=file) if is_gzip else file, path, most_bytes)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Fetch it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _read(file: io.BufferedIOBase, path: Path, most_bytes: int) -> bytes:
    blocks, size, lines = [], 0, 0
    while block := file.read(_BLOCK_BYTES):
        rest_of_line = file.readline(limits.MAX_LINE_BYTES + 1)
        blocks += [block, rest_of_line]
        size += len(block) + len(rest_of_line)
        limits.check_bytes(size, most_bytes, path)
        if binary_format(blocks[0]):
            continue
        lines += block.count(b"\n") + 1
        limits.check_shape(path, lines=lines - 1)
        if len(block.rpartition(b"\n")[2]) + len(rest_of_line) > limits.MAX_LINE_BYTES:
            raise InputError(
                f"{path}, line {lines}: it is longer than the limit of "
                f"{limits.MAX_LINE_BYTES >> 20} MiB. Put each row on a line of its own."
            )
    return b"".join(blocks)
