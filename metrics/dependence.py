"""Whether one list of answers follows another, and how far two transcripts differ."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from vocaleval.metrics.groups import codes_of

_DRAWS = 1999
# Chinese, Japanese and Thai put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TAG = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|<[^<>]*>")
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")


def following_p_value(
    answers: Sequence[Hashable], others: Sequence[Hashable], strata: Sequence[Hashable]
) -> float:
    """Test whether two lists agree more often than their strata explain.

    This is a seeded, one-sided permutation test, which shuffles ``others`` within each stratum.

    Examples:
        >>> following_p_value("abab" * 9, "abab" * 9, [0] * 36)
        0.0005
        >>> following_p_value("abab" * 9, "abab" * 9, "xyxy" * 9)
        1.0
    """
    groups = codes_of(strata)
    order = np.argsort(groups, kind="stable")
    (first, second), groups = codes_of([*answers, *others]).reshape(2, -1)[:, order], groups[order]
    rng, observed = np.random.default_rng(0), (first == second).sum()
    shuffles = (second[np.argsort(groups + rng.random(len(groups)))] for _ in range(_DRAWS))
    return (1 + sum(int((first == other).sum() >= observed) for other in shuffles)) / (1 + _DRAWS)


def words_of(text: str) -> tuple[str, ...]:
    """Return a transcript's words, without case, punctuation or tags in brackets.

    Examples:
        >>> words_of("It's eleven, Jo! [inaudible]")
        ('its', 'eleven', 'jo')
    """
    words = _WORD.findall(_TAG.sub(" ", text).casefold())
    return tuple(filter(None, (re.sub(r"\W", "", word) for word in words)))


def word_error_rate(reference: str, hypothesis: str) -> float:
    """Return the word edits for each word of the reference, up to 1. An empty reference gives 1.

    Examples:
        >>> word_error_rate("Dogs are by the door.", "dogs by a door")
        0.4
    """
    expected, found = words_of(reference), np.array(words_of(hypothesis), dtype=str)
    costs = steps = np.arange(len(found) + 1)
    for word in expected:
        edited = np.minimum(costs[1:] + 1, costs[:-1] + (found != word))
        costs = np.minimum.accumulate(np.r_[costs[0] + 1, edited] - steps) + steps
    return min(1.0, float(costs[-1]) / len(expected)) if expected else 1.0
