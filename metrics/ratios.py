"""Ratios as all three benchmarks define them: nothing out of nothing is 0."""


def share(part: float, whole: float) -> float:
    """Return ``part / whole``, or 0.0 if the whole is 0."""
    return part / whole if whole else 0.0


def precision_recall_f1(tp: float, fp: float, fn: float) -> dict[str, float]:
    """Return one class's scores from its true positives, false positives and false negatives."""
    return {
        "precision": share(tp, tp + fp),
        "recall": share(tp, tp + fn),
        "f1": share(2 * tp, 2 * tp + fp + fn),
    }
