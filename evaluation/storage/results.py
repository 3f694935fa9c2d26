"""``results.json``: a finished run's summary."""

from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.storage import layout, migrate
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import read_record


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
    if migrate.is_old_summary(document) and (record := read_record(folder)):
        rows = Journal(folder / layout.RESPONSES).rows
        chosen = [rows[name] for name in record["selection"]["ids"] or () if name in rows]
        return Summary(**migrate.summary(vars(summary), record, chosen or list(rows.values())))
    return summary
