"""The visitor's threshold test, taken by simulated listeners."""

import random
import re

import numpy as np
import pytest

from vocaleval.space.hearing import HearingTest, Voices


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
