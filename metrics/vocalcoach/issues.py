"""Scores for naming a singer's issues: the three worst of a recording, or a segment's one.

Macro-F1 is the plain mean over all seven classes, pooled over items first. A class that never
occurs counts as 0. A failed or unparsed reply stays in every denominator.
"""

import math
from collections.abc import Sequence
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocaleval.metrics.ratios import precision_recall_f1
from vocaleval.metrics.uncertainty.clustered import Floats, ratios
from vocaleval.metrics.vocalcoach import EVALUATION_MODE
from vocaleval.metrics.vocalcoach.labels import LABELS, PARENTS

_TOP3_MEANS = ("f1_at_3", "top1", "ndcg_at_3", "parent_f1", "valid_top3_rate")
_IDEAL_GAIN = 3 + 2 / math.log2(3) + 1 / 2


def top3_statistics(
    predictions: Sequence[Sequence[str]], references: Sequence[Sequence[Sequence[str]]]
) -> Floats:
    """Return a row per recording, in which each of its k experts weighs 1/k."""
    rows = []
    for predicted, experts in zip(predictions, references, strict=True):
        means = np.mean([_against(predicted, expert) for expert in experts], axis=0)
        votes = np.sum([_marks(expert) for expert in experts], axis=0)
        counts = (*_confusion(_marks(predicted), votes / len(experts)), votes > 0, votes)
        rows.append(np.concatenate([means, *counts]))
    return np.array(rows)


def top3_aggregate(statistics: Floats) -> dict[str, Any]:
    """Return the official Top-3 keys."""
    n, sums = len(statistics), statistics.sum(axis=0)
    means, counts = np.split(sums, [len(_TOP3_MEANS)])
    classes = [
        {
            **_class_scores(label, tp, fp, fn),
            "reference_mass": tp + fn,
            "reference_recordings": round(recordings),
            "reference_annotations": round(votes),
            "gt_prevalence": (tp + fn) / n,
            "prediction_frequency": round(tp + fp) / n,
        }
        for label, (tp, fp, fn, recordings, votes) in zip(LABELS, _by_class(counts), strict=True)
    ]
    return _summary(classes, n=n, audio_n=n, **dict(zip(_TOP3_MEANS, means / n, strict=True)))


def top3_agreement(references: Sequence[Sequence[Sequence[str]]]) -> dict[str, Any]:
    """Score each expert against each other one, on the recordings that have several.

    Figures are averaged over a recording's ordered pairs of experts, then over recordings.
    """
    rows = [
        np.mean([_against(one, other) for one, other in permutations(experts, 2)], axis=0)
        for experts in references
        if len(experts) > 1
    ]
    means = zip(_TOP3_MEANS[:-1], np.mean(rows, axis=0).tolist(), strict=False) if rows else ()
    return {**dict(means), "n": len(rows)}


def segment_statistics(
    predictions: Sequence[str | None], references: Sequence[Sequence[str]]
) -> Floats:
    """Return a row per segment. Each accepted label is a positive, so one may be missed."""
    rows = []
    for predicted, accepted in zip(predictions, references, strict=True):
        flags = [predicted in accepted, predicted is not None, len(accepted) == 1]
        rows.append(np.concatenate([flags, *_confusion(_marks([predicted]), _marks(accepted))]))
    return np.array(rows)


def segment_aggregate(statistics: Floats) -> dict[str, Any]:
    """Return the official segment keys."""
    n = len(statistics)
    (matches, valid, singletons), counts = np.split(statistics.sum(axis=0).astype(int), [3])
    classes = [
        {
            **_class_scores(label, tp, fp, fn),
            "reference_events": tp + fn,
            "predicted_events": tp + fp,
            "reference_prevalence": (tp + fn) / n,
        }
        for label, (tp, fp, fn) in zip(LABELS, _by_class(counts), strict=True)
    ]
    rates = {"match": matches / n, "valid_prediction_rate": valid / n}
    return _summary(classes, n=n, segment_n=n, singleton_n=singletons, **rates)


def top3_ratios(statistics: Floats) -> Floats:
    """Return what each recording adds to each class's F1."""
    return _f1_ratios(statistics[:, len(_TOP3_MEANS) :])


def segment_ratios(statistics: Floats) -> Floats:
    """Return what each segment adds to each class's F1."""
    return _f1_ratios(statistics[:, 3:])


def _f1_ratios(counts: Floats) -> Floats:
    tp, fp, fn = np.split(counts[:, : 3 * len(LABELS)], 3, axis=1)
    return ratios(2 * tp, 2 * tp + fp + fn)


def _against(predicted: Sequence[str], expert: Sequence[str]) -> list[float]:
    gain = {label: 3 - rank for rank, label in enumerate(expert)}
    discounted = sum(gain.get(label, 0) / math.log2(at) for at, label in enumerate(predicted, 2))
    ours, theirs = ({PARENTS[label] for label in labels} for labels in (predicted, expert))
    return [
        len(gain.keys() & predicted) / 3,
        list(predicted[:1]) == list(expert[:1]),
        discounted / _IDEAL_GAIN,
        2 * len(ours & theirs) / (len(ours) + len(theirs)),
        len(predicted) == 3,
    ]


def _marks(labels: Sequence[str | None]) -> Floats:
    return np.array([label in labels for label in LABELS], dtype=np.float64)


def _confusion(said: Floats, gold: Floats) -> tuple[Floats, ...]:
    return said * gold, said * (1 - gold), (1 - said) * gold


def _by_class(counts: NDArray[Any]) -> Any:
    return counts.reshape(-1, len(LABELS)).T.tolist()


def _class_scores(label: str, tp: float, fp: float, fn: float) -> dict[str, Any]:
    return {"category": label, **precision_recall_f1(tp, fp, fn), "tp": tp, "fp": fp, "fn": fn}


def _summary(classes: list[dict[str, Any]], **figures: Any) -> dict[str, Any]:
    return {
        "evaluation_mode": EVALUATION_MODE,
        "macro_f1": fmean(scores["f1"] for scores in classes),
        **{name: np.asarray(value).item() for name, value in figures.items()},
        "class_metrics": classes,
    }
