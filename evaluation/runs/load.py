"""Finding the tasks of a run, and opening each when it is needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.runs.rescoring import read_predictions
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.record import RunRecord, read_record, stored_source
from vocaleval.evaluation.storage.results import read_summary
from vocaleval.evaluation.tasks.registry import data_for, task_of_run
from vocaleval.loaders.sources import Source


@dataclass(frozen=True, eq=False)
class StoredRun:
    """One task's folder, of which only the record has been read.

    Attributes:
        folder: The task's folder.
        record: Its ``run.json``.
        data: Where its data is now, if that has moved.
    """

    folder: Path
    record: RunRecord
    data: Any = None

    @cached_property
    def task(self) -> Task:
        """The task, as it was run."""
        return task_of_run(self.record, self.folder)

    @property
    def label(self) -> str:
        """What messages call the run."""
        return str(self.folder)

    @property
    def data_fingerprint(self) -> str:
        """The hash of the data's ids and labels."""
        return self.record["data"]["fingerprint"]

    @property
    def data_source(self) -> Source:
        """Where the data was."""
        return stored_source(self.record)

    @property
    def has_items(self) -> bool:
        """True if the folder lists its items, and so opens without its data."""
        return (self.folder / layout.ITEMS).is_file()

    def stored_summary(self) -> Summary:
        """Read ``results.json``, which needs neither the replies nor their data."""
        return read_summary(self.folder)

    def open(self) -> ScoredRun:
        """Read the replies with their items and any verdicts. The run may be unfinished."""
        task, journal = self.task, self.folder / layout.RESPONSES
        (run,) = read_predictions(task, journal, self.record, data_for(task, self.data))
        if task.judge is None:
            return run
        judgement = task.judge().judgement(run.predictions, self.folder)
        return replace(run, predictions=replace(run.predictions, judgement=judgement))


#: One task's part of a run, in a folder or already in memory.
TaskRun = StoredRun | ScoredRun


def find_runs(place: Path, data: Any = None) -> list[StoredRun]:
    """Find each task in a run's folder, or the one whose folder is named. There may be none."""
    if not place.is_dir():
        raise InputError(f"{place} is not a folder. Give the one that `vocaleval run --out` wrote.")
    folders = [path.parent for path in layout.find(place, layout.RECORD)]
    return [StoredRun(f, record, data) for f in folders if (record := read_record(f))]


def stored_runs(place: Path, data: Any = None) -> list[StoredRun]:
    """Find the tasks in a run's folder, of which there must be at least one."""
    if not (runs := find_runs(place, data)):
        raise InputError(f"{place} holds no run. Give the folder that `vocaleval run --out` wrote.")
    return runs
