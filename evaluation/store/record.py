"""``run.json``: what a run's replies were made with, and whether more may join them."""

import os
import platform
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from vocaleval import __version__
from vocaleval._errors import InputError
from vocaleval.evaluation.messages import Response
from vocaleval.loaders import files
from vocaleval.loaders.audio import audio_hash
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.release import Item, Release
from vocaleval.loaders.sources import Source

FORMAT_VERSION = 1
RECORD, RESPONSES, RESULTS = "run.json", "responses.jsonl", "results.json"

_LIBRARIES = (
    "torch",
    "transformers",
    "accelerate",
    "huggingface_hub",
    "numpy",
    "soundfile",
    "soxr",
)
_ELSEWHERE = "Choose another --out, or repeat the first command to resume it."

Record = dict[str, Any]


def read_record(folder: Path) -> Record | None:
    """Return a run folder's record, or None if the folder is not one of ours."""
    path = folder / RECORD
    if not path.is_file():
        return None
    record = files.read_json(path)
    if "format_version" not in record:
        return None
    files.check_format(record, FORMAT_VERSION, path)
    for key in ("task", "model", "data", "prompt", "decoding", "precision", "selection"):
        if key not in record:
            raise InputError(f"{path} has no {key!r}. Restore the file.")
    return record


def stored_source(record: Record) -> Source:
    """Return where a run's data was."""
    return Source(record["data"]["location"], record["data"]["revision"])


def invocation() -> dict[str, Any]:
    """Describe this process. It is recorded, and need not match when a run resumes."""
    versions = {"vocaleval": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "num_processes": int(os.environ.get("WORLD_SIZE", 1)),
        "versions": versions,
    }


def require_same_run(old: Record, new: Record, folder: Path) -> None:
    """Refuse to add to replies that were made in another way, and name each difference."""
    was, now = _identity(old), _identity(new)
    differences = [
        f"{what} was {was.get(what)} and is now {value}"
        for what, value in now.items()
        if was.get(what) != value
    ]
    if differences:
        raise InputError(
            f"{folder} holds another run, of {old['model']['name']}: {'; '.join(differences)}. "
            + _ELSEWHERE
        )


def require_same_audio(
    old: Record, release: Release, replies: Sequence[Response], folder: Path
) -> None:
    """Refuse if a clip has changed since it was answered. A Hub commit cannot change."""
    if release.source.revision and release.source == stored_source(old):
        return
    hashes = {row.id: row.audio_hash for row in replies if row.audio_hash}

    def changed(item: Item) -> Item | None:
        paths = [release.source.find(name) for name in item.files]
        if None in paths:
            return None  # A reply outlives its audio.
        same = audio_hash(path.read_bytes() for path in paths if path) == hashes[item.id]
        return None if same else item

    with closing(prefetch(changed, (i for i in release.items if i.id in hashes))) as found:
        if item := next(filter(None, found), None):
            raise InputError(
                f"{folder} holds another run: the data differs, for the audio of "
                f"{item.files[0]} has changed since it was answered. {_ELSEWHERE}"
            )


def _identity(record: Record) -> dict[str, object]:
    return {
        "the task": record["task"],
        "the model's content": record["model"]["content"],
        "the data": f"{record['data']['fingerprint'][:12]} ({record['data']['items']} items)",
        "the prompt's hash": record["prompt"]["sha256"][:12],
        "the precision (--dtype)": record["precision"],
        **{f"the decoding's {name}": value for name, value in record["decoding"].items()},
    }
