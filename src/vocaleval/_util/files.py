"""Finding files, and storing them so that a crash never leaves half of one."""

import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.metrics.limits import MAX_NESTING, value_too_deep

LOCK = ".lock"


def walk_files(folder: Path, exclude: Path | None = None) -> Iterator[Path]:
    """Yield the files at any depth, following links once each and passing over hidden ones."""
    seen = {exclude.resolve()} if exclude else set()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(root).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(root, name) for name in sorted(names) if not name.startswith("."))


def name_key(name: str) -> str:
    """Match file names whatever their case, and however a system composes accents and spaces."""
    return unicodedata.normalize("NFKC", name).casefold()


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Replace a file in one step, given whole or in parts. The caller holds the folder's lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Store a JSON document."""
    write_atomically(path, (json.dumps(document, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON document, which an editor may have saved with a byte-order mark."""
    try:
        document = json.loads(path.read_bytes())
        if value_too_deep(document):
            raise RecursionError
    except RecursionError:
        raise InputError(
            f"{path} is nested deeper than the limit of {MAX_NESTING} levels. Restore the file."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore the file.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} does not hold a JSON object. Restore the file.")
    return document


def check_format(document: dict[str, Any], supported: int, path: Path) -> None:
    """Refuse a stored file that a later release wrote, or that is not ours."""
    version = document.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{path} has no format_version, so it is not ours. Use another folder.")
    if version > supported:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {supported}. "
            "Upgrade vocaleval."
        )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create a folder and hold it against other jobs. The lock dies with the process."""
    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{folder} is in use by another running job. Wait for it, or choose another "
            f"{option('out')}."
        ) from None
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written to: {error.strerror}. Choose another {option('out')}."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_held(folder: Path) -> bool:
    """Tell whether some job holds a folder."""
    try:
        with exclusive(folder):
            return False
    except InputError:
        return True
