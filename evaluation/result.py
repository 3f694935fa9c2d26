"""What the public functions return. A result is the way in to analysis."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from vocaleval._errors import InputError
from vocaleval._util import files
from vocaleval.evaluation.analysis.paired import Comparison, Findings
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import ItemScore, Summary
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.comparison import comparison_table, setting_line
from vocaleval.evaluation.report.runs import run_report
from vocaleval.evaluation.report.standing import change_of_score
from vocaleval.evaluation.report.value import Report, Topic
from vocaleval.evaluation.runs.load import TaskRun, stored_runs
from vocaleval.evaluation.storage.results import summary_document
from vocaleval.loaders.dataset import Item
from vocaleval.metrics.flat import flatten

if TYPE_CHECKING:
    from pandas import DataFrame

_log = logging.getLogger("vocaleval")

Kind = TypeVar("Kind", bound="_KeepsRun")

# The keys of a stored row that ``to_pandas`` always shows, and those that it shows if any is set.
_ROW_COLUMNS = ("error", "finish_reason", "audio_seconds", "heard_seconds")
_OPTIONAL_ROW_COLUMNS = ("reasoning", "choice_scores", "raw", "scores", "transcript")


class _KeepsRun:
    """Keeps the run behind a result in a slot, so that ``vars`` and ``asdict`` leave it out."""

    __slots__ = ("_run",)
    _run: TaskRun

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields and the run's folder, and none of the replies, columns or audio."""
        run, stored = kept_run(self), None
        if run and run.folder and run.record:
            stored = TaskRun(run.folder.absolute(), run.record)
        return _with_run, (type(self), vars(self), stored)


@dataclass(frozen=True)
class Result(Summary, _KeepsRun):
    """One task's scores. ``results.json`` holds the same nine fields.

    Attributes:
        task: The task's name.
        model: The model's name, if it is known.
        metrics: The official scorer's keys.
        breakdowns: The same keys for parts of the data, as ``by_category`` and the like.
        intervals: The 95% interval as ``[low, high]``, for each metric that has one.
        details: Counts and figures that the official scorer lacks.
        signature: Everything but the model that can change the number.
        official: True for the complete official data, prompt and decoding, with all audio heard.
        warnings: Each deviation from that, and anything else that a reader should know.

    Examples:
        >>> result = vocaleval.load_results("demo/acoustic")["vocalgrad"]
        >>> result.model, result.metrics["n_rows"], result.official
        ('baseline:acoustic', 432, False)
    """

    def __eq__(self, other: object) -> bool:
        """Compare all but the timings, which no two runs share."""
        if not isinstance(other, Result):
            return NotImplemented
        untimed = {"latency": None, "throughput": None}
        ours, theirs = (vars(one) | {"details": one.details | untimed} for one in (self, other))
        return ours == theirs

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``results.json`` holds.

        Examples:
            >>> vocaleval.load_results("demo/acoustic")["vocalgrad"].to_dict()["format_version"]
            1
        """
        return summary_document(self)

    def to_flat_dict(self) -> dict[str, float]:
        """Return the finite numbers in one level, for a tracker or a ``compute_metrics``.

        Metrics and breakdowns have the keys of the ``evaluate`` metrics' ``flat=True``. The
        other keys start with ``intervals/`` or ``details/``.

        Examples:
            >>> flat = vocaleval.load_results("demo/acoustic")["vocalgrad"].to_flat_dict()
            >>> flat["n_rows"], flat["by_category/volume/accuracy"], flat["details/n_failed"]
            (432, 1.0, 0)
        """
        ends = {name: {"low": low, "high": high} for name, (low, high) in self.intervals.items()}
        rest = {"intervals": ends, "details": self.details}
        return flatten(self.metrics | self.breakdowns | rest)

    def to_pandas(self) -> "DataFrame":
        """Return a row for each item, including any that failed or is absent.

        The columns are ``id``, ``response``, ``prediction``, ``label`` and ``correct``, then how
        the request went, and then the data's own columns. ``prediction`` is missing where no
        answer could be parsed, and ``correct`` where a single item is neither right nor wrong.
        If people answered, there is a row for each answer, with its ``listener``.

        Raises:
            InputError: The result was loaded from a folder whose data has moved.

        Examples:
            >>> rows = vocaleval.load_results("demo/acoustic")["vocalgrad"].to_pandas()
            >>> list(rows.columns[:5])
            ['id', 'response', 'prediction', 'label', 'correct']
            >>> float(rows[rows.category == "volume"].correct.mean())
            1.0
        """
        import pandas

        run = run_of(self).open()
        if change := change_of_score(run.task, self.metrics, run.scores.metrics):
            _log.warning(
                "These rows are read by today's parser, and score %s. The result's own metrics are "
                "those that were stored. vocaleval.score gives both afresh.",
                change,
            )
        frame = pandas.DataFrame(_item_rows(run))
        frame["latency_seconds"] = frame["latency_seconds"].astype(float)
        if frame["correct"].isna().any():
            frame["correct"] = frame["correct"].astype("boolean")
        return frame

    def _repr_html_(self) -> str | None:
        if not hasattr(self, "_run"):
            return None
        return html.part("report", run_report(self._run.task, self))


class Results(dict[str, Result]):
    """Results by task. It is a ``dict`` that a notebook shows as tables."""

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``run --json`` prints."""
        return {name: result.to_dict() for name, result in self.items()}

    def to_pandas(self) -> "DataFrame":
        """Return the rows of every result, after a column ``task`` with its key.

        Examples:
            >>> vocaleval.load_results("demo/acoustic").to_pandas().task.unique().tolist()
            ['vocalgrad']
        """
        import pandas

        frames = []
        for name, result in self.items():
            frame = result.to_pandas().rename(columns={"task": "data_task"})
            frame.insert(0, "task", name)
            frames.append(frame)
        return pandas.concat(frames, ignore_index=True) if frames else pandas.DataFrame()

    def _repr_html_(self) -> str | None:
        return "".join(result._repr_html_() or "" for result in self.values()) or None


class Comparisons(Findings):
    """What ``compare`` found. ``vocaleval compare --json`` prints the same fields.

    Attributes:
        comparisons: One for each candidate, task and metric, with its ``verdict``.
        settings: Each setting in which a candidate differs from the baseline.
        warnings: What a reader should know.
        failures: Why the regression gate fails, or None if it was not asked for.
    """

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``compare --json`` prints."""
        return asdict(self)

    def to_pandas(self) -> "DataFrame":
        """Return a row for each comparison, with the fields of ``compare --json`` as columns."""
        import pandas

        columns = [field.name for field in fields(Comparison)]
        return pandas.DataFrame(list(map(asdict, self.comparisons)), columns=columns)

    def _repr_html_(self) -> str:
        notes = [f"{setting['run']}, {setting_line(setting)}" for setting in self.settings]
        report = Report(
            f"Against {self.comparisons[0].baseline}",
            self.to_dict(),
            None,
            [comparison_table(self.comparisons, with_runs=True)],
            warnings=[*(self.failures or ()), *self.warnings, *notes],
        )
        return html.part("report", report)


@dataclass(frozen=True, kw_only=True)
class ExperimentResult(_KeepsRun):
    """The base of what an experiment returns. Its fields are those of its stored document.

    Every subclass has the fields ``model``, ``signature`` and ``warnings``, and may keep a run.
    """

    topic: ClassVar[Topic]
    format_version: ClassVar[int] = 2
    #: False keeps it out of the Space.
    is_for_visitors: ClassVar[bool] = True

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a stored result, unless a later release wrote it."""
        document = files.read_json(path)
        files.check_format(document, cls.format_version, path)
        for field in fields(cls):
            if field.name not in document and field.default is MISSING:
                raise InputError(f"{path} has no {field.name!r}. Restore the file.")
        return cls(**{f.name: document[f.name] for f in fields(cls) if f.name in document})

    def write(self, path: Path) -> None:
        """Store the result."""
        files.write_json(path, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """Return the document that is stored, and that ``--json`` prints."""
        return {"format_version": self.format_version, **asdict(self)}

    def as_report(self) -> Report:
        """Lay the result out."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return html.part("report", self.as_report())


def result_of(run: TaskRun | ScoredRun) -> Result:
    """Return a run's result, which keeps the run for ``to_pandas``, ``compare`` and ``report``."""
    kept = run if isinstance(run, TaskRun) else TaskRun.of(run)
    return _with_run(Result, vars(kept.summary), kept)


def keeping(result: Kind, run: TaskRun | None) -> Kind:
    """Return a result, which from here on keeps a run."""
    if run:
        object.__setattr__(result, "_run", run)
    return result


def kept_run(result: _KeepsRun) -> TaskRun | None:
    """Return the run that a result keeps, if it keeps one."""
    return getattr(result, "_run", None)


def run_of(result: Result | ExperimentResult) -> TaskRun:
    """Return the run behind a result, provided that its folder still holds that result."""
    if (run := kept_run(result)) is None:
        raise InputError(
            "This result has no rows, because it was copied, pickled or built by hand. Pass "
            "out= to run, so that a copy can find its rows there."
        )
    if run.scored is None and isinstance(result, Result):
        stored, metric = run.stored_summary(), run.task.scorer.primary[0]
        if (stored.signature, stored.metrics[metric]) != (result.signature, result.metrics[metric]):
            raise InputError(
                f"{run.folder} now holds another result than this one. Call load_results again."
            )
    return run


#: A run's folder, what ``run`` or ``load_results`` returned, or one result.
RunLike = str | os.PathLike[str] | Mapping[str, Result] | Result | ExperimentResult


def task_runs(source: RunLike, data: Any) -> list[TaskRun]:
    """Return the runs of each task in a folder, or behind some results."""
    if isinstance(source, str | os.PathLike):
        return list(stored_runs(Path(source).expanduser(), data))
    results = list(source.values()) if isinstance(source, Mapping) else [source]
    if not (results and all(map(_is_of_run, results))):
        raise InputError(
            f"{source!r:.80} is not a run. Give a run's folder, what run returned, or one result."
        )
    runs = list(map(run_of, results))
    if data is None:
        return runs
    return [run if run.scored else replace(run, data=data) for run in runs]


def _is_of_run(result: object) -> bool:
    if isinstance(result, ExperimentResult):
        return kept_run(result) is not None
    return isinstance(result, Result)


def _with_run(kind: type[Kind], values: dict[str, Any], run: TaskRun | None) -> Kind:
    """Rebuild a result. Pickles call this by its name."""
    return keeping(kind(**values), run)


def _answers(run: ScoredRun) -> Iterable[tuple[Item, Response, ItemScore | None, dict[str, str]]]:
    predictions, scores = run.predictions, run.scores
    for item in predictions.selection:
        if not predictions.listeners:
            yield item, predictions.row(item), scores.items.get(item.id), {}
        for name, score in scores.answers.get(item.id, {}).items():
            yield item, predictions.listeners[name].row(item), score, {"listener": name}


def _item_rows(run: ScoredRun) -> Iterable[dict[str, Any]]:
    rows = run.predictions.rows.values()
    optional = [k for k in _OPTIONAL_ROW_COLUMNS if any(getattr(r, k) is not None for r in rows)]
    for item, row, scored, who in _answers(run):
        score = scored or ItemScore(None, item.columns.get("label"), None)
        own: dict[str, Any] = {"id": item.id, **who, "response": row.response}
        own |= {"prediction": score.prediction, "label": score.label, "correct": score.correct}
        own |= {key: getattr(row, key) for key in (*_ROW_COLUMNS, *optional)}
        own["latency_seconds"] = None if row.model_seconds is None else row.latency_seconds
        data = {key: value for key, value in item.columns.items() if key != "label"}
        if "prompt" in data and run.record and item.audio and not run.task.info.definition:
            data |= {"prompt": run.task.prompt.question(item).text}  # A variant changes it.
        yield own | {f"data_{key}" if key in own else key: value for key, value in data.items()}
