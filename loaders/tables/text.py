"""From a file's bytes to its text, in the encodings that people save."""

import logging
import math
import re
from functools import lru_cache
from pathlib import Path

import charset_normalizer

from vocaleval._errors import InputError
from vocaleval.loaders.lines import binary_format, read_within_limits

_log = logging.getLogger("vocaleval")

# The encodings that we promise, by preference. Left to rank them, charset-normalizer takes some
# valid UTF-8 for Windows-1252. With no limit, it takes Spanish Windows-1252 for 1250.
_ENCODINGS = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    return decode_text(read_within_limits(path), path)


def decode_text(data: bytes, path: Path) -> str:
    """Decode the bytes that were read from a path."""
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not a table. Run `git lfs pull`.")
    if kind := binary_format(data):
        raise InputError(f"{path} is a {kind} file, not text. Save it as plain text.")
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    readings = (match for match in matches if "\0" not in str(match)[:2])
    reading = min(readings, key=lambda match: _ENCODINGS[match.encoding], default=None)
    # Damaged UTF-8 is valid in another encoding, but that would change its letters.
    if reading is None or (reading.encoding == "cp1252" and _has_utf8_letters(data)):
        number = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            f"{path}, line {number}: the text is not valid utf-8. Save the file as UTF-8."
        )
    if reading.encoding == "cp1252":
        words = (word[0] for word in re.finditer(r"[^\s,;]+", str(reading)))
        _warn_of_encoding(path, next((word[:40] for word in words if not word.isascii()), ""))
    return str(reading)


@lru_cache
def _warn_of_encoding(path: Path, example: str) -> None:
    """Warn once. Any other legacy encoding is valid Windows-1252 too, with the wrong letters."""
    _log.warning(
        "%s is not UTF-8, and was read as Windows-1252. If %r is wrong, save the file as UTF-8.",
        *(path, example),
    )


def _has_utf8_letters(data: bytes) -> bool:
    return not data.decode(errors="ignore").isascii()
