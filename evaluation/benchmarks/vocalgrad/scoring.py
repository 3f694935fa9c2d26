"""VocalGrad's three scorers: for directions, for detecting a change, and for bias."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from vocaleval.evaluation.benchmarks.vocalgrad import presentation
from vocaleval.evaluation.benchmarks.vocalgrad.variants import PARSERS, Variant
from vocaleval.evaluation.core.scores import ItemScore, Predictions, Scores, choice_score
from vocaleval.evaluation.core.task import Scorer
from vocaleval.loaders.dataset import Item
from vocaleval.metrics import vocalgrad as metric
from vocaleval.metrics import vocalgrad_change
from vocaleval.metrics.groups import positions_by
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ratios

_BIAS, _DIAGONAL = "increase_ratio_parsed", "diagonal_mean"
_MEANINGS = {
    "accuracy": "The share of all clips that are answered with the right direction.",
    "macro_f1": "The mean F1 over each category's gold classes, averaged over categories.",
    _BIAS: "The share of parsed replies that say increase, although nothing changes.",
    _DIAGONAL: "The mean accuracy where the question names the attribute that changes.",
    "unparsed": "The share of clips whose reply names no single answer.",
    "category": "The attribute that changes in a clip.",
    "tier": "The size of the change.",
    "curve": "The shape of the change: linear is steady, quad_first_flat is slow and then fast, "
    "quad_last_flat is fast and then slow, and jump is one step.",
}
_OFF_DIAGONAL = (
    "Gold is the clip's own direction, whatever is asked. Where the question names another "
    "attribute than the one that changes, right and wrong say nothing of the model's skill."
)


def scorer_of(design: Variant) -> Scorer:
    """Return the scorer that a variant needs."""
    scorer = Scorer(
        partial(_score, design),
        ("accuracy",),
        chance=0.5,
        parser=design.parser,
        parser_version=metric.PARSER_VERSION,
        tables=presentation.accuracy_tables,
        plots=presentation.plots,
        meanings=_MEANINGS,
    )
    if design.detector:
        note = "Macro-F1 is over each category's gold classes, and then averaged over categories."
        tables = partial(presentation.category_tables, note=note)
        return replace(scorer, primary=("macro_f1",), chance=None, tables=tables)
    if not design.has_gold:
        note = (
            "Nothing changes in these clips, so no answer is right. An unbiased model is near 50%."
        )
        tables = partial(presentation.category_tables, note=note)
        return replace(scorer, primary=(_BIAS,), chance=None, is_ranked=False, tables=tables)
    if "prompt_attribute" in design.stratify_by:
        # Off the diagonal, the clip's label is earned by ignoring the question.
        return replace(scorer, primary=(_DIAGONAL,), mistake=_OFF_DIAGONAL)
    return scorer


def _score(design: Variant, predictions: Predictions) -> Scores:
    items = predictions.items
    categories = positions_by((item.columns for item in items), "category")
    if design.detector:
        scores = _score_changes(design.detector, predictions, categories)
    elif design.has_gold:
        scores = _score_directions(design, predictions)
    else:
        scores = _score_bias(predictions, categories)
    grids = presentation.accuracy_grids(design, items, scores) if design.has_gold else []
    warnings = _unparsed_warning(design, predictions, scores)
    scores = replace(scores, groups={"category": categories}, plots=grids, warnings=warnings)
    if design.is_main:
        return scores
    return replace(
        scores,
        details=scores.details | {"variant": design.name},
        deviations=[f"This is the {design.name} variant, and not the main protocol."],
        signature={"variant": design.name},
    )


def _unparsed_warning(design: Variant, predictions: Predictions, scores: Scores) -> list[str]:
    items = predictions.items
    replies = (predictions.reply(i) for i in items if scores.items[i.id].prediction is None)
    if not (unparsed := [reply for reply in replies if reply is not None]):
        return []
    outcome = "count as wrong" if design.has_gold else "are left out"
    return [
        f"{len(unparsed)} of {len(items)} replies name no single answer, so they are unparsed and "
        f"{outcome}. The first: {unparsed[0][:120]!r}"
    ]


def _score_directions(design: Variant, predictions: Predictions) -> Scores:
    """Count every item. One that failed, or has no row, is wrong."""
    items, parser = predictions.items, PARSERS[predictions.parser or design.parser]
    rows, columns = [predictions.row(item) for item in items], [item.columns for item in items]
    labels = [item.columns["label"] for item in items]
    statistics = metric.item_statistics(
        [row.response for row in rows], labels, [row.failed for row in rows], parser
    )
    metrics = metric.aggregate(statistics)
    breakdowns = metric.breakdowns(statistics, columns, (*metric.BREAKDOWNS, *design.stratify_by))
    categories = breakdowns.get("by_category") or {"all": metrics}
    correct = metric.correct(statistics)
    details = {
        "category_mean_accuracy": fmean(part["accuracy"] for part in categories.values()),
        "exact_match_accuracy": fmean(
            not row.failed and (row.response or "").strip().lower() == label
            for row, label in zip(rows, labels, strict=True)
        ),
        **_minimal_pairs(items, correct.tolist()),
        "majority_baseline": {"accuracy": max(map(labels.count, {*labels})) / len(items)},
    }
    extra: dict[str, Any] = {}
    clustered = {"accuracy": predictions.clusters().statistics(ratios(correct, 1))}
    if "prompt_attribute" in design.stratify_by:
        extra["cross_attribute"], means = metric.cross_attribute(statistics, columns)
        metrics |= means
        clustered |= _on_diagonal(correct.tolist(), predictions)
    return Scores(
        metrics,
        _item_scores(items, metric.answers(statistics)),
        statistics=clustered,
        breakdowns=breakdowns | extra,
        details=details,
    )


def _score_changes(
    detector: vocalgrad_change.FirstWord,
    predictions: Predictions,
    categories: Mapping[str, Sequence[int]],
) -> Scores:
    """Count a failed, absent or unparsed reply as a false negative."""
    items = predictions.items
    answers = [detector(predictions.reply(item)) for item in items]
    labels = [item.columns["label"] for item in items]
    names = [item.columns.get("category") or "unknown" for item in items]
    constant = [max(detector.labels, key=labels.count)] * len(items)
    majority = vocalgrad_change.scores(constant, labels, names)
    by_category = {
        name: vocalgrad_change.scores(
            [answers[at] for at in positions],
            [labels[at] for at in positions],
            [name] * len(positions),
        )
        for name, positions in categories.items()
    }
    f1_ratios = vocalgrad_change.f1_ratios(answers, labels, names)
    return Scores(
        vocalgrad_change.scores(answers, labels, names),
        _item_scores(items, answers),
        statistics={"macro_f1": predictions.clusters().statistics(f1_ratios)},
        breakdowns={"by_category": by_category},
        details={"majority_baseline": {"macro_f1": majority["macro_f1"]}},
    )


def _score_bias(predictions: Predictions, categories: Mapping[str, Sequence[int]]) -> Scores:
    """Take the share of parsed replies that say increase, about speech that was not changed."""
    items = predictions.items
    answers = [metric.MAIN(predictions.reply(item)) for item in items]

    def figures(said: list[str | None]) -> dict[str, Any]:
        parsed = len(said) - said.count(None)
        share = said.count(metric.INCREASE) / parsed if parsed else 0.0
        counts = {"n_rows": len(said), "n_parsed": parsed, "n_unparsed": len(said) - parsed}
        return {_BIAS: share, **counts}

    rising = ratios([a == metric.INCREASE for a in answers], [a is not None for a in answers])
    by_category = {name: figures([answers[at] for at in part]) for name, part in categories.items()}
    return Scores(
        figures(answers),
        {item.id: ItemScore(a, None, None) for item, a in zip(items, answers, strict=True)},
        statistics={_BIAS: predictions.clusters().statistics(rising)},
        breakdowns={"by_category": by_category},
    )


def _item_scores(items: Sequence[Item], answers: Sequence[str | None]) -> dict[str, ItemScore]:
    return {i.id: choice_score(a, i.columns["label"]) for i, a in zip(items, answers, strict=True)}


def _on_diagonal(
    correct: Sequence[int], predictions: Predictions
) -> dict[str, ClusteredStatistics]:
    """Return the statistics of ``diagonal_mean``, in which each attribute is a class."""
    columns = [item.columns for item in predictions.items]
    names = [
        c["actual_attribute"] if c["actual_attribute"] == c["prompt_attribute"] else ""
        for c in columns
    ]
    if not (positions := [at for at, name in enumerate(names) if name]):
        return {}
    is_of = np.array(names)[:, None] == np.array(sorted(set(names) - {""}))
    rows = ratios(is_of * np.array(correct)[:, None], is_of)
    return {_DIAGONAL: predictions.clusters().statistics(rows).part(positions)}


def _minimal_pairs(items: Sequence[Item], correct: Sequence[int]) -> dict[str, Any]:
    """Score the pairs of clips that differ only in direction. A constant answer gets none right."""
    pairs: dict[str, list[int]] = {}
    for item, is_correct in zip(items, correct, strict=True):
        if item.id.endswith(("__up", "__down")):
            pairs.setdefault(item.id.rpartition("__")[0], []).append(is_correct)
    both = [all(pair) for pair in pairs.values() if len(pair) == 2]
    return {"twins_both_right": fmean(both) if both else None, "n_twins": len(both)}
