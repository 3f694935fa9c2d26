"""``run.json``: what a run's replies were made with."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from vocaleval import __version__
from vocaleval._errors import InputError
from vocaleval._util import files
from vocaleval.evaluation.core.prices import Price
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.steps import Training
from vocaleval.evaluation.storage import layout, migrate
from vocaleval.loaders.sources import Source

#: The keys that every release has written.
REQUIRED_KEYS = ("task", "model", "data", "prompt", "decoding", "precision", "selection")

_LIBRARIES = (
    *("torch", "transformers", "accelerate", "huggingface_hub", "numpy", "soundfile", "soxr"),
    *("openai", "google-genai", "oruk"),
)


class ModelRecord(TypedDict):
    """The model. ``content`` is its fingerprint, or None in a run that is not stored.

    ``spec`` is there if ``name`` is the user's own label.
    """

    name: str
    revision: str | None
    content: str | None
    options: NotRequired[Mapping[str, Any]]
    spec: NotRequired[str]
    controls: NotRequired[Mapping[str, Mapping[str, Any]]]


class DataRecord(TypedDict):
    """The dataset, and where it was. ``difference`` says why it is not the official one."""

    location: str
    revision: str | None
    fingerprint: str
    items: int
    official: bool
    difference: str | None


class PromptRecord(TypedDict):
    """The prompt's hash and origin."""

    sha256: str
    name: str


class SelectionRecord(TypedDict):
    """The chosen items. ``ids`` is None without a limit or a subset."""

    categories: list[str]
    limit: int | None
    ids: list[str] | None
    subset: NotRequired[str | None]
    partial: NotRequired[bool]


class RunRecord(TypedDict):
    """The whole file.

    Once the weights are loaded, ``precision`` is the true one, and ``requested_precision`` is the
    one that was asked for. ``task_definition`` rebuilds a user's own task.
    ``identity`` is what a launch must share to resume, and ``resume_caveats`` stay for good.
    ``study`` has the design of a listening study.
    """

    task: str
    protocol: str
    task_options: Mapping[str, Any]
    task_definition: NotRequired[Mapping[str, Any] | None]
    model: ModelRecord
    training: NotRequired[Training | None]
    precision: str | None
    requested_precision: NotRequired[str | None]
    data: DataRecord
    prompt: PromptRecord
    decoding: dict[str, Any]
    caveats: list[str]
    identity: NotRequired[Mapping[str, str]]
    resume_caveats: NotRequired[list[str]]
    prices: NotRequired[dict[str, Price]]
    study: NotRequired[dict[str, int]]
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
    try:
        return cast(RunRecord, migrate.record(record))
    except KeyError as error:
        raise InputError(f"{path} has no {error}. Restore the file.") from None


def stored_source(record: RunRecord) -> Source:
    """Return where a run's data was."""
    return Source(record["data"]["location"], record["data"]["revision"])


def invocation(processes: int) -> dict[str, Any]:
    """Describe this launch. It is recorded, and need not match when a run resumes."""
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "num_processes": processes,
        "versions": dict(_versions()),
    }


@cache
def _versions() -> dict[str, str]:
    versions = {"vocaleval": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def with_provenance(predictions: Predictions, record: RunRecord) -> Predictions:
    """Add what a run's record knows about its replies."""
    return replace(
        predictions,
        model=record["model"]["name"],
        prompt=record["prompt"]["name"],
        decoding=record["decoding"],
        precision=record["precision"],
        caveats=[*record["caveats"], *record.get("resume_caveats", ())],
        controls=controls_of(record),
        is_unchecked=bool(record.get("resume_caveats")),
    )


def controls_of(record: RunRecord) -> dict[str, Any]:
    """Return the user's settings of the model that can change a reply."""
    controls: dict[str, Any] = dict(record["model"].get("controls", {}))
    if effort := record["model"].get("options", {}).get("reasoning_effort"):
        controls["reasoning_effort"] = effort
    return controls
