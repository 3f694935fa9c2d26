"""Intervals, against SciPy's and against sums worked out the long way."""

import numpy as np
import pytest
from scipy import stats

from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ratios
from vocaleval.metrics.uncertainty.intervals import binomial_interval, interval


def clustered(right, size=20):
    """Clusters of one size, with so many right answers in each."""
    rows = [(at < count, str(owner)) for owner, count in enumerate(right) for at in range(size)]
    return ClusteredStatistics(
        ratios([r for r, _ in rows], 1), [(owner,) for _, owner in rows], "speakers"
    )


def test_under_five_clusters_there_is_none():
    assert interval(clustered([3, 9, 12, 20])) is None


@pytest.mark.parametrize("count", [5, 29])
def test_under_thirty_it_is_students(count):
    right = np.random.default_rng(count).integers(6, 15, count)
    expected = stats.ttest_1samp(right / 20, 0).confidence_interval()
    assert interval(clustered(right)).ends == pytest.approx(list(expected))


def test_from_thirty_it_is_a_seeded_bootstrap_of_clusters():
    right = np.random.default_rng(0).integers(2, 19, 50)
    found = interval(clustered(right))
    assert (found.method, found) == ("cluster bootstrap", interval(clustered(right)))
    expected = stats.ttest_1samp(right / 20, 0).confidence_interval()
    assert found.ends == pytest.approx(list(expected), abs=0.006)
    by_row = binomial_interval(clustered(right))
    assert by_row.ends == pytest.approx(
        np.array(stats.binom.interval(0.95, 1000, right.mean() / 20)) / 1000, abs=0.002
    )
    assert found.high - found.low > 2 * (by_row.high - by_row.low)


def test_a_pooled_metric_is_recomputed_on_each_resample():
    random = np.random.default_rng(1)
    gold, said = random.integers(3, size=(2, 400))
    said = np.where(random.random(400) < 0.4, gold, said)

    def macro_f1(gold, said):
        hits = [
            ((gold == c) & (said == c)).sum() / ((gold == c).sum() + (said == c).sum())
            for c in range(3)
        ]
        return 2 * np.mean(hits)

    g, s = np.eye(3)[gold], np.eye(3)[said]
    sample = ClusteredStatistics(ratios(2 * g * s, g + s), [(str(at),) for at in range(400)], "")
    options = {"paired": True, "method": "BCa", "n_resamples": 3000, "random_state": 0}
    expected = stats.bootstrap((gold, said), macro_f1, **options).confidence_interval
    assert sample.value == pytest.approx(macro_f1(gold, said))
    assert interval(sample).ends == pytest.approx(list(expected), abs=0.005)


@pytest.mark.parametrize("right", [0, 10, 20])
@pytest.mark.parametrize("count", [5, 50])
def test_clusters_that_all_agree_get_wilsons(right, count):
    sample = clustered([right] * count)
    expected = stats.binomtest(right * count, 20 * count).proportion_ci(method="wilson")
    assert interval(sample).ends == pytest.approx(list(expected))
    assert binomial_interval(sample).high > binomial_interval(sample).low


def test_overlapping_triplets_widen_the_interval():
    random = np.random.default_rng(2)
    takes = random.random((120, 60)).argsort()[:, :3]
    right = (random.normal(size=60)[takes] > 0).sum(axis=1)
    sample = ClusteredStatistics(
        ratios(right, 3), [tuple(map(str, row)) for row in takes], "recordings"
    )
    errors = right / 3 - right.mean() / 3
    linked = np.array([[bool({*a} & {*b}) for a in takes] for b in takes])
    variance = errors @ linked @ errors / 120**2 / (1 - linked.mean())
    half = stats.t.ppf(0.975, len({*takes.flat}) - 1) * variance**0.5
    assert interval(sample).ends == pytest.approx([sample.value - half, sample.value + half])
    assert variance > 3 * errors.var() / 120
