"""The one place where a score's signature is built."""

from vocaleval.evaluation.analysis import official
from vocaleval.evaluation.analysis.outcomes import Outcomes
from vocaleval.evaluation.analysis.request_notes import request_notes
from vocaleval.evaluation.core.scores import Predictions, Scores
from vocaleval.evaluation.core.signature import Signature, heard_fields, items_field, replies_field
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Dataset


def sign(task: Task, dataset: Dataset, predictions: Predictions, scores: Scores) -> Signature:
    """Return everything but the model that can change these scores."""
    outcomes, selection = Outcomes(predictions), predictions.selection
    heard = heard_fields(outcomes.rows)
    items = task.sampling.subset_name(selection)
    items = items or items_field(task.sampling.ids(selection), len(selection))
    parser = predictions.parser or task.scorer.parser
    if predictions.parsed is not None:
        parser = "predictions"
    unit = next((statistics.unit for statistics in scores.statistics.values()), None)
    fields = {
        "data": _data_version(task, dataset),
        "items": "all" if official.covers_all(task, dataset, predictions) else items,
        "replies": replies_field(len(outcomes.replies), outcomes.total, predictions.is_partial),
        "clips": heard["clips"],
        **asking_fields(task, predictions),
        "parser": f"{parser}-{task.scorer.parser_version}",
        **heard,
        "resumed": "unchecked" if predictions.is_unchecked else None,
        **scores.signature,
        "unit": unit and unit.removeprefix("values of "),
        "interval": "clip" if task.scorer.binomial_interval else None,
    }
    return Signature.of(task.name, fields)


def asking_fields(task: Task, predictions: Predictions) -> dict[str, object]:
    """Return the fields that say how the model was asked."""
    if predictions.listeners:
        return {"prompt": predictions.prompt}
    changed = official.changed_decoding(task, predictions)
    seed = changed.pop("seed", None)
    if predictions.decoding is None:
        decoding = "unknown"
    elif task.scores_choices:
        decoding = "choices"
    elif changed:
        decoding = official.settings_text(changed, ",")
    elif task.info.has_official_decoding:
        decoding = "official"
    else:
        decoding = f"greedy-{task.decoding.max_new_tokens}"
    return {
        "prompt": predictions.prompt,
        "decoding": decoding,
        "seed": seed,
        "request": predictions.request,
        **request_notes(predictions).signature,
    }


def _data_version(task: Task, dataset: Dataset) -> str:
    """Return the official release's tag or short commit, or else a hash of the labels."""
    if task.dataset.official is None or dataset.difference:
        return f"custom-{dataset.fingerprint[:7]}"
    revision = str(task.dataset.official.revision)
    return revision[:7] if len(revision) == 40 else revision
