"""Writing stored runs in each benchmark's own formats, so that its tools can check our numbers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.analysis import official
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
        scored, task = stored.open(), stored.task
        # Where items with no reply are left out of a score, the file must still show them.
        whole = scored.on_items(list(scored.predictions.selection))
        predictions = whole.predictions
        # The authors' tools may not notice an absent row, so it is written as a failure.
        absent = {i.id: Response(i.id, None, "The run is unfinished.") for i in predictions.items}
        predictions = replace(predictions, rows=absent | dict(predictions.rows))
        # A format that could be scored as official records these, so that it never is.
        deviations = official.deviations_of(task, scored.dataset, scored.predictions, scored.scores)
        predictions = replace(predictions, deviations=deviations)
        top, changed = out / export_folder(task), condition_fields(predictions.rows.values())
        marks = {"audio_condition": changed["condition"], "condition_hash": changed["samples"]}
        for name, own in task.formats.write(predictions, whole.scores).items():
            rows = [row | {key: mark for key, mark in marks.items() if mark} for row in own]
            contents[top / name] = csv_bytes(rows) if name.endswith(".csv") else _json_lines(rows)
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists, with other content. Remove it or choose another {option('out')}."
            )
    for path, content in contents.items():
        write_atomically(path, content)
    return list(contents)


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
