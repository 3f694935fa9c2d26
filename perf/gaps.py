"""Simulate the gap between two groups: how often is a fair model called unfair?

Each speaker has a skill of their own, and gives about 12 clips of four labels that differ in how
hard they are. The first group has more of the easy labels, so its raw score is higher. For the
power, the second group's chance of a right answer is 20 points lower on every label, and the
coverage is of that gap.

Usage: python perf/gaps.py [TRIALS]
"""

import sys

import numpy as np
from numpy.random import Generator

from vocaleval.metrics.uncertainty.gaps import Gap, gap

CHANCES = np.array([0.85, 0.75, 0.55, 0.45])
MIXES = np.array([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]])
LOSS = 0.2
#: The speakers in each group, and whether each speaker is in both.
DESIGNS = [(3, 3, False), (6, 6, False), (20, 20, False), (3, 37, False), (8, 8, True)]


def draw(random: Generator, first: int, second: int, is_crossed: bool, loss: float) -> Gap | None:
    """Return the gap of one made-up sample."""
    owners = np.repeat(np.arange(first + second), random.integers(4, 21, first + second))
    inside = owners < first
    mixes = MIXES[(~inside).astype(int)].cumsum(axis=1)
    labels = (random.random((len(owners), 1)) > mixes[:, :-1]).sum(axis=1)
    skills = random.choice([-0.15, 0.15], first + second)
    right = random.random(len(owners)) < CHANCES[labels] + skills[owners] - loss * ~inside
    return gap(right.astype(float), inside, labels, owners % first if is_crossed else owners)


def main() -> None:
    """Print a row for each design."""
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print("| Speakers | False positives | Power | Coverage |\n|---|---|---|---|")
    for first, second, is_crossed in DESIGNS:
        random = np.random.default_rng(0)
        fair, unfair = (
            [found for _ in range(trials) if (found := draw(random, first, second, is_crossed, by))]
            for by in (0, LOSS)
        )
        rates = [np.mean([found.p_value() <= 0.05 for found in gaps]) for gaps in (fair, unfair)]
        ends = np.array([found.interval(0.05) for found in unfair])
        rates.append(np.mean((ends[:, 0] <= LOSS) & (ends[:, 1] >= LOSS)))
        name = f"{first}, each in both" if is_crossed else f"{first} and {second}"
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |")


if __name__ == "__main__":
    main()
