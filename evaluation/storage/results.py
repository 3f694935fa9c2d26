"""``results.json``: a finished run's summary."""

from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.storage import layout


def summary_document(summary: Summary) -> dict[str, Any]:
    """Return a copy of a summary, as ``results.json`` holds it."""
    values = {field.name: deepcopy(getattr(summary, field.name)) for field in fields(Summary)}
    return layout.versioned(layout.RESULTS, values)


def write_summary(folder: Path, summary: Summary) -> None:
    """Store a summary in a task's or a judge's folder."""
    layout.write_document(folder / layout.RESULTS, summary_document(summary))


def read_summary(folder: Path) -> Summary:
    """Read a summary as it was stored, which needs neither the replies nor their data."""
    if not (path := folder / layout.RESULTS).is_file():
        raise InputError(f"{folder} is unfinished. Rerun the command that began it.")
    document = layout.read_document(path)
    try:
        summary = Summary(**{field.name: document[field.name] for field in fields(Summary)})
    except KeyError as error:
        raise InputError(f"{path} has no {error}. Rerun its command to rewrite it.") from None
    tables = (summary.metrics, summary.breakdowns, summary.intervals, summary.details)
    if not (all(isinstance(table, dict) for table in tables) and "|" in str(summary.signature)):
        raise InputError(f"{path} is damaged. Rerun its command to rewrite it.")
    if "scope" not in summary.details:
        summary.details["scope"] = _scope_in(summary.signature)
    return summary


def _scope_in(signature: str) -> dict[str, Any]:
    """Migrate a file of the first releases, whose signature alone said what it covers."""
    sample = signature.partition("|items:")[2].partition("|")[0]
    return {
        "data": "custom" if "|data:custom-" in signature else "official",
        "sample_size": int(size) if (size := sample.partition("-")[0]).isdecimal() else None,
    }
