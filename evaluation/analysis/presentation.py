"""The standard tables and plots of a summary, which a task may replace or build on."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from vocaleval.evaluation.analysis.gaps import MAX_GROUPS, gap_tables
from vocaleval.evaluation.core.display import (
    INTERVAL,
    Bars,
    Plot,
    Table,
    format_interval,
    format_metric,
)
from vocaleval.evaluation.core.scores import Summary, signature_of
from vocaleval.evaluation.core.signature import INCOMPLETE
from vocaleval.evaluation.core.task import Scorer
from vocaleval.metrics.measures import measure_of

_MAX_MATRIX_COLUMNS = 12


def tables_of(scorer: Scorer, summary: Summary) -> list[Table]:
    """Return a summary's tables, the main one first."""
    if scorer.tables:
        return scorer.tables(scorer, summary)
    tables = [standard_table(scorer, summary)]
    if "confusion_matrix" in summary.metrics:
        tables.append(_confusion_table(summary.metrics))
    elif "per_class" in summary.metrics:
        tables.append(_class_table(summary.metrics["per_class"]))
    tables += [_breakdown_table(scorer, summary, name) for name in _columns(summary)]
    return [*tables, *gap_tables(summary.details)]


def plots_of(scorer: Scorer, summary: Summary) -> list[Plot]:
    """Return the plots that a summary alone has the figures for."""
    if scorer.plots:
        return scorer.plots(scorer, summary)
    chance = chance_of(scorer, summary)
    by_column = breakdown_plots(summary, scorer.primary[0], _columns(summary), chance)
    return [*by_column, *class_plots(summary)]


def chance_of(scorer: Scorer, summary: Summary) -> float | None:
    """Return what guessing scores on the primary metric, on these items if it depends on them."""
    chance: float | None = summary.details.get("chance", scorer.chance)
    return chance


def title_of(summary: Summary) -> str:
    """Name the task, any variant, and the model."""
    task = " ".join(filter(None, (summary.task, summary.details.get("variant"))))
    served = served_as(summary)
    return f"{task}: {summary.model or 'unnamed model'}{served and f', {served}'}"


def served_as(summary: Summary) -> str:
    """Name the model that a server answered with, unless the result's own name has it."""
    names = summary.details.get("served_models", ())
    if all(name in (summary.model or "") for name in names):
        return ""
    return f"served as {' and '.join(PurePath(name).name for name in names)}"


def status_of(summary: Summary) -> str:
    """Say whether a result is official. A user's own task has no official protocol."""
    if signature_of(summary).is_incomplete:
        return INCOMPLETE
    if summary.details["scope"]["data"] == "own":
        return "your own task"
    return "official" if summary.official else "not official"


def standard_table(scorer: Scorer, summary: Summary) -> Table:
    """Show each metric beside the majority baseline, and any experts or playable part."""
    who = "people" if "listeners" in summary.details else "model"
    columns = {who: summary.metrics, "majority": summary.details["majority_baseline"]}
    note = "Majority: one fixed answer to everything, on the same items."
    if (chance := summary.details.get("chance")) is not None:
        note += f" Chance: {scorer.primary[0]} {format_metric(scorer.primary[0], float(chance))}."
    if errors := [key for key in scorer.shown if measure_of(key).lower_is_better]:
        note += f" Lower is better for {' and '.join(errors)}."
    if experts := summary.details.get("expert_agreement"):
        columns["experts"] = experts
        note += " Experts: one against another."
    if playable := summary.breakdowns.get("playable_only"):
        columns["playable only"] = playable
        note += " Playable only: leaves out what has no audio; not comparable."
    return metric_table(scorer.shown, columns, summary.intervals, note)


def metric_table(
    keys: Sequence[str],
    columns: Mapping[str, Mapping[str, Any]],
    intervals: Mapping[str, Sequence[float]],
    note: str,
) -> Table:
    """Give each metric a row. Any intervals belong to the first column, and follow it."""
    headings = ["metric", *columns]
    rows = [[key, *(format_metric(key, s.get(key)) for s in columns.values())] for key in keys]
    if intervals:
        headings.insert(2, INTERVAL)
        for row in rows:
            row.insert(2, format_interval(intervals.get(row[0]), "", metric=row[0]))
    return Table(headings, [rows], note)


def breakdown_plots(
    summary: Summary, metric: str, columns: Sequence[str], chance: float | None
) -> list[Plot]:
    """Plot a metric by each of these columns that the summary has a breakdown for."""
    plots: list[Plot] = []
    for column in columns:
        parts = summary.breakdowns.get(f"by_{column}", {})
        ends = summary.details.get(f"intervals_by_{column}", {})
        rows = [(n, s[metric], ends.get(n)) for n, s in parts.items() if s.get(metric) is not None]
        if 0 < len(rows) <= MAX_GROUPS:
            note = "The line marks chance." if chance else ""
            plots.append(Bars(f"{metric} by {column}", rows, chance, note, metric))
    return plots


def class_plots(summary: Summary) -> list[Plot]:
    """Plot each class's recall and precision, if the metrics have ``per_class``."""
    if not (classes := summary.metrics.get("per_class")):
        return []
    return [
        Bars(f"{key} by class", [(name, scores[key], None) for name, scores in classes.items()])
        for key in ("recall", "precision")
    ]


def _columns(summary: Summary) -> list[str]:
    return [name.removeprefix("by_") for name in summary.breakdowns if name.startswith("by_")]


def _confusion_table(metrics: Mapping[str, Any]) -> Table:
    """Show each class's recall and precision, and if there are few classes, the matrix."""
    matrix = metrics["confusion_matrix"]
    is_small = len(matrix["labels"]) <= _MAX_MATRIX_COLUMNS
    columns = [*matrix["labels"], "unparsed"] if is_small else ["unparsed"]
    rows = []
    for at, label in enumerate(matrix["labels"]):
        scores = metrics["per_class"][label]
        counts = [*matrix["counts"][at], matrix["unparsed"][at]][-len(columns) :]
        rows.append([label, *(f"{count:,}" for count in counts), *_recall_and_precision(scores)])
    note = "Rows are the label, and columns the answer that was given." if is_small else ""
    return Table(["label", *columns, "recall", "precision"], [rows], note)


def _class_table(classes: Mapping[str, Mapping[str, float]]) -> Table:
    rows = [
        [label, f"{scores['n_rows']:,}", *_recall_and_precision(scores)]
        for label, scores in classes.items()
    ]
    return Table(["label", "rows", "recall", "precision"], [rows])


def _recall_and_precision(scores: Mapping[str, float]) -> list[str]:
    return [
        f"{scores['recall']:.0%}" if scores["n_rows"] else "-",
        f"{scores['precision']:.0%}" if scores["n_predicted"] else "-",
    ]


def _breakdown_table(scorer: Scorer, summary: Summary, column: str) -> Table:
    parts = list(summary.breakdowns[f"by_{column}"].items())
    intervals = summary.details.get(f"intervals_by_{column}", {})
    headings = [column, *scorer.shown]
    rows = [
        [name, *(format_metric(key, scores.get(key)) for key in scorer.shown)]
        for name, scores in parts[:MAX_GROUPS]
    ]
    if intervals:
        headings.insert(2, INTERVAL)
        for row in rows:
            row.insert(2, format_interval(intervals.get(row[0]), metric=scorer.primary[0]))
    note = ""
    if len(parts) > len(rows):
        note = f"{len(rows)} of {len(parts):,} values are shown. The result's breakdowns has all."
        note += " So many groups get no gaps."
    return Table(headings, [rows], note)
