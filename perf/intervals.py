"""Simulate each headline metric at its benchmark's size: do 95% intervals hold the truth?

A design draws the statistics of a made-up model, and the truth is its score on 400 such draws
pooled. Cluster effects give each speaker or recording a skill of its own. Two equal models share
each cluster's difficulty, but have their own strong and weak clusters, which is what misleads
a test that ignores clusters. The regression gate should pass two such models, and a board should
tell none of ten apart.

Usage: python perf/intervals.py [TRIALS [PART OF A METRIC'S NAME]]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np
from numpy.random import Generator

from vocaleval.evaluation.analysis.gate import gate_failures
from vocaleval.evaluation.analysis.intervals import uncertainty_of
from vocaleval.evaluation.analysis.paired import BETTER, WORSE, Comparison, Pairing, tested
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders.vocalgrad import official_index
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, Floats, ratios, score_of
from vocaleval.metrics.uncertainty.intervals import interval

# Each takes a generator for the data, one for the model, and the size of the cluster effects.
Design = Callable[[Generator, Generator, float], ClusteredStatistics]

POOLED = 400
OVERALL = Comparison("task", "metric", "baseline", "candidate")
CLASSES = np.array([0.15, 0.06, 0.06, 0.22, 0.30, 0.12, 0.09])


def chances(rate: float, count: int, data: Generator, model: Generator, effect: float) -> Floats:
    """Return each cluster's chance of a right answer."""
    shift = effect * (data.normal(size=count) + model.normal(size=count)) / 2**0.5
    return 1 / (1 + (1 - rate) / rate * np.exp(-shift))


def alone(rows: Floats) -> ClusteredStatistics:
    """Make each row a cluster."""
    return ClusteredStatistics(rows, [(str(at),) for at in range(len(rows))], "")


def shares(rate: float, count: int, size: float) -> Design:
    """Clusters of a fixed size, or of varying sizes around a mean that is not whole."""

    def draw(data: Generator, model: Generator, effect: float) -> ClusteredStatistics:
        sizes = 1 + data.poisson(size - 1, count) if size % 1 else np.full(count, int(size))
        return alone(
            ratios(model.binomial(sizes, chances(rate, count, data, model, effect)), sizes)
        )

    return draw


def labels(random: Generator, count: int, most: int) -> Floats:
    """Mark so many different classes in each row, the commoner ones more often."""
    keys = np.log(CLASSES) + random.gumbel(size=(count, len(CLASSES)))
    return (keys.argsort().argsort() >= len(CLASSES) - most).astype(float)


def f1(said: Floats, gold: Floats) -> Floats:
    """Return each class's statistics."""
    return ratios(2 * said * gold, said + gold)


def top3(data: Generator, model: Generator, effect: float) -> ClusteredStatistics:
    """515 recordings with two experts each. The model copies one of them, or guesses."""
    first, second = labels(data, 515, 3), labels(data, 515, 3)
    knows = model.random(515) < chances(0.2, 515, data, model, effect)
    return alone(f1(np.where(knows[:, None], first, labels(model, 515, 3)), (first + second) / 2))


def segment(data: Generator, model: Generator, effect: float) -> ClusteredStatistics:
    """262 segments, spread at random over 150 recordings."""
    owners, gold = data.integers(150, size=262), labels(data, 262, 1)
    knows = model.random(262) < chances(0.2, 150, data, model, effect)[owners]
    said = np.where(knows[:, None], gold, labels(model, 262, 1))
    return ClusteredStatistics(f1(said, gold), [(str(owner),) for owner in owners], "")


def ranking(
    by_score: bool, data: Generator, model: Generator, effect: float
) -> ClusteredStatistics:
    """189 triplets of 207 recordings. The model misjudges each recording in the same way."""
    takes = data.random((189, 207)).argsort()[:, :3]
    quality = data.normal(size=207)
    truth = quality[takes] if effect else data.normal(size=takes.shape)
    heard = truth + 1.5 * (
        model.normal(size=207)[takes] if effect else model.normal(size=takes.shape)
    )
    heard = np.round(heard / 2) if by_score else heard
    gaps = [
        (truth[:, a] - truth[:, b]) * (heard[:, a] - heard[:, b])
        for a, b in ((0, 1), (0, 2), (1, 2))
    ]
    return ClusteredStatistics(
        ratios((np.array(gaps) > 0).sum(0), 3), [tuple(map(str, t)) for t in takes], ""
    )


DESIGNS: dict[str, Design] = {
    "VocalGrad `accuracy`": shares(0.6, 50, 432),
    "VocalAffectBench `accuracy`": shares(0.4, 280, 1),
    "Top-3 `macro_f1`": top3,
    "Segment `macro_f1`": segment,
    "`direct_pairwise_accuracy`": partial(ranking, False),
    "`score_pairwise_accuracy`": partial(ranking, True),
    "`dx_strict`": shares(0.04, 515, 11.97),
    "`dx_hit`": shares(0.45, 515, 11.97),
    "`rx_valid`": shares(0.85, 515, 5),
    "`e2e`": shares(0.45, 515, 5),
}


def simulate(design: Design, effect: float, trials: int) -> tuple[float, ...]:
    """Return how often the interval holds the truth, and equal models differ or pass the gate."""

    def draw(trial: int, model: int) -> ClusteredStatistics:
        return design(
            np.random.default_rng([trial, 0]), np.random.default_rng([trial, model]), effect
        )

    truth = score_of(sum(draw(trials + n, 1).rows.sum(axis=0) for n in range(POOLED)))
    covered = different = passed = 0
    for trial in range(trials):
        sample, other = draw(trial, 1), draw(trial, 2)
        found = interval(sample)
        covered += bool(found and found.low <= truth <= found.high)
        comparisons = tested([Pairing([(OVERALL, (sample, other))])]).comparisons
        different += comparisons[0].verdict in (BETTER, WORSE)
        passed += not gate_failures(comparisons, None)
    return covered / trials, different / trials, passed / trials


def gate_with_categories(trials: int, collapse: float) -> float:
    """Return how often VocalGrad's gate passes, when one of nine categories drops by so much."""
    passed, speakers = 0, [(str(at),) for at in range(50)]
    for trial in range(trials):
        sides = []
        for model in (1, 2):
            data, own = np.random.default_rng([trial, 0]), np.random.default_rng([trial, model])
            rates = [0.6 - collapse * (model == 2 and not at) for at in range(9)]
            sides.append(
                [ratios(own.binomial(48, chances(r, 50, data, own, 0.7)), 48) for r in rates]
            )
        parts = [(OVERALL, [sum(side) for side in sides])]
        parts += [(replace(OVERALL, by="category"), both) for both in zip(*sides, strict=True)]
        pairs = [
            (about, (ClusteredStatistics(a, speakers, ""), ClusteredStatistics(b, speakers, "")))
            for about, (a, b) in parts
        ]
        passed += not gate_failures(tested([Pairing(pairs)]).comparisons, None)
    return passed / trials


def boards_with_a_difference(trials: int) -> float:
    """Return how often a board of ten equal models on VocalGrad calls any one better."""
    design, found = DESIGNS["VocalGrad `accuracy`"], 0
    for trial in range(trials):
        random = np.random.default_rng
        models = [design(random([trial, 0]), random([trial, n]), 0.7) for n in range(1, 11)]
        pairs = [(OVERALL, both) for both in combinations(models, 2)]
        found += any(c.verdict in (BETTER, WORSE) for c in tested([Pairing(pairs)]).comparisons)
    return found / trials


def time_added() -> tuple[float, float]:
    """Return the seconds that scoring 21,600 rows takes, and then their ten intervals."""
    task, items = get_task("vocalgrad"), official_index().items
    words = np.random.default_rng(0).choice(["increase", "decrease"], len(items)).tolist()
    rows = {item.id: Response(item.id, word) for item, word in zip(items, words, strict=True)}
    predictions, started = Predictions(items, rows), time.perf_counter()
    scores, scored = task.scorer.score(predictions), time.perf_counter()
    uncertainty_of(scores)
    return scored - started, time.perf_counter() - scored


def main() -> None:
    """Print a Markdown row for each metric."""
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("Scoring takes {:.2f} s, and its intervals {:.2f} s.\n".format(*time_added()))
    columns = ("Coverage", "False positives", "Gate passes")
    print(f"| Metric | {' | '.join(f'{name} | With cluster effects' for name in columns)} |")
    print("|---" * 7 + "|")
    for name, design in DESIGNS.items():
        if "".join(sys.argv[2:]) not in name:
            continue
        found = [simulate(design, effect, trials) for effect in (0, 0.7)]
        cells = (f"{found[effect][kind]:.1%}" for kind, effect in product((0, 1, 2), (0, 1)))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if sys.argv[2:]:
        return
    print(f"\nVocalGrad's gate with its categories passes {gate_with_categories(trials, 0):.1%},")
    print(f"and {gate_with_categories(trials, 0.2):.1%} if one category drops by 20 points.")
    print(
        f"A board of ten equal models shows a difference in {boards_with_a_difference(trials):.1%}."
    )


if __name__ == "__main__":
    main()
