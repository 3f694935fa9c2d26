"""Krippendorff's alpha, and the mean listener's interval and test."""

import numpy as np
import pytest
from scipy import stats

from vocaleval.metrics.agreement import krippendorff_alpha
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ItemStatistics, ratios
from vocaleval.metrics.uncertainty.intervals import interval
from vocaleval.metrics.uncertainty.listeners import Cell, ListenerStatistics
from vocaleval.metrics.uncertainty.significance import difference_test

# The four observers of Krippendorff's "Computing Krippendorff's Alpha-Reliability" (2011).
OBSERVERS = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
CASES = [[int(v) for v in case if v != "."] for case in zip(*OBSERVERS, strict=True)]


@pytest.mark.parametrize(("is_interval", "published"), [(False, 0.743), (True, 0.849)])
def test_alpha_is_the_published_one(is_interval, published):
    assert krippendorff_alpha(CASES, interval=is_interval) == pytest.approx(published, abs=5e-4)


@pytest.mark.parametrize("cases", [[], [["a"], ["b"]], [["a", "a"], ["a", "a"]]])
def test_alpha_is_undefined_without_pairs_or_variety(cases):
    assert krippendorff_alpha(cases) is None


def panel(table, speakers):
    """`table` has a row for each listener, and a column for each item."""
    everything = range(table.shape[1])
    cells = [
        Cell(None, str(at), everything, ItemStatistics(ratios(row, 1)))
        for at, row in enumerate(table)
    ]
    members = [(str(speaker),) for speaker in speakers]
    return ListenerStatistics(ratios(table[0], 1), members, "speakers", cells)


def t_interval(values):
    return stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))


def test_where_only_listeners_differ_the_interval_is_students_over_them():
    levels = np.array([0.4, 0.5, 0.55, 0.6, 0.7, 0.45])
    found = interval(panel(np.repeat(levels[:, None], 12, axis=1), range(12)))
    assert found.ends == pytest.approx(t_interval(levels))


def test_where_only_speakers_differ_the_interval_is_students_over_them():
    levels = np.array([0.4, 0.5, 0.55, 0.6, 0.7, 0.45])
    found = interval(panel(np.repeat(levels[None], 12, axis=0), range(6)))
    assert found.ends == pytest.approx(t_interval(levels))


def test_a_gap_that_one_good_listener_makes_is_not_significant():
    speakers, model = np.arange(200) // 10, np.arange(200) % 2
    people = panel(np.array([np.ones(200), model, model]), speakers)
    test = difference_test(
        people, ClusteredStatistics(ratios(model, 1), people.members, "speakers")
    )
    assert test.difference == pytest.approx(1 / 6)
    assert test.p_value == pytest.approx(stats.ttest_1samp([0.5, 0, 0], 0).pvalue)


def test_intervals_cover_the_mean_listener_and_tests_keep_their_level():
    rng, covered, alarms = np.random.default_rng(0), 0, 0
    speakers = np.arange(60) // 6
    for _ in range(150):
        ease = 0.7 + rng.uniform(-0.12, 0.12, 10)[speakers]
        table = rng.random((6, 60)) < ease + rng.uniform(-0.15, 0.15, (6, 1))
        people = panel(table, speakers)
        model = ClusteredStatistics(ratios(rng.random(60) < ease, 1), people.members, "speakers")
        low, high = interval(people).ends
        covered += low <= 0.7 <= high
        alarms += difference_test(people, model).p_value <= 0.05
    assert covered >= 139
    assert alarms <= 11
