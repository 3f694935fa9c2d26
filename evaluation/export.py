"""Writing stored runs in each benchmark's own formats, so that its tools can check our numbers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.judge.store import latest_judgement
from vocaleval.evaluation.messages import Response
from vocaleval.evaluation.scoring import read_replies
from vocaleval.evaluation.store.record import RECORD, read_record
from vocaleval.evaluation.tasks import data_for
from vocaleval.evaluation.tasks.base import TaskOptions
from vocaleval.evaluation.tasks.vocalcoach.claims import Coaching
from vocaleval.loaders.files import write_atomically
from vocaleval.loaders.tables import csv_bytes


def export_runs(run: Path, out: Path, data: Any = None) -> list[Path]:
    """Export one task's folder, or every task's in a run, and return the files written."""
    folders = (
        [run] if (run / RECORD).is_file() else sorted(p.parent for p in run.glob(f"*/{RECORD}"))
    )
    contents: dict[Path, bytes] = {}
    for folder in folders:
        if not (record := read_record(folder)):
            continue
        replies = read_replies(
            record["task"], TaskOptions(), folder, data_for(record["task"], data)
        )
        task, (submission,) = replies.task, replies.submissions
        # The authors' tools may not notice an absent row, so it is written as a failure.
        absent = {i.id: Response(i.id, None, "The run is unfinished.") for i in submission.items}
        submission = replace(submission, rows=absent | dict(submission.rows))
        if isinstance(task, Coaching):
            judgement = latest_judgement(task.reviews(submission), folder)
            submission = replace(submission, judgement=judgement)
        top = out / (f"{task.benchmark}@{task.variant}" if task.variant else task.benchmark)
        for name, rows in task.export(submission).items():
            contents[top / name] = csv_bytes(rows) if name.endswith(".csv") else _json_lines(rows)
    if not contents:
        raise InputError(f"{run} holds no run. Give the folder that `vocaleval run --out` wrote.")
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists, with other content. Remove it or choose another --out."
            )
    for path, content in contents.items():
        write_atomically(path, content)
    return list(contents)


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
