"""The visitor's threshold test, taken by simulated listeners."""

import random
import re

import numpy as np
import pytest

from vocaleval.space.hearing import HearingTest, Voices
from vocaleval.space.own_threshold import in_words


@pytest.fixture(scope="module")
def voices():
    return Voices()


def take(voices, seed, chance_of_right):
    test, dice = HearingTest(voices, "volume", seed), random.Random(seed)
    while test.trial:
        level, direction = re.search(r"level(\d+)__(up|down)", test.trial).groups()
        decibels = 0.5 * 120 ** (int(level) / 60)  # 61 strengths, from 0.5 dB to 60 dB.
        is_right = dice.random() < chance_of_right(decibels)
        test.answer("increase" if (direction == "up") == is_right else "decrease")
    assert test.answered == 36
    return test.result()


def test_a_known_threshold_is_found_roughly(voices):
    def listener(decibels):
        """Right 75% of the time at 2 dB."""
        return 0.5 + 0.5 / (1 + (2 / decibels) ** 3)

    found = [take(voices, seed, listener)["threshold"] for seed in range(12)]
    measured = [value for value in found if value]
    assert len(measured) >= 10
    assert np.median(measured) == pytest.approx(2, rel=0.3)


def test_guessing_gives_no_threshold(voices):
    found = [take(voices, seed, lambda _: 0.5)["threshold"] for seed in range(6)]
    assert found.count(None) >= 5


@pytest.mark.parametrize(
    ("chance_of_right", "expected"),
    [
        (lambda _: 1, "You got 36 of 36 right. You heard changes even near the smallest"),
        (lambda _: 0.5, "Guessing often scores the same. So these answers show no threshold"),
        (lambda _: 0, "You got 0 of 36 right. That is fewer than guessing gets"),
        (lambda decibels: 1 if decibels > 3 else 0.5, "Your threshold: "),
    ],
)
def test_each_outcome_has_its_own_words(voices, chance_of_right, expected):
    assert expected in in_words(take(voices, 0, chance_of_right))
