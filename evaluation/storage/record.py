"""``run.json``: what a run's replies were made with."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from vocaleval import __version__
from vocaleval._errors import InputError
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.storage import layout
from vocaleval.loaders import files
from vocaleval.loaders.sources import Source

#: The keys that every release has written.
REQUIRED_KEYS = ("task", "model", "data", "prompt", "decoding", "precision", "selection")

_LIBRARIES = (
    *("torch", "transformers", "accelerate", "huggingface_hub", "numpy", "soundfile", "soxr"),
    *("openai", "google-genai", "oruk"),
)


class ModelRecord(TypedDict):
    """The model. ``content`` is its fingerprint, or None in a run that is not stored.

    ``spec`` is there if ``name`` is the user's own label. ``source_files`` and ``accept_changes``
    are a function's, and ``endpoint`` is a hosted model's.
    """

    name: str
    revision: str | None
    content: str | None
    former_content: NotRequired[str]
    options: NotRequired[Mapping[str, Any]]
    spec: NotRequired[str]
    controls: NotRequired[Mapping[str, Mapping[str, Any]]]
    source_files: NotRequired[Mapping[str, str]]
    accept_changes: NotRequired[bool]
    endpoint: NotRequired[Mapping[str, str]]


class DataRecord(TypedDict):
    """The dataset, and where it was."""

    location: str
    revision: str | None
    fingerprint: str
    items: int
    official: bool
    audio_dirs: NotRequired[list[str]]
    examples: NotRequired[str | None]


class PromptRecord(TypedDict):
    """The prompt's hash and origin, and the ``--prompts`` that it came from."""

    sha256: str
    name: NotRequired[str]
    source: NotRequired[str | None]


class SelectionRecord(TypedDict):
    """The chosen items. ``ids`` is None without a limit."""

    categories: list[str]
    limit: int | None
    ids: list[str] | None


class RunRecord(TypedDict):
    """The whole file.

    Once the weights are loaded, ``precision`` is the true one, and ``requested_precision`` is the
    one that was asked for. ``task_definition`` rebuilds a user's own task.
    ``resume_caveats`` say what changed between launches, and stay for good.
    """

    task: str
    protocol: NotRequired[str]
    task_options: NotRequired[Mapping[str, Any]]
    task_definition: NotRequired[Mapping[str, Any] | None]
    model: ModelRecord
    precision: str | None
    requested_precision: NotRequired[str | None]
    data: DataRecord
    prompt: PromptRecord
    decoding: dict[str, Any]
    caveats: list[str]
    resume_caveats: NotRequired[list[str]]
    invocations: list[dict[str, Any]]
    selection: SelectionRecord


def read_record(folder: Path) -> RunRecord | None:
    """Return a task folder's record, or None if the folder is not one of ours."""
    path = folder / layout.RECORD
    if not path.is_file():
        return None
    record = files.read_json(path)
    if "format_version" not in record:
        return None
    files.check_format(record, layout.FORMAT_VERSIONS[layout.RECORD], path)
    for key in REQUIRED_KEYS:
        if key not in record:
            raise InputError(f"{path} has no {key!r}. Restore the file.")
        if key not in ("task", "precision") and not isinstance(record[key], dict):
            raise InputError(f"{path} has a damaged {key!r}. Restore the file.")
    return cast(RunRecord, {"caveats": [], "invocations": []} | record)


def write_record(folder: Path, record: RunRecord) -> None:
    """Store a record. The caller holds the folder's lock."""
    layout.write_document(folder / layout.RECORD, record)


def stored_source(record: RunRecord) -> Source:
    """Return where a run's data was."""
    return Source(record["data"]["location"], record["data"]["revision"])


def task_options(record: RunRecord) -> dict[str, Any]:
    """Return the options to offer the task's factory, to rebuild the task as it was run."""
    if "task_options" in record:
        return dict(record["task_options"])
    # The first releases spread them over the record, and stored a variant as the protocol.
    protocol = None if record.get("protocol") == "main" else record.get("protocol")
    return {
        "protocol": protocol,
        "variant": protocol,
        "audio_dir": record["data"].get("audio_dirs"),
        "examples": record["data"].get("examples"),
        "prompts": record["prompt"].get("source"),
    }


def changed_entries(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Name the entries that differ. One that either side lacks is unknown, and does not count."""
    return [name for name, value in now.items() if earlier.get(name, value) != value]


def invocation(processes: int) -> dict[str, Any]:
    """Describe this launch. It is recorded, and need not match when a run resumes."""
    versions = {"vocaleval": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "num_processes": processes,
        "versions": versions,
    }


def with_provenance(predictions: Predictions, record: RunRecord) -> Predictions:
    """Add what a run's record knows about its replies."""
    return replace(
        predictions,
        model=record["model"]["name"],
        prompt=record["prompt"].get("name", "official"),
        decoding=record["decoding"],
        precision=record["precision"],
        caveats=[*record["caveats"], *record.get("resume_caveats", ())],
        controls=controls_of(record),
    )


def controls_of(record: RunRecord) -> dict[str, Any]:
    """Return the user's settings of the model that can change a reply."""
    controls: dict[str, Any] = dict(record["model"].get("controls", {}))
    if effort := record["model"].get("options", {}).get("reasoning_effort"):
        controls["reasoning_effort"] = effort
    return controls
