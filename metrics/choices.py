"""Ranking and calibration, from the likelihood that a model gives each allowed answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BINS = 10


def choice_metrics(likelihoods: NDArray[np.float64], gold: NDArray[np.bool_]) -> dict[str, Any]:
    """Return ``auc``, ``ece`` and ``mean_confidence``.

    Likelihoods are normalised over the answers. AUC is each answer's against the rest, averaged
    over the answers that are sometimes right and sometimes wrong; with none it is None. ECE is
    the gap between the best answer's probability and its accuracy, in ten bins of equal width.

    Args:
        likelihoods: Logarithms, with a row for each item and a column for each answer.
        gold: Which answers are right. An item may have several.
    """
    # As log-odds, because probabilities close to 1 round to a tie.
    odds = [
        likelihoods[:, at] - np.logaddexp.reduce(np.delete(likelihoods, at, axis=1), axis=1)
        for at in range(likelihoods.shape[1])
    ]
    areas = [
        _area(scores, right)
        for scores, right in zip(odds, gold.T, strict=True)
        if right.any() and not right.all()
    ]
    confidence = np.exp(likelihoods.max(axis=1) - np.logaddexp.reduce(likelihoods, axis=1))
    correct = gold[np.arange(len(gold)), likelihoods.argmax(axis=1)]
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return {
        "auc": float(np.mean(areas)) if areas else None,
        "ece": float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(gold)),
        "mean_confidence": float(confidence.mean()),
    }


def _area(scores: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """Return the chance that a right item outranks a wrong one. A tie counts a half."""
    wrong = np.sort(scores[~right])
    beaten = sum(np.searchsorted(wrong, scores[right], side).sum() for side in ("left", "right"))
    return float(beaten / (2 * right.sum() * len(wrong)))
