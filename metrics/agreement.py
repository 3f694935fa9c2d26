"""How far raters agree on the same cases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import variance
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


def krippendorff_alpha(cases: Iterable[Sequence[Any]], *, interval: bool = False) -> float | None:
    """Return Krippendorff's alpha: one minus the observed over the expected disagreement.

    It is 1 for perfect agreement, and 0 for what chance gives. It is None if no case has two
    answers, or if all the answers are the same.

    Args:
        cases: Each case's answers, from any number of raters. A case with only one is left out.
        interval: The answers are numbers, and two disagree by the square of their difference.
            Otherwise they are labels, which are either equal or not.

    Examples:
        >>> round(krippendorff_alpha([["a", "a"], ["b", "b"], ["a", "b"], ["b"]]), 3)
        0.444
    """

    def disagreement(answers: Sequence[Any]) -> float:
        """Sum over the ordered pairs of answers, and divide by one less than their number."""
        size = len(answers)
        if interval:
            return float(2 * size * variance(answers))
        return (size**2 - sum(count**2 for count in Counter(answers).values())) / (size - 1)

    paired = [case for case in cases if len(case) > 1]
    everything = [answer for case in paired for answer in case]
    if len(set(everything)) < 2:
        return None
    return 1 - sum(map(disagreement, paired)) / disagreement(everything)
