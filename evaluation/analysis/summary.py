"""A run's signed summary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vocaleval.evaluation.analysis import official
from vocaleval.evaluation.analysis.diagnostics import diagnose
from vocaleval.evaluation.analysis.expense import cost_of, speed_of
from vocaleval.evaluation.analysis.gaps import gaps_of
from vocaleval.evaluation.analysis.intervals import uncertainty_of
from vocaleval.evaluation.analysis.outcomes import Outcomes
from vocaleval.evaluation.analysis.request_notes import request_notes
from vocaleval.evaluation.analysis.signing import sign
from vocaleval.evaluation.core.prices import Price
from vocaleval.evaluation.core.scores import Predictions, Scores, Summary
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Dataset


def summarise(
    task: Task,
    dataset: Dataset,
    predictions: Predictions,
    scores: Scores,
    prices: Mapping[str, Price] | None = None,
) -> Summary:
    """Add intervals, diagnostics, the signature and the protocol deviations to scores."""
    outcomes = Outcomes(predictions)
    is_whole = official.covers_all(task, dataset, predictions)
    deviations = official.deviations_of(task, dataset, predictions, scores)
    notes = request_notes(predictions)
    breakdowns = dict(scores.breakdowns)
    if playable := _playable_part(task, predictions, outcomes):
        breakdowns["playable_only"] = task.scorer.score(playable).metrics

    uncertainty = uncertainty_of(scores, task.scorer.binomial_interval)
    signature = sign(task, dataset, predictions, scores)
    diagnostics = diagnose(
        task.scorer.primary[0], scores, uncertainty.intervals, is_incomplete=signature.is_incomplete
    )
    details = {"prompt": predictions.prompt} | scores.details | outcomes.counts()
    details |= uncertainty.details | notes.details
    if not signature.is_incomplete:
        details |= gaps_of(scores)
    details |= speed_of(outcomes.replies) | cost_of(outcomes.replies, prices)
    if predictions.precision:
        details["precision"] = predictions.precision
    details["diagnosis"] = {"findings": [*diagnostics.findings], **diagnostics.figures}
    details["scope"] = {
        "data": _kind_of_data(task, dataset),
        "sample_size": None if is_whole else len(predictions.selection),
    }
    # One note each: on the protocol, on the set-up, on the replies, and on signs of not listening.
    topics = (
        deviations,
        predictions.caveats,
        [*scores.warnings, *notes.warnings, *outcomes.remarks()],
        list(diagnostics.findings.values()),
    )
    return Summary(
        task=task.name,
        model=predictions.model,
        metrics=scores.metrics,
        breakdowns=breakdowns,
        intervals=uncertainty.intervals,
        details=details,
        signature=str(signature),
        official=official.is_official(task, deviations),
        warnings=[_joined(sentences) for sentences in topics if sentences],
    )


def _joined(sentences: Sequence[str]) -> str:
    """Make one note. A sentence that ends by quoting a reply has no full stop of its own."""
    return " ".join([*(f"{text.removesuffix('.')}." for text in sentences[:-1]), sentences[-1]])


def _kind_of_data(task: Task, dataset: Dataset) -> str:
    if task.dataset.official is None:
        return "own"
    return "custom" if dataset.difference else "official"


def _playable_part(task: Task, predictions: Predictions, outcomes: Outcomes) -> Predictions | None:
    """Return the predictions for the items that have audio, if some items lack it."""
    if predictions.is_partial or not (unplayed := {row.id for row in outcomes.unplayed}):
        return None
    items = task.sampling.complete([item for item in predictions.items if item.id not in unplayed])
    rows = {item.id: predictions.row(item) for item in items}
    return replace(predictions, items=items, rows=rows) if items else None
