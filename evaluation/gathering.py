"""Gathering the runs and experiments in some folders, and passing over what cannot be shown."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval._util.secrets import HIDDEN
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.report.command import run_command
from vocaleval.evaluation.report.contents import Contents
from vocaleval.evaluation.report.names import short_name, with_names
from vocaleval.evaluation.report.side_by_side import SIDE_BY_SIDE, marks_of, side_by_side
from vocaleval.evaluation.report.standing import change_on_rescoring
from vocaleval.evaluation.report.value import Mark, Report, Topic
from vocaleval.evaluation.result import ExperimentResult, keeping, kept_run
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.runs.moved_data import DataPlaces
from vocaleval.evaluation.storage import layout, migrate
from vocaleval.evaluation.storage.record import read_record

_log = logging.getLogger("vocaleval")

Source = Path | TaskRun | ExperimentResult

# In a warning: the first error or reply, which it quotes last, a file that it gives as an example,
# whose name may have spaces, and any other file, path or address.
_PRIVATE = re.compile(
    r"(?s:The first\b.*)|(?<=such as ).*\.\w+(?=,)|\S*(?:\w\.[A-Za-z]|[/\\]\S*[/\\])\S*\w"
)


def gather(sources: Sequence[Source], data: Any, *, for_visitors: bool = False) -> Contents:
    """Read folders, runs and experiments, each once. The notes are logged as warnings too.

    Args:
        sources: What to read.
        data: Where the runs' data is now, as ``DataPlaces`` takes it.
        for_visitors: True for the Space, whose ``data`` need fit no run, and whose experiments
            must name nothing on the owner's machine.

    Raises:
        InputError: A path does not exist, nothing can be shown, or ``data`` fits no run.
    """
    found = _Finder()
    for source in sources:
        found.add(source)
    given = found.runs or list(filter(None, map(kept_run, found.experiments)))
    places = DataPlaces(data, [run for run in given if run.scored is None])
    distinct: dict[object, TaskRun] = {}
    for run in given:
        with found.skipping(run.label):
            entry = _opened(run, places)
            distinct.setdefault(_identity(entry), entry)
    runs = list(distinct.values())
    results = [_with_place(result, places) if data else result for result in found.experiments]
    if for_visitors:
        results = [_anonymous(result) for result in results if result.is_for_visitors]
    else:
        found.notes += [
            f"{option('data', place)} was not used by any run." for place in places.unused()
        ]
    if not (runs or found.experiments):
        advice = "Give a run's folder, or what run returned."
        raise InputError(" ".join(["There is no run to report.", *found.notes[:5], advice]))
    topics = _by_topic(results)
    for joined in side_by_side(_marks(topics, runs)):
        if isinstance(joined, str):
            found.notes.append(joined)
        else:
            topics.setdefault(SIDE_BY_SIDE, []).append(joined)
    notes = list(dict.fromkeys(found.notes)) + [
        f"{run.folder} is shown from its stored result, without examples or paired tests. "
        f"{run.lack}"
        for run in runs
        if run.lack
    ]
    for note in notes:
        _log.warning("%s", note)
    return Contents(with_names(runs), topics, notes)


def _opened(run: TaskRun, places: DataPlaces) -> TaskRun:
    """Read a run's replies if they can be read. A finished run keeps its stored score.

    Raises:
        InputError: The run has neither a result nor replies that can be read.
    """
    if run.scored:
        return replace(run, record=None) if _is_narrowed(run) else run
    stored = run.stored_summary() if run.has_file(layout.RESULTS) else None
    try:
        scored, place = places.open(run)
    except (InputError, RunError) as error:
        if stored is None:
            raise InputError(f"It is unfinished. {error}{_resuming(run)}") from None
        return replace(run, data=None, shown=stored, lack=str(error))
    # Prefer the rescored summary, which has today's signature and shows any rows that were lost.
    # The stored one stands only where the same rows now give another score.
    fresh = scored.summary
    if stored and (fresh.details["n_absent"] or not change_on_rescoring(run.task, stored, fresh)):
        stored = None
    return replace(run, data=place, scored=scored, shown=stored)


def _is_narrowed(run: TaskRun) -> bool:
    """Tell whether a stored run was scored on other items than its record's command asks for."""
    if not run.has_file(layout.RESULTS):
        return False
    stored, own = (s.details["scope"] for s in (run.stored_summary(), run.summary))
    return bool(stored["sample_size"] != own["sample_size"])


def _resuming(run: TaskRun) -> str:
    source, record = run.data_source, run.stored_record
    has_moved = not (source.revision or source.is_in_memory or Path(source.location).exists())
    command = run_command(run.task, record, None, "NEW_PLACE" if has_moved else None)
    if command.obstacle or not migrate.can_resume(record) or run.folder is None:
        return ""
    return f" {command.introduced_by('To resume it')} {command.line(run.folder.absolute().parent)}"


def _identity(run: TaskRun) -> object:
    """One folder can give several results, such as under two judges. Each counts once."""
    if run.folder is None:
        return run.scored
    return run.folder.resolve(), run.summary.signature


def _with_place(result: ExperimentResult, places: DataPlaces) -> ExperimentResult:
    """Find where an experiment's data is now, for its command. The result itself needs no data."""
    if (run := kept_run(result)) and run.scored is None:
        with suppress(InputError, RunError):
            return keeping(replace(result), replace(run, data=places.open(run)[1]))
    return result


def _anonymous(result: Any) -> ExperimentResult:
    """Drop the model's folders, and the parts of warnings that can name files or servers."""
    warnings = [_PRIVATE.sub(HIDDEN, warning) for warning in result.warnings]
    anonymous: ExperimentResult = replace(result, model=short_name(result.model), warnings=warnings)
    return anonymous


def _by_topic(results: Sequence[ExperimentResult]) -> dict[Topic, list[Report]]:
    reports: dict[Topic, list[Report]] = {}
    for result in results:
        reports.setdefault(result.topic, []).append(result.as_report())
    return dict(sorted(reports.items(), key=lambda entry: entry[0].name))


def _marks(topics: Mapping[Topic, Sequence[Report]], runs: Sequence[TaskRun]) -> list[Mark]:
    """Collect the experiments' marks. If there are any, add those of the finished runs."""
    marks = [mark for reports in topics.values() for report in reports for mark in report.marks]
    if not marks:
        return []
    scored = [run.scored for run in runs if run.scored and not (run.shown or run.is_unfinished)]
    return marks + [mark for run in scored for mark in marks_of(run)]


@dataclass
class _Finder:
    runs: list[TaskRun] = field(default_factory=list)
    experiments: list[ExperimentResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, source: Source) -> None:
        if isinstance(source, ExperimentResult):
            if source not in self.experiments:
                self.experiments.append(source)
        elif isinstance(source, TaskRun):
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
            run = TaskRun(folder, record)
            _ = run.task  # It may be a plug-in that is not installed here.
            self.runs.append(run)
            return
        for experiment in EXPERIMENTS.values():
            if (path := folder / experiment.file).is_file():
                result = experiment.result_class.read(path)
                _ = result.as_report()  # Its run may be of a plug-in that is not installed here.
                self.add(result)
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
    is_experiment = any(experiment.names(place) for experiment in EXPERIMENTS.values())
    if is_experiment and not any(map(_has_our_file, children)):
        return [place]  # An unfinished experiment, whose inner runs are not the user's.
    return [folder for child in children if depth for folder in _our_folders(child, depth - 1)]


def _has_our_file(folder: Path) -> bool:
    names = (layout.RECORD, *(experiment.file for experiment in EXPERIMENTS.values()))
    return any((folder / name).is_file() for name in names)
