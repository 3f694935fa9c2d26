"""What the public functions return. A result is the way in to analysis."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from vocaleval._errors import InputError
from vocaleval.evaluation.analysis.paired import Comparison, Findings
from vocaleval.evaluation.analysis.presentation import tables_of
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import ItemScore, Summary
from vocaleval.evaluation.experiments.audit import audit_table
from vocaleval.evaluation.experiments.display import view_of
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.comparison import comparison_table, setting_line
from vocaleval.evaluation.runs.load import StoredRun, TaskRun, stored_runs
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.results import summary_document
from vocaleval.metrics.flat import flatten

if TYPE_CHECKING:
    from pandas import DataFrame

Kind = TypeVar("Kind", bound="_KeepsRun")

# The keys of a stored row that ``to_pandas`` always shows, and those that it shows if any is set.
_ROW_COLUMNS = ("error", "finish_reason", "audio_seconds", "heard_seconds")
_OPTIONAL_ROW_COLUMNS = ("reasoning", "choice_scores", "raw", "scores")


class _KeepsRun:
    """Keeps the run behind a result in a slot, so that ``vars`` and ``asdict`` leave it out."""

    __slots__ = ("_run",)
    _run: TaskRun

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields and the run's folder, and none of the replies, columns or audio."""
        run, stored = getattr(self, "_run", None), None
        if run and run.folder and run.record:
            stored = StoredRun(run.folder.absolute(), run.record)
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

        frame = pandas.DataFrame(_item_rows(run_of(self).open()))
        if frame["correct"].isna().any():
            frame["correct"] = frame["correct"].astype("boolean")
        return frame

    def _repr_html_(self) -> str | None:
        if not hasattr(self, "_run"):
            return None
        scorer = self._run.task.scorer
        return html.part("result", self, tables_of(scorer, self), scorer.meanings)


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
        table = comparison_table(self.comparisons, with_runs=True)
        title = f"Against {self.comparisons[0].baseline}"
        return html.part("findings", title, table, [*(self.failures or ()), *self.warnings, *notes])


@dataclass(frozen=True)
class Audit(_KeepsRun):
    """What ``audit`` found. ``audit.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The model's name.
        signature: The signature of the run with the real audio.
        seed: The seed that paired each item with another's audio.
        metric: The metric that was tested.
        items: The number of items that were answered under every condition.
        cluster_unit: What its intervals and tests take as independent.
        uses_audio: True if the real audio significantly beats both silence and other audio.
        finding: ``uses_audio``, ``changes_nothing`` or ``changes_not_for_the_better``.
        verdict: The finding as a sentence.
        detectable_effect: About the gain that this sample would find four times in five.
        first_option_share: How often the first option is picked, over both orders.
        position: The effect of the order as a sentence, if the task has another order.
        conditions: Each condition's ``value`` and ``interval``, and each control's
            ``changed_answers``, ``loss`` and ``p_value``.
        warnings: What a reader should know.
    """

    task: str
    model: str | None
    signature: str
    seed: int
    metric: str
    items: int
    cluster_unit: str
    uses_audio: bool
    finding: str
    verdict: str
    detectable_effect: float
    first_option_share: float | None
    position: str | None
    conditions: dict[str, dict[str, Any]]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``audit.json`` holds."""
        return layout.versioned(layout.AUDIT, asdict(self))

    def to_pandas(self) -> "DataFrame":
        """Return a row for each condition."""
        import pandas

        return pandas.DataFrame([{"condition": n, **c} for n, c in self.conditions.items()])

    def _repr_html_(self) -> str:
        title = f"{self.task}: {self.model}, on {self.items:,} items"
        return html.part("findings", title, audit_table(self.to_dict()), self.warnings)


@dataclass(frozen=True)
class Probes:
    """What ``probe`` found. ``probe.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The model's name.
        signature: Everything but the model that can change the numbers.
        recipe: How the probes were fitted.
        segments: How many stretches of time each layer was pooled into.
        seed: The seed that shuffled the control's labels.
        clips: The number of clips that were tested.
        train_clips: The number in ``train_data``, or None if the probes were cross-validated.
        cluster_unit: What intervals and tests take as independent: speakers, or else recordings.
        probes: Each ``category``, ``feature`` and ``layer``, with its ``accuracy`` and
            ``interval``, and its control's ``shuffled_accuracy`` and ``shuffled_interval``.
        verdicts: Each ``category``, with its ``finding``, that as a sentence in ``verdict``, and
            the ``own_accuracy`` of the model's answers.
        warnings: What a reader should know.
    """

    task: str
    model: str
    signature: str
    recipe: str
    segments: int
    seed: int
    clips: int
    train_clips: int | None
    cluster_unit: str
    probes: list[dict[str, Any]]
    verdicts: list[dict[str, Any]]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``probe.json`` holds."""
        return layout.versioned(layout.PROBE, asdict(self))

    def to_pandas(self) -> "DataFrame":
        """Return a row for each probe."""
        import pandas

        return pandas.DataFrame(self.probes).astype({"layer": "Int64"})

    def _repr_html_(self) -> str:
        return html.part("experiment", view_of(vars(self)))


@dataclass(frozen=True)
class Thresholds:
    """What ``threshold`` found. ``thresholds.json`` holds the same fields.

    Attributes:
        model: The model's name.
        signature: Everything but the model that can change the numbers.
        seed: The seed that ordered the trials.
        trials: The budget of each category.
        speakers: How many speakers were played.
        thresholds: Each ``category``, with its ``threshold`` (None unless it was measured),
            ``interval``, ``unit`` and ``status``, its trials as ``levels``, and its ``curve``.
        warnings: What a reader should know.
    """

    model: str
    signature: str
    seed: int
    trials: int
    speakers: int
    thresholds: list[dict[str, Any]]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``thresholds.json`` holds."""
        return layout.versioned(layout.THRESHOLDS, asdict(self))

    def to_pandas(self) -> "DataFrame":
        """Return a row for each category, without its trials and its curve."""
        import pandas

        return pandas.DataFrame(self.thresholds).drop(columns=["levels", "curve"])

    def _repr_html_(self) -> str:
        return html.part("experiment", view_of(vars(self)))


def result_of(run: TaskRun) -> Result:
    """Return a run's result, which keeps the run for ``to_pandas``, ``compare`` and ``report``."""
    summary = run.stored_summary() if isinstance(run, StoredRun) else run.summary
    return _with_run(Result, vars(summary), run)


def audit_of(document: dict[str, Any], real: ScoredRun) -> Audit:
    """Return an audit, which keeps its run with the real audio for ``report``."""
    return _with_run(Audit, document, real)


def run_of(result: Result | Audit) -> TaskRun:
    """Return the run behind a result, provided that its folder still holds that result."""
    run: TaskRun | None = getattr(result, "_run", None)
    if run is None:
        raise InputError(
            "This result has no rows, because it was copied, pickled or built by hand. Pass "
            "out= to run, so that a copy can find its rows there."
        )
    if isinstance(run, StoredRun) and isinstance(result, Result):
        stored, metric = run.stored_summary(), run.task.scorer.primary[0]
        if (stored.signature, stored.metrics[metric]) != (result.signature, result.metrics[metric]):
            raise InputError(
                f"{run.folder} now holds another result than this one. Call load_results again."
            )
    return run


#: A run's folder, what ``run`` or ``load_results`` returned, or one result.
RunLike = str | os.PathLike[str] | Mapping[str, Result] | Result | Audit


def task_runs(source: RunLike, data: Any) -> list[TaskRun]:
    """Return the runs of each task in a folder, or behind some results."""
    if isinstance(source, str | os.PathLike):
        return list(stored_runs(Path(source).expanduser(), data))
    results = list(source.values()) if isinstance(source, Mapping) else [source]
    if not (results and all(isinstance(result, Result | Audit) for result in results)):
        raise InputError(
            f"{source!r:.80} is not a run. Give a run's folder, what run returned, or one result."
        )
    runs = list(map(run_of, results))
    if data is None:
        return runs
    return [replace(run, data=data) if isinstance(run, StoredRun) else run for run in runs]


def _with_run(kind: type[Kind], values: dict[str, Any], run: TaskRun | None) -> Kind:
    result = kind(**values)
    if run:
        object.__setattr__(result, "_run", run)
    return result


def _item_rows(run: ScoredRun) -> Iterable[dict[str, Any]]:
    predictions, rows = run.predictions, run.predictions.rows.values()
    optional = [key for key in _OPTIONAL_ROW_COLUMNS if any(getattr(row, key) for row in rows)]
    for item in predictions.selection:
        row, score = predictions.row(item), run.scores.items.get(item.id)
        score = score or ItemScore(None, item.columns.get("label"), None)
        own: dict[str, Any] = {"id": item.id, "response": row.response}
        own |= {"prediction": score.prediction, "label": score.label, "correct": score.correct}
        own |= {key: getattr(row, key) for key in (*_ROW_COLUMNS, *optional)}
        data = {key: value for key, value in item.columns.items() if key != "label"}
        if "prompt" in data and run.record and item.audio and not run.task.info.definition:
            data |= {"prompt": run.task.prompt.question(item).text}  # A variant changes it.
        yield own | {f"data_{key}" if key in own else key: value for key, value in data.items()}
