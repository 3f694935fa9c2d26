"""Gathering the runs and experiments in some folders, and passing over what cannot be shown."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.experiments.audit import REAL
from vocaleval.evaluation.report.command import Command, audit_command
from vocaleval.evaluation.report.listed import ListedRun, listed, with_names
from vocaleval.evaluation.report.moved_data import DataPlaces
from vocaleval.evaluation.runs.load import StoredRun, TaskRun, find_runs
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.record import read_record
from vocaleval.evaluation.tasks.registry import get_tasks

_log = logging.getLogger("vocaleval")

# Each experiment's document: the end of its folder's name, and the key that it must have.
_EXPERIMENTS = {
    layout.AUDIT: ("audit", "conditions"),
    layout.PROBE: ("probe", "verdicts"),
    layout.THRESHOLDS: ("threshold", "thresholds"),
}


@dataclass(frozen=True)
class Experiment:
    """The content of an experiment's file, by that file's name.

    An audit may have its run with the real audio, and the new place of that run's data.
    """

    kind: str
    document: dict[str, Any]
    real: TaskRun | None = field(default=None, compare=False)
    data: Any = field(default=None, compare=False)

    @property
    def task(self) -> str:
        """The name of the task, which starts the signature."""
        return Signature.parse(str(self.document["signature"])).name.partition("@")[0]

    @property
    def command(self) -> Command | None:
        """The command that made an audit."""
        if self.real is None or self.real.record is None:
            return None
        return audit_command(self.real.task, self.real.record, self.document["seed"], self.data)


@dataclass(frozen=True)
class Contents:
    """What there is to show. ``notes`` say what was skipped, or is shown only in part."""

    runs: list[ListedRun]
    experiments: list[Experiment]
    notes: list[str]

    def of_kind(self, kind: str) -> list[Experiment]:
        """Return the audits, the probes or the thresholds."""
        return [experiment for experiment in self.experiments if experiment.kind == kind]

    @property
    def bibliography(self) -> str:
        """The BibTeX entries of the benchmarks that the runs and the experiments use."""
        named = {experiment.task for experiment in self.experiments}
        tasks = [run.task for run in self.runs] + [t for t in get_tasks("all") if t.name in named]
        return "\n\n".join(dict.fromkeys(filter(None, (task.info.citation for task in tasks))))


def gather(
    sources: Sequence[Path | TaskRun | Experiment], data: Any, *, is_data_optional: bool = False
) -> Contents:
    """Read folders, runs and experiments, each once. The notes are logged as warnings too.

    Args:
        sources: What to read.
        data: Where the runs' data is now, as ``DataPlaces`` takes it.
        is_data_optional: True if ``data`` was given for another purpose, and need fit no run.

    Raises:
        InputError: A path does not exist, nothing can be shown, or ``data`` fits no run.
    """
    found = _Finder()
    for source in sources:
        found.add(source)
    audited = [experiment.real for experiment in found.experiments if experiment.real]
    given = found.runs or audited
    places = DataPlaces(data, [run for run in given if isinstance(run, StoredRun)])
    distinct: dict[object, ListedRun] = {}
    for run in given:
        with found.skipping(run.label):
            entry = listed(run, places)
            distinct.setdefault(_identity(entry), entry)
    runs = list(distinct.values())
    experiments = [_with_place(e, places) if data else e for e in found.experiments]
    if not is_data_optional:
        found.notes += [f"--data {place} was not used by any run." for place in places.unused()]
    if not (runs or found.experiments):
        advice = "Give a run's folder, or what run returned."
        raise InputError(" ".join(["There is no run to report.", *found.notes[:5], advice]))
    notes = list(dict.fromkeys(found.notes)) + [
        f"{run.folder} is shown from its stored result, without examples or paired tests. "
        f"{run.lack}"
        for run in runs
        if run.lack
    ]
    for note in notes:
        _log.warning("%s", note)
    return Contents(with_names(runs), experiments, notes)


def _identity(run: ListedRun) -> object:
    """One folder can give several results, such as under two judges. Each counts once."""
    if run.folder is None:
        return run.scored
    return run.folder.resolve(), run.summary.signature


def _with_place(experiment: Experiment, places: DataPlaces) -> Experiment:
    """Find where an audit's data is now, for its command. The audit itself needs no data."""
    if isinstance(experiment.real, StoredRun):
        with suppress(InputError, RunError):
            return replace(experiment, data=places.open(experiment.real)[1])
    return experiment


@dataclass
class _Finder:
    runs: list[TaskRun] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, source: Path | TaskRun | Experiment) -> None:
        if isinstance(source, Experiment):
            if source not in self.experiments:
                self.experiments.append(source)
        elif isinstance(source, StoredRun | ScoredRun):
            self.runs.append(source)
        elif not source.exists():
            raise InputError(
                f"{source} is not a folder. Give the one that `vocaleval run --out` wrote."
            )
        elif folders := _our_folders(source, depth=2):
            for folder in folders:
                with self.skipping(folder):
                    self._add_folder(folder)
        else:
            self.notes.append(f"{source} is skipped, since it holds no run.")

    @contextmanager
    def skipping(self, place: object) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError) as error:
            self.notes.append(f"{place} is skipped. {error}")

    def _add_folder(self, folder: Path) -> None:
        if record := read_record(folder):
            run = StoredRun(folder, record)
            _ = run.task  # It may be a plug-in that is not installed here.
            self.runs.append(run)
            return
        for kind, (_, key) in _EXPERIMENTS.items():
            if (path := folder / kind).is_file():
                document = layout.read_document(path)
                if missing := [name for name in (key, "signature") if name not in document]:
                    raise InputError(f"{path} has no {missing[0]!r}. Restore the file.")
                real = find_runs(folder / REAL) if (folder / REAL).is_dir() else []
                self.add(Experiment(kind, document, next(iter(real), None)))
                return
        if (folder / layout.RECORD).is_file():
            raise InputError(f"Its {layout.RECORD} is not vocaleval's.")
        raise InputError("It is unfinished. Rerun the command that began it.")


def _our_folders(place: Path, depth: int) -> list[Path]:
    """Find the folders of tasks and experiments: this one, or those of a run or of many runs."""
    if not place.is_dir():
        return []
    if _has_our_file(place):
        return [place]
    children = sorted(place.glob("*/"))
    ends = tuple(mark + end for end, _ in _EXPERIMENTS.values() for mark in "@-")
    if "@" in place.name and place.name.endswith(ends) and not any(map(_has_our_file, children)):
        return [place]  # An unfinished experiment, whose inner runs are not the user's.
    return [folder for child in children if depth for folder in _our_folders(child, depth - 1)]


def _has_our_file(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (layout.RECORD, *_EXPERIMENTS))
