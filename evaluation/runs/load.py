"""Finding the tasks of a run, and opening each when it is needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from vocaleval._errors import InputError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import Summary, signature_of
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.runs.rescoring import read_predictions
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.record import RunRecord, read_record, stored_source
from vocaleval.evaluation.storage.results import read_summary
from vocaleval.evaluation.tasks.registry import data_for, task_of_run
from vocaleval.loaders.sources import Source


@dataclass(frozen=True, eq=False)
class TaskRun:
    """One model on one task, in a folder or in memory. A folder is read only as far as is needed.

    Attributes:
        folder: The task's folder, if the run is stored.
        record: How the replies were made. Another tool's file has none.
        data: Where its data is now, if that has moved.
        scored: The replies, if they are in memory.
        shown: The result to show, where that is not simply the replies' own.
        lack: Why the replies cannot be read, if that was tried.
        name: What tells it apart from the other runs of its task, once they are listed together.
        whole: The run itself, if this is only its part on the items that another run shares.
    """

    folder: Path | None
    record: RunRecord | None
    data: Any = None
    scored: ScoredRun | None = None
    shown: Summary | None = None
    lack: str = ""
    name: str = ""
    whole: "TaskRun | None" = None

    @classmethod
    def of(cls, scored: ScoredRun) -> Self:
        """Return the run whose replies these are."""
        return cls(scored.folder, scored.record, scored=scored)

    @cached_property
    def task(self) -> Task:
        """The task, as it was run."""
        return self.scored.task if self.scored else task_of_run(self.stored_record, self._path)

    @cached_property
    def summary(self) -> Summary:
        """Its result. An unfinished run's is not shown, and only says what it will ask."""
        return self.shown or (self.scored.summary if self.scored else self.stored_summary())

    @cached_property
    def signature(self) -> Signature:
        """Everything but the model that can change its score."""
        return signature_of(self.summary)

    @property
    def label(self) -> str:
        """What messages call the run."""
        return self.scored.label if self.scored else str(self.folder)

    @property
    def folder_name(self) -> str:
        """The name of its folder, which is the task's with any protocol unless it was renamed."""
        return self.folder.absolute().name if self.folder else self.task.folder_name

    @property
    def data_fingerprint(self) -> str:
        """The hash of the data's ids and labels."""
        if self.scored:
            return self.scored.dataset.fingerprint
        return self.stored_record["data"]["fingerprint"]

    @property
    def data_source(self) -> Source:
        """Where the data was."""
        return self.scored.dataset.source if self.scored else stored_source(self.stored_record)

    @property
    def total(self) -> int:
        """The number of items that the run covers."""
        if self.scored:
            return len(self.scored.predictions.selection)
        sample_size = self.summary.details["scope"]["sample_size"]
        return int(sample_size or self.stored_record["data"]["items"])

    @cached_property
    def is_unfinished(self) -> bool:
        """True for a run that stopped before it wrote its result."""
        if self.folder is None or self.record is None:
            return False
        return not self.has_file(layout.RESULTS) or self.summary.details["n_absent"] > 0

    @property
    def stored_record(self) -> RunRecord:
        """The record of a run that was found in a folder."""
        assert self.record
        return self.record

    def has_file(self, name: str) -> bool:
        """Tell whether the run has a folder with this file."""
        return self.folder is not None and (self.folder / name).is_file()

    def stored_summary(self) -> Summary:
        """Read ``results.json``, which needs neither the replies nor their data."""
        return read_summary(self._path)

    def open(self) -> ScoredRun:
        """Return the replies with their items and any verdicts. The run may be unfinished."""
        if self.scored:
            return self.scored
        task, journal = self.task, self._path / layout.RESPONSES
        (run,) = read_predictions(task, journal, self.record, data_for(task, self.data))
        if task.judge is None:
            return run
        judgement = task.judge().judgement(run.predictions, self._path)
        return replace(run, predictions=replace(run.predictions, judgement=judgement))

    @property
    def _path(self) -> Path:
        assert self.folder
        return self.folder


def find_runs(place: Path, data: Any = None) -> list[TaskRun]:
    """Find each task in a run's folder, or the one whose folder is named. There may be none."""
    if not place.is_dir():
        raise InputError(f"{place} is not a folder. Give the one that `vocaleval run --out` wrote.")
    folders = [path.parent for path in layout.find(place, layout.RECORD)]
    return [TaskRun(f, record, data) for f in folders if (record := read_record(f))]


def stored_runs(place: Path, data: Any = None) -> list[TaskRun]:
    """Find the tasks in a run's folder, of which there must be at least one."""
    if not (runs := find_runs(place, data)):
        raise InputError(f"{place} holds no run. Give the folder that `vocaleval run --out` wrote.")
    return runs
