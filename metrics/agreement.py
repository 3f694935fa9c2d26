"""How far two raters agree on the same cases."""

from collections import Counter
from collections.abc import Sequence
from typing import Any


def agreement(pairs: Sequence[tuple[str, str]], labels: Sequence[str]) -> dict[str, Any]:
    """Return exact agreement, Cohen's unweighted kappa and the confusion matrix.

    The matrix has a row for each label of the first rater's. Kappa is None where it is
    undefined: with no cases, or when both raters give one and the same label throughout.
    """
    from sklearn.metrics import cohen_kappa_score

    first, second = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    counts = Counter(pairs)
    matrix = [[counts[row, column] for column in labels] for row in labels]
    return {
        "n": len(pairs),
        "agreement": sum(counts[label, label] for label in labels) / len(pairs) if pairs else None,
        "kappa": float(cohen_kappa_score(first, second)) if len({*first, *second}) > 1 else None,
        "confusion_matrix": {"labels": list(labels), "counts": matrix},
    }
