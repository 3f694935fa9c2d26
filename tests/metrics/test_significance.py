"""Paired tests and their intervals, against SciPy's and against every swap worked out in turn."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ratios
from vocaleval.metrics.uncertainty.significance import (
    clusters_needed,
    holm,
    holm_levels,
    paired_test,
)


def clustered(right, sizes=20):
    """Clusters of these sizes, with so many right answers in each."""
    members = [(str(at),) for at in range(len(right))]
    return ClusteredStatistics(ratios(right, sizes), members, "speakers")


def scipy_p_value(first, second, resamples=9999):
    def gap(a, b, axis):
        return (a - b).sum(axis=axis)

    options = {"permutation_type": "samples", "n_resamples": resamples, "random_state": 0}
    return stats.permutation_test((first, second), gap, vectorized=True, **options).pvalue


@pytest.mark.parametrize(("count", "tolerance"), [(9, 1e-12), (14, 1e-12), (40, 0.015)])
def test_the_p_value_is_scipys(count, tolerance):
    random = np.random.default_rng(count)
    sizes = random.integers(5, 40, count)
    first, second = random.binomial(sizes, [[0.7], [0.62]])
    found = paired_test(clustered(first, sizes), clustered(second, sizes))
    assert found.difference == pytest.approx((first - second).sum() / sizes.sum())
    assert found.p_value == pytest.approx(scipy_p_value(first, second, 2**14), abs=tolerance)


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (6, 0), (10, 2), (11, 3), (7, 7)])
def test_a_few_differences_among_many_items_get_the_exact_sign_test(wins, losses):
    same = [1, 0] * 100
    first, second = [1] * wins + [0] * losses + same, [0] * wins + [1] * losses + same
    found = paired_test(clustered(first, 1), clustered(second, 1))
    assert found.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_a_pooled_metric_is_recomputed_on_each_swap():
    random = np.random.default_rng(0)
    gold, *guesses = random.integers(3, size=(3, 8, 6))
    first, second = np.where(random.random((2, 8, 6)) < [[[0.6]], [[0.3]]], gold, guesses)

    def macro_f1(said):
        hits = [((gold == c) & (said == c)).sum() for c in range(3)]
        return np.mean([2 * hits[c] / ((gold == c).sum() + (said == c).sum()) for c in range(3)])

    def statistics(said):
        g, s = np.eye(3)[gold.ravel()], np.eye(3)[said.ravel()]
        return ClusteredStatistics(
            ratios(2 * g * s, g + s), [(str(n // 6),) for n in range(48)], ""
        )

    gaps = np.abs(
        [
            macro_f1(np.where(swap, second, first)) - macro_f1(np.where(swap, first, second))
            for swap in np.array(list(product((False, True), repeat=8)))[..., None]
        ]
    )
    found = paired_test(statistics(first), statistics(second))
    assert found.p_value == pytest.approx((gaps >= gaps[0] - 1e-12).mean())


@pytest.mark.parametrize("clusters", [1, 5, 6, 8, 14, 40])
def test_a_clean_sweep_has_the_smallest_p_value(clusters):
    found = paired_test(clustered([20] * clusters), clustered([0] * clusters))
    exact = stats.binomtest(0, clusters).pvalue
    assert found.smallest_p_value == pytest.approx(exact)
    # Of 9,999 random swaps none is as extreme, and the data counts as one more.
    assert found.p_value == pytest.approx(max(exact, 1e-4))


@pytest.mark.parametrize("level", [0.05, 0.05 / 2, 0.05 / 9, 0.05 / 45])
def test_there_is_an_interval_once_a_sweep_would_be_significant(level):
    needed = next(n for n in range(1, 20) if stats.binomtest(0, n).pvalue <= level)
    few, enough = clustered([10] * (needed - 1)), clustered([10] * needed)
    assert clusters_needed(level) == needed
    assert paired_test(few, few).interval(level) is None
    assert paired_test(enough, enough).interval(level) is not None


@pytest.mark.parametrize("level", [0.05, 0.0125])
def test_the_interval_ends_where_scipy_begins_to_reject(level):
    first, second = np.random.default_rng(3).integers(300, 800, (2, 10))
    low, high = paired_test(clustered(first, 1000), clustered(second, 1000)).interval(level)

    def is_rejected(difference):
        return scipy_p_value(first / 1000 - difference, second / 1000) <= level

    assert is_rejected(low - 1e-6)
    assert not is_rejected(low + 1e-6)
    assert not is_rejected(high - 1e-6)
    assert is_rejected(high + 1e-6)


@pytest.mark.parametrize(("clusters", "largest"), [(6, 30), (9, 8), (25, 20), (120, 1)])
def test_the_interval_leaves_out_zero_exactly_when_the_test_is_significant(clusters, largest):
    random, outcomes = np.random.default_rng(clusters), set()
    for gain in np.linspace(-0.35, 0.35, 30):
        sizes = random.integers(1, largest + 1, clusters)
        first, second = random.binomial(sizes, [[0.5 + gain], [0.5]])
        found = paired_test(clustered(first, sizes), clustered(second, sizes))
        low, high = found.interval()
        assert low <= found.difference <= high
        assert (not low <= 0 <= high) == (found.p_value <= 0.05)
        outcomes.add(found.p_value <= 0.05)
    assert outcomes == {True, False}


def test_runs_that_agree_on_every_item_may_still_differ():
    same = clustered([13] * 10)
    found = paired_test(same, same)
    # Clopper and Pearson's bound on the share of items that differ, when none of 200 did.
    bound = stats.binomtest(0, 200).proportion_ci().high
    assert found.p_value == 1
    assert found.interval() == pytest.approx([-bound, bound], rel=0.01)


def test_many_tests_get_enough_swaps_for_one_to_be_significant():
    found = paired_test(clustered([20] * 40), clustered([0] * 40), tests=600)
    assert found.p_value * 600 <= 0.05


def test_overlapping_triplets_are_less_significant_than_independent_ones():
    random = np.random.default_rng(2)
    takes = random.random((120, 30)).argsort()[:, :3]
    first, second = ((random.normal(mean, 1, 30)[takes] > 0).sum(axis=1) for mean in (0.3, 0))
    members = [tuple(map(str, row)) for row in takes]
    overlapping = (ClusteredStatistics(ratios(right, 3), members, "") for right in (first, second))
    found = paired_test(*overlapping)
    low, high = found.interval()
    assert scipy_p_value(first, second) < 0.05 < found.p_value
    assert low < 0 < high


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


@pytest.mark.parametrize(
    ("p_values", "divisors"),
    [
        ([0.5, 0.4], [2, 2]),
        ([0.5, 0.001], [1, 2]),
        ([0.01, 0.04, 0.03, 0.005], [3, 2, 2, 4]),
        ([0.02, 0.02, 0.02], [3, 3, 3]),
        ([], []),
    ],
)
def test_holms_level_eases_only_after_a_significant_test(p_values, divisors):
    assert holm_levels(p_values) == pytest.approx([0.05 / divisor for divisor in divisors])


def test_a_p_value_is_within_its_level_exactly_when_holm_rejects():
    for p_values in np.random.default_rng(0).integers(1, 40, (300, 5)) / 512:
        within = p_values <= holm_levels(p_values.tolist())
        assert within.tolist() == [p <= 0.05 for p in holm(p_values.tolist())]
