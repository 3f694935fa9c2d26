"""Scores for ranking three takes of one song, from pairwise verdicts or from quality scores.

Against one expert's order, each of the three pairs is right, wrong or undecided. There is no
half credit. Figures are averaged over a triplet's experts, and then over triplets.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from vocaleval._errors import InputError
from vocaleval.metrics.uncertainty.clustered import Floats, ratios
from vocaleval.metrics.vocalcoach import EVALUATION_MODE

Orders = Sequence[Sequence[str]]

_AGREEMENTS = ("pairwise_accuracy", "kendall_tau", "exact_accuracy")


def gold_orders(orders: object, where: str) -> list[list[str]]:
    """Check the experts' orders: each lists the same three recordings, best first."""
    if isinstance(orders, list) and orders and all(isinstance(order, list) for order in orders):
        named = [[str(name) for name in order] for order in orders]
        if len(set(named[0])) == 3 and all(sorted(o) == sorted(set(named[0])) for o in named):
            return named
    raise InputError(
        f"{where}: {orders!r:.100} is not a list of orders of the same three recordings. "
        "Give each expert's order, best first."
    )


def direct_statistics(winners: Sequence[str | None], pairs: Sequence[Mapping[str, Any]]) -> Floats:
    """Return a row for each triplet that has all three of its pairs.

    Args:
        winners: A, B or None for each pair.
        pairs: Each with ``triplet_id``, ``audio_a_id``, ``audio_b_id`` and ``reference_orders``.
    """
    verdicts: dict[str, dict[frozenset[str], str | None]] = {}
    orders = {}
    for winner, pair in zip(winners, pairs, strict=True):
        sides = {"A": pair["audio_a_id"], "B": pair["audio_b_id"]}
        triplet = verdicts.setdefault(pair["triplet_id"], {})
        triplet[frozenset(sides.values())] = sides[winner] if winner else None
        orders[pair["triplet_id"]] = pair["reference_orders"]
    rows = []
    for name, triplet in verdicts.items():
        if len(triplet) == 3:
            wins = Counter(filter(None, triplet.values()))
            decided, ordered = wins.total(), sorted(wins.values()) == [1, 2]
            rows.append([*_agreement(triplet, orders[name]), decided / 3, not ordered, decided < 3])
    return np.array(rows)


def direct_aggregate(statistics: Floats) -> dict[str, Any]:
    """Return the official keys of the direct comparison."""
    rates = ("parsed_pair_rate", "cycle_or_tie_rate", "missing_pair_rate")
    return _summary(statistics, "direct", rates) | {"pair_n": 3 * len(statistics)}


def score_statistics(scores: Mapping[str, float | None], triplets: Mapping[str, Orders]) -> Floats:
    """Return a row for each triplet whose three recordings are all keys of ``scores``."""
    rows = []
    for orders in triplets.values():
        if not all(name in scores for name in orders[0]):
            continue
        valid = {name: score for name in orders[0] if (score := scores[name]) is not None}
        verdicts = {
            frozenset((a, b)): a if valid[a] > valid[b] else b
            for a, b in combinations(valid, 2)
            if valid[a] != valid[b]
        }
        tied = len(set(valid.values())) < len(valid)
        rows.append([*_agreement(verdicts, orders), tied, len(valid) < 3])
    return np.array(rows)


def score_aggregate(statistics: Floats, unused: int = 0) -> dict[str, Any]:
    """Return the official keys of the score-derived ranking."""
    rates = ("score_tie_rate", "missing_score_rate")
    return _summary(statistics, "score", rates) | {"unused_score_n": unused}


def pair_ratios(statistics: Floats) -> Floats:
    """Return each triplet's right pairs out of three, from either kind of statistics."""
    return ratios(3 * statistics[:, 0], 3)


def expert_agreement(triplets: Iterable[Orders]) -> dict[str, Any]:
    """Score each expert's order against each other one's, on the triplets that have several."""
    rows = [
        np.mean(
            [
                _agreement({frozenset(pair): pair[0] for pair in combinations(one, 2)}, [other])
                for one, other in combinations(orders, 2)
            ],
            axis=0,
        )
        for orders in triplets
        if len(orders) > 1
    ]
    means = zip(_AGREEMENTS, np.mean(rows, axis=0).tolist(), strict=True) if rows else ()
    return {**dict(means), "triplet_n": len(rows)}


def _agreement(verdicts: Mapping[frozenset[str], str | None], orders: Orders) -> list[float]:
    """Return accuracy, Kendall's tau and exact match, averaged over the experts."""
    figures = []
    for order in orders:
        pairs = [(verdicts.get(frozenset(pair)), *pair) for pair in combinations(order, 2)]
        right = sum(winner == better for winner, better, _ in pairs)
        wrong = sum(winner == worse for winner, _, worse in pairs)
        figures.append([right / 3, (right - wrong) / 3, right == 3])
    return list(np.mean(figures, axis=0))


def _summary(statistics: Floats, prefix: str, rates: tuple[str, ...]) -> dict[str, Any]:
    names = [f"{prefix}_{name}" for name in _AGREEMENTS]
    means = dict(zip([*names, *rates], statistics.mean(axis=0).tolist(), strict=True))
    return {"evaluation_mode": EVALUATION_MODE, **means, "triplet_n": len(statistics)}
