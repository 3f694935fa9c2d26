"""People's scores: each listener is scored as a model would be, and the scores are averaged."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, mode
from typing import Any, NamedTuple

from vocaleval._errors import InputError
from vocaleval.evaluation.core.scores import ItemScore, Predictions, Scores, Summary
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Item
from vocaleval.metrics.agreement import krippendorff_alpha
from vocaleval.metrics.uncertainty.listeners import Cell, ListenerStatistics, cell_weights

_OF_THE_ITEMS = ("majority_baseline", "chance")


class _Part(NamedTuple):
    """One listener's scores, in one category if the task has categories."""

    category: str | None
    listener: str
    scores: Scores


def mean_listener(task: Task, predictions: Predictions) -> Scores:
    """Return the mean listener's metrics. Counts, and tables by class, are of all the answers."""
    whole, parts = task.scorer.score(predictions), list(_parts(task, predictions))
    if not parts:
        raise InputError("No listener answered a whole triplet. Give one listener all its rows.")
    answers: dict[str, dict[str, ItemScore]] = {item.id: {} for item in predictions.items}
    for part in parts:
        for name, score in part.scores.items.items():
            answers[name][part.listener] = score
    # A triplet's rows name each other, so they cannot be repeated for each listener.
    pooled = whole if task.sampling.groups else task.scorer.score(_pooled(predictions, parts))
    weights = cell_weights([p.category for p in parts], [p.scores.items for p in parts])
    found = {name: _statistics(task, whole, pooled, name, parts) for name in whole.statistics}

    metrics = _averaged(pooled.metrics, [part.scores.metrics for part in parts], weights)
    metrics |= _values(found)
    breakdowns = dict(pooled.breakdowns)
    for key, groups in pooled.breakdowns.items():
        positions = whole.groups.get(key.removeprefix("by_"), {})
        breakdowns[key] = {
            name: _averaged(
                figures, [p.scores.breakdowns.get(key, {}).get(name, {}) for p in parts], weights
            )
            | _values({m: s.part(positions[name]) for m, s in found.items() if name in positions})
            for name, figures in groups.items()
        }

    listeners = {part.listener for part in parts}
    is_rating = bool(task.prompt.form and task.prompt.form(predictions.items[0]).scale)
    read = float if is_rating else str
    cases = [[read(s.prediction) for s in own.values() if s.prediction] for own in answers.values()]
    metrics["n_listeners"] = len(listeners)
    metrics["krippendorff_alpha"] = krippendorff_alpha(cases, interval=is_rating)
    counts = list(map(len, answers.values()))
    about = {"answers": sum(counts), "fewest_per_item": min(counts), "most_per_item": max(counts)}
    about_items = {key: whole.details[key] for key in _OF_THE_ITEMS if key in whole.details}
    level = "interval" if is_rating else "nominal"
    return Scores(
        metrics,
        {name: _commonest([*own.values()]) or whole.items[name] for name, own in answers.items()},
        statistics={name: own for name, own in found.items() if own.cells},
        groups=whole.groups,
        breakdowns=breakdowns,
        details=pooled.details | about_items | {"listeners": about | {"alpha_level": level}},
        warnings=() if pooled is whole else pooled.warnings,
        deviations=whole.deviations,
        signature=whole.signature | {"listeners": str(len(listeners))},
        plots=pooled.plots,
        answers=answers,
    )


def listeners_note(summary: Summary) -> str:
    """Say who answered, and how far they agree. A model's result has no such note."""
    if not (about := summary.details.get("listeners")):
        return ""
    count, alpha = summary.metrics["n_listeners"], summary.metrics["krippendorff_alpha"]
    each = " to ".join(dict.fromkeys(str(about[f"{end}_per_item"]) for end in ("fewest", "most")))
    agreement = "undefined" if alpha is None else f"{alpha:.3f}, where 1 is perfect and 0 is chance"
    return (
        f"Scores are the mean of {count:,} listener{'s' if count > 1 else ''}. Counts are of all "
        f"{about['answers']:,} answers, {each} for each item.\n"
        f"Agreement, as Krippendorff's alpha ({about['alpha_level']}): {agreement}."
    )


def each_listener(task: Task, predictions: Predictions) -> Iterator[tuple[str, Predictions]]:
    """Yield each listener's predictions on those of the items that they answered, if any."""
    places = {item.id: at for at, item in enumerate(predictions.items)}
    for listener, own in predictions.listeners.items():
        answered = sorted(places[n] for n, r in own.rows.items() if n in places and not r.failed)
        if items := task.sampling.complete([predictions.items[at] for at in answered]):
            yield listener, replace(own, items=items)


def _parts(task: Task, predictions: Predictions) -> Iterator[_Part]:
    for listener, own in each_listener(task, predictions):
        by_category: dict[str | None, list[Item]] = {}
        for item in own.items:
            category = item.columns.get("category") if task.info.has_categories else None
            by_category.setdefault(category, []).append(item)
        for category, items in by_category.items():
            yield _Part(category, listener, task.scorer.score(replace(own, items=items)))


def _pooled(predictions: Predictions, parts: Sequence[_Part]) -> Predictions:
    """Make an item of each answer, in the order of the parts."""
    items, rows, parsed = [], {}, dict[str, Any]()
    known = {item.id: item for item in predictions.items}
    for part in parts:
        own = predictions.listeners[part.listener]
        for name in part.scores.items:
            key = f"{name} of {part.listener}"
            items.append(replace(known[name], id=key))
            rows[key] = replace(own.rows[name], id=key)
            if own.parsed is not None:
                parsed[key] = own.parsed.get(name)
    return Predictions(items, rows, parsed or None)


def _statistics(
    task: Task, whole: Scores, pooled: Scores, metric: str, parts: Sequence[_Part]
) -> ListenerStatistics:
    """Find each listener's rows among all: by their items, or if they are triplets, by those."""
    every, cells, start = whole.statistics[metric], [], 0
    keys: Iterable[object] = every.members if every.overlaps else whole.items
    if len(places := {key: at for at, key in enumerate(keys)}) != len(every.rows):
        raise InputError(f"{task.folder_name} has no mean listener. Score each listener apart.")
    for category, listener, scores in parts:
        if every.overlaps:
            keys, own = scores.statistics[metric].members, scores.statistics[metric].items
        else:  # The pooled rows have the same classes for every listener.
            keys, end = scores.items, start + len(scores.items)
            own, start = pooled.statistics[metric].items.take(range(start, end)), end
        cells.append(Cell(category, listener, [places[key] for key in keys], own))
    return ListenerStatistics(every.source, every.members, every.unit, cells)


def _values(statistics: Mapping[str, ListenerStatistics]) -> dict[str, float | None]:
    return {name: None if math.isnan(own.value) else own.value for name, own in statistics.items()}


def _averaged(
    pooled: Mapping[str, Any], parts: Sequence[Mapping[str, Any]], weights: Sequence[float]
) -> dict[str, Any]:
    """Replace each figure that is no count or table by its mean over the parts that have it."""
    figures = dict(pooled)
    for key in (key for key, value in pooled.items() if isinstance(value, float)):
        pairs = zip(parts, weights, strict=True)
        if own := [(part[key], weight) for part, weight in pairs if part.get(key) is not None]:
            figures[key] = round(fmean(*zip(*own, strict=True)), 14)
    return figures


def _commonest(scores: Sequence[ItemScore]) -> ItemScore | None:
    answer = mode(score.prediction for score in scores) if scores else None
    return next((score for score in scores if score.prediction == answer), None)
