"""Scoring a file of replies, with no model and no audio."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.evaluation.results import Result, make_result
from vocaleval.evaluation.store.record import RESPONSES, Record, read_record, stored_source
from vocaleval.evaluation.tasks.base import Task
from vocaleval.loaders.release import Release
from vocaleval.loaders.sources import Data
from vocaleval.loaders.tables import read_table


def score_file(
    task: Task, path: Path, data: Data, categories: Sequence[str], partial: bool
) -> Result:
    """Score a file. Inside a run folder, that run's data and selection apply."""
    if path.is_dir():
        path = _replies_in(path, task)
    record = read_record(path.parent)
    if record and record["task"] != task.name:
        raise InputError(f"{path.parent} is a run of {record['task']}. Score it as that task.")
    own = record if path.name == RESPONSES else None
    rows = read_table(path, task.file_columns, may_end_early=own is not None)
    release = _data_of_run(task, record, data, path) if record else task.references(data)
    submission = task.match(rows, release, categories)

    items = submission.items
    if record:
        selection = record["selection"]
        chosen = {item.id for item in release.in_categories(selection["categories"])}
        chosen.intersection_update(selection["ids"] or chosen)
        items = [item for item in release.in_categories(categories) if item.id in chosen]
    if own:
        official = own["prompt"]["sha256"] == task.prompt_hash(release)
        submission = replace(
            submission, prompt="official" if official else "other", model=own["model"]["name"]
        )
    present = [item for item in items if item.id in submission.rows]
    if not present:
        raise InputError(f"{path} has no row for the chosen clips. Check the file and --category.")
    if partial:
        note = (
            f"--partial scores only the rows present, and leaves {len(items) - len(present)} out."
        )
        items, submission = present, replace(submission, departures=[*submission.departures, note])
    decoding = own["decoding"] if own else None
    return make_result(task, release, replace(submission, items=items), decoding)


def _replies_in(folder: Path, task: Task) -> Path:
    for path in (folder / RESPONSES, folder / task.name / RESPONSES):
        if path.is_file():
            return path
    raise InputError(f"{folder} is a folder without {RESPONSES}. Give a file or a run folder.")


def _data_of_run(task: Task, record: Record, data: Data, path: Path) -> Release:
    source = stored_source(record)
    if data is None and not record["data"]["official"]:
        if source.revision is None and not Path(source.location).is_dir():
            raise InputError(
                f"The data of the run in {path.parent} is no longer at {source}. "
                "Pass its new place as --data."
            )
        data = str(source)
    release = task.references(data)
    if release.fingerprint != record["data"]["fingerprint"]:
        raise InputError(
            f"{release.source} does not hold the data that the run in {path.parent} used. "
            "Pass that data as --data, or copy the file out of the run folder to score it anyway."
        )
    return release
