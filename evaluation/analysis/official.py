"""The one rule for calling a result official: a benchmark's task, with no protocol deviation."""

from collections.abc import Mapping
from typing import Any

from vocaleval.evaluation.analysis.outcomes import Outcomes
from vocaleval.evaluation.analysis.request_notes import request_deviations
from vocaleval.evaluation.core.requests import PROVIDERS_OWN
from vocaleval.evaluation.core.scores import Predictions, Scores
from vocaleval.evaluation.core.signature import condition_fields
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Dataset

_PROMPT_DEVIATIONS = {
    "unknown": "The prompt is unknown, since the file does not record it.",
    "ours": "The prompt is vocaleval's own wording or reconstruction, not the official one.",
    "other": "The prompt is not the official one.",
}


def is_official(task: Task, deviations: list[str]) -> bool:
    """Tell whether a result with these deviations is official. A user's own task never is."""
    return task.dataset.official is not None and not deviations


def deviations_of(
    task: Task, dataset: Dataset, predictions: Predictions, scores: Scores
) -> list[str]:
    """List every way in which a result departs from the task's standard protocol.

    Args:
        task: The task.
        dataset: Its data.
        predictions: The replies.
        scores: Their scores.
    """
    is_benchmark = task.dataset.official is not None
    outcomes, deviations = Outcomes(predictions), list(predictions.deviations)
    if lacking := outcomes.unanswered(task):
        deviations.insert(0, f"{lacking} {_treatment(task, predictions)}")
    if is_benchmark and predictions.listeners:
        deviations.append("The answers are people's, and the protocol is for models.")
    if is_benchmark and dataset.difference:
        deviations.append(f"The data is custom, not the official release: {dataset.difference}.")
    if condition := condition_fields(outcomes.rows)["condition"]:
        deviations.append(f"The audio was changed by the condition {condition}.")
    if not covers_all(task, dataset, predictions):
        whole = len(dataset.items) + dataset.unlisted
        covered = f"{len(predictions.selection)} of the data's {whole} {task.info.noun}"
        deviations.append(f"The score covers a sample: {covered}.")
    if is_benchmark and predictions.prompt != "official":
        deviations.append(_PROMPT_DEVIATIONS.get(predictions.prompt, _PROMPT_DEVIATIONS["other"]))
    if not task.scores_choices and (changed := changed_decoding(task, predictions)):
        deviations.append(f"The decoding is not the standard one: {settings_text(changed, ', ')}.")
        if ignored := [name for name, value in changed.items() if value == PROVIDERS_OWN]:
            deviations.append(f"The provider does not let a request set {' or '.join(ignored)}.")
    deviations += request_deviations(task, predictions)
    deviations += outcomes.deviations(task)
    deviations += scores.deviations
    return deviations


def covers_all(task: Task, dataset: Dataset, predictions: Predictions) -> bool:
    """Tell whether the predictions are scored on the whole dataset, and not on a sample."""
    ids = task.sampling.ids
    return not dataset.unlisted and len(ids(predictions.selection)) == len(ids(dataset.items))


def changed_decoding(task: Task, predictions: Predictions) -> dict[str, Any]:
    """Return the decoding settings that differ from the task's standard ones."""
    standard, used = task.decoding.recorded(task.retry), predictions.held_decoding or {}
    return {key: value for key, value in used.items() if value != standard.get(key)}


def settings_text(settings: Mapping[str, Any], separator: str) -> str:
    """Write settings as ``key=value``, for a warning or a signature."""
    return separator.join(f"{key}={'off' if v is None else v}" for key, v in settings.items())


def _treatment(task: Task, predictions: Predictions) -> str:
    if predictions.listeners:
        return "The others are scored, as a sample."
    if predictions.is_partial:
        return "--partial scores the others, as a sample."
    rule = task.scorer.unanswered
    return (
        f"They {rule or 'are left out'}, so the result is incomplete, and gets no rank or verdict. "
        "Pass --partial to score the others as a sample."
    )
