"""A run's result as a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vocaleval.evaluation.analysis.intervals import method_note
from vocaleval.evaluation.analysis.listeners import listeners_note
from vocaleval.evaluation.analysis.presentation import plots_of, status_of, tables_of, title_of
from vocaleval.evaluation.core.display import Bars, Heatmap, HeatmapCell, Plot, format_metric
from vocaleval.evaluation.core.scores import ItemScore, Scores, Summary, choice_score, signature_of
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.report.expense import expense_notes
from vocaleval.evaluation.report.standing import change_of_score, why_unofficial
from vocaleval.evaluation.report.value import Report
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.storage.results import summary_document

_NO_ANSWER = "unparsed"
_MAX_ROWS = 24


def report_of(run: TaskRun) -> Report | None:
    """Lay out a run with every plot, unless it has no result yet."""
    if run.is_unfinished:
        return None
    scores = run.scored.scores if run.scored else None
    if scores and change_of_score(run.task, run.summary.metrics, scores.metrics):
        scores = None
    report = run_report(run.task, run.summary, _plots(run.task, run.summary, scores))
    if reason := why_unofficial(run):
        return replace(report, preface=reason, warnings=report.warnings[1:])
    return report


def run_report(task: Task, summary: Summary, plots: Sequence[Plot] = ()) -> Report:
    """Lay out a run's result."""
    first, *others = tables_of(task.scorer, summary)
    lines = first.note, listeners_note(summary), method_note(summary.details)
    note = "\n".join(filter(None, lines))
    return Report(
        f"{title_of(summary)} ({status_of(summary)})",
        summary_document(summary),
        signature_of(summary),
        [replace(first, note=note), *others],
        plots,
        notes=[*_notes(summary), *expense_notes(summary.details, has_judge=bool(task.judge))],
        warnings=summary.warnings,
        meanings=task.scorer.meanings,
    )


def _notes(summary: Summary) -> Iterator[str]:
    metrics = summary.metrics
    if "ece" in metrics:
        keys = [key for key in metrics if key.endswith("auc")] + ["ece", "mean_confidence"]
        shown = (f"{key} {format_metric(key, metrics.get(key))}" for key in keys)
        yield f"By likelihood: {', '.join(shown)}."
    if usage := summary.details.get("usage"):
        counts = (f"{count:,} {name.removesuffix('_tokens')}" for name, count in usage.items())
        yield f"Tokens: {', '.join(counts)}."


def _plots(task: Task, summary: Summary, scores: Scores | None) -> list[Plot]:
    """Return every plot of a run. Without its scores, only those of the summary."""
    plots = plots_of(task.scorer, summary)
    if scores is None:
        return plots
    plots[1:1] = scores.plots
    answers = [score for own in scores.answers.values() for score in own.values()]
    items, choices = answers or list(scores.items.values()), task.prompt.answers.choices
    counts = Counter(item.prediction or _NO_ANSWER for item in items)
    has_labels = task.scorer.is_ranked and not task.scorer.mistake
    if task.scorer.parser == "rating":
        plots.append(_rating_confusion(choices, items))
    elif has_labels and 0 < len(choices) <= _MAX_ROWS and any(i.accepted for i in items):
        plots.append(_confusion(choices, items))
    elif len(counts) <= _MAX_ROWS and not any(item.statements for item in items):
        places = {choice: at for at, choice in enumerate(choices)}
        names = sorted(counts, key=lambda name: (places.get(name, len(places)), -counts[name]))
        rows = [(name[:60], counts[name] / len(items), None) for name in names]
        plots.append(Bars("Answers given", rows))
    return plots


def _rating_confusion(choices: Sequence[str], items: Sequence[ItemScore]) -> Heatmap:
    """Round to the scale's points, or if it has too many, to six that span the ratings."""
    ratings = [float(text) for item in items for text in (item.label, item.prediction) if text]
    spanning = (f"{point:.3g}" for point in np.linspace(min(ratings), max(ratings), 6))
    points = list(dict.fromkeys(choices or spanning))

    def nearest(text: str) -> str:
        return min(points, key=lambda point: abs(float(point) - float(text)))

    rounded = (
        choice_score(i.prediction and nearest(i.prediction), nearest(i.label or "")) for i in items
    )
    return replace(_confusion(points, list(rounded)), title="Ratings, rounded")


def _confusion(choices: Sequence[str], items: Sequence[ItemScore]) -> Heatmap:
    counts = Counter((label, item.prediction) for item in items for label in item.accepted)
    rows: dict[str, list[HeatmapCell | None]] = {}
    for label in choices:
        found = [counts[label, prediction] for prediction in (*choices, None)]
        rows[label] = [
            HeatmapCell(count, f"{count:,}", count / (sum(found) or 1), is_outlined=answer == label)
            for answer, count in zip((*choices, None), found, strict=True)
        ]
    note = "Rows are the right answer, and columns the one given. Outlined cells agree."
    if counts.total() > len(items):
        note += " An item with several right answers counts under each."
    return Heatmap("Confusion", [*choices, _NO_ANSWER], rows, note, "label", "answer")
