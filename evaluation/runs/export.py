"""Writing stored runs in each benchmark's own formats, so that its tools can check our numbers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.analysis import official
from vocaleval.evaluation.analysis.listeners import each_listener
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.signature import condition_fields
from vocaleval.evaluation.runs.load import stored_runs
from vocaleval.evaluation.tasks.predictions import export_folder
from vocaleval.evaluation.tasks.registry import require_known_benchmarks
from vocaleval.loaders.tables import csv_bytes


def export_runs(run: Path, out: Path, data: Any = None) -> list[Path]:
    """Export one task's folder, or every task's in a run, and return the files written."""
    contents: dict[Path, bytes] = {}
    runs = stored_runs(run, data)
    require_known_benchmarks(data, (stored.task for stored in runs))
    for stored in runs:
        scored, files = stored.open(), dict[str, list[dict[str, Any]]]()
        for listener, own in _of_each_listener(scored).items() or [(None, scored)]:
            for name, rows in _files(own, listener).items():
                files.setdefault(name, []).extend(rows)
        for name, rows in files.items():
            content = csv_bytes(rows) if name.endswith(".csv") else _json_lines(rows)
            contents[out / export_folder(stored.task) / name] = content
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists, with other content. Remove it or choose another {option('out')}."
            )
    for path, content in contents.items():
        write_atomically(path, content)
    return list(contents)


def _of_each_listener(run: ScoredRun) -> dict[str, ScoredRun]:
    predictions = run.predictions
    alone = replace(predictions, listeners={}, asked=(), is_partial=False)
    return {
        listener: replace(run, predictions=replace(alone, items=own.items, rows=own.rows))
        for listener, own in each_listener(run.task, predictions)
    }


def _files(run: ScoredRun, listener: str | None) -> dict[str, list[dict[str, Any]]]:
    # Where items with no reply are left out of a score, the file must still show them.
    whole = run.on_items(list(run.predictions.selection))
    predictions = whole.predictions
    # The authors' tools may not notice an absent row, so it is written as a failure.
    absent = {i.id: Response(i.id, None, "The run is unfinished.") for i in predictions.items}
    predictions = replace(predictions, rows=absent | dict(predictions.rows))
    # A format that could be scored as official records these, so that it never is.
    deviations = official.deviations_of(run.task, run.dataset, run.predictions, run.scores)
    predictions = replace(predictions, deviations=deviations)
    changed = condition_fields(predictions.rows.values())
    marks = {"audio_condition": changed["condition"], "condition_hash": changed["samples"]}
    marks = {key: mark for key, mark in (marks | {"listener": listener}).items() if mark}
    files = run.task.formats.write(predictions, whole.scores)
    return {name: [row | marks for row in rows] for name, rows in files.items()}


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
