"""One row's audio, between the forms that users give it and the one that Arrow stores."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from vocaleval._errors import InputError, describe
from vocaleval.loaders.audio import clip_of, is_decoded, read_bytes


def stored_cell(audio: Any, name: str = "The audio") -> dict[str, Any]:
    """Return audio as ``bytes`` and ``path``. Samples are encoded without loss, and win."""
    if is_decoded(audio):
        return {"bytes": clip_of(audio, name).wav(), "path": None}
    if isinstance(audio, bytes | bytearray):
        return {"bytes": bytes(audio), "path": None}
    if isinstance(audio, str | os.PathLike):
        return {"bytes": None, "path": os.fspath(audio)}
    if isinstance(audio, Mapping) and (audio.get("bytes") or audio.get("path")):
        return {"bytes": audio.get("bytes") or None, "path": audio.get("path")}
    raise InputError(
        f"{name} is {audio!r:.60}. Give a path, bytes, or a dict with array and sampling_rate."
    )


def content_of(audio: Any, name: str) -> bytes:
    """Return audio as a file's bytes. A stream's path may be a URL, which ``datasets`` opens."""
    cell = stored_cell(audio, name)
    if cell["bytes"]:
        return bytes(cell["bytes"])
    if "://" not in cell["path"]:
        return read_bytes(Path(cell["path"]))
    try:
        with datasets.utils.file_utils.xopen(cell["path"], "rb") as file:
            return bytes(file.read())
    except OSError as error:
        raise InputError(f"{name} cannot be read ({describe(error)}). Check its path.") from None


def value_of(cell: Any) -> Any:
    """Convert an Arrow cell of audio. Samples keep their type, which gives integers their scale."""
    if not cell.is_valid:
        return None
    if isinstance(cell, pa.StructScalar):
        return {key: value_of(part) for key, part in cell.items()}
    if not isinstance(cell, pa.ListScalar):
        return cell.as_py()
    if pa.types.is_primitive(cell.values.type):
        return cell.values.to_numpy(zero_copy_only=False)
    return list(map(value_of, cell.values))
