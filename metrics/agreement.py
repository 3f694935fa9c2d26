"""How far two raters agree on the same cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def agreement(pairs: Sequence[tuple[str, str]], labels: Sequence[str]) -> dict[str, Any]:
    """Return exact agreement, Cohen's unweighted kappa and the confusion matrix.

    The matrix has a row for each label of the first rater's. Kappa is None where it is
    undefined: with no cases, or when both raters give one and the same label throughout.
    """
    counts = np.zeros((len(labels), len(labels)), dtype=np.int64)
    for first, second in pairs:
        counts[labels.index(first), labels.index(second)] += 1
    n, agreed = len(pairs), int(counts.trace())
    by_chance = int(counts.sum(axis=0) @ counts.sum(axis=1))
    return {
        "n": n,
        "agreement": agreed / n if n else None,
        "kappa": (n * agreed - by_chance) / (n * n - by_chance) if by_chance < n * n else None,
        "confusion_matrix": {"labels": list(labels), "counts": counts.tolist()},
    }
