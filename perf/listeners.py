"""Simulate listening studies, to check the mean listener's interval and its test against a model.

Speakers and listeners each shift the chance of a right answer, by a uniform draw. The model is as
good as the mean listener, and finds the same speakers hard.

    python perf/listeners.py --runs 1000
"""

import argparse
from dataclasses import replace

import numpy as np

from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ItemStatistics, ratios
from vocaleval.metrics.uncertainty.intervals import interval
from vocaleval.metrics.uncertainty.listeners import Cell, ListenerStatistics
from vocaleval.metrics.uncertainty.significance import LEVEL, difference_test

# Items, speakers, lists in each of three deals, the accuracy, and the most that each shifts it.
DESIGNS = [
    (48, 8, 1, 0.75, 0.1, 0.1),
    (200, 20, 4, 0.75, 0.1, 0.0),
    (200, 20, 4, 0.75, 0.1, 0.15),
    (450, 50, 9, 0.75, 0.1, 0.15),
    (450, 50, 2, 0.94, 0.02, 0.04),
]


def study(
    rng: np.random.Generator, items: int, speakers: int, lists: int, *chances: float
) -> tuple[ListenerStatistics, ClusteredStatistics]:
    """Return the statistics of the people and of the model."""
    accuracy, by_speaker, by_listener = chances
    owners = np.arange(items) % speakers
    ease = accuracy + rng.uniform(-by_speaker, by_speaker, speakers)[owners]
    cells = []
    for own in (own for _ in range(3) for own in np.array_split(rng.permutation(items), lists)):
        right = rng.random(len(own)) < ease[own] + rng.uniform(-by_listener, by_listener)
        cells.append(Cell(None, str(len(cells)), own.tolist(), ItemStatistics(ratios(right, 1))))
    members = [(str(owner),) for owner in owners]
    model = ClusteredStatistics(ratios(rng.random(items) < ease, 1), members, "speakers")
    return ListenerStatistics(model.source, members, "speakers", cells), model


def main() -> None:
    """Print a row for each design."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    print(
        "items speakers listeners accuracy shift | coverage, ignoring listeners | false positives"
    )
    for design in DESIGNS:
        items, speakers, lists, accuracy, _, shift = design
        found = []
        for _ in range(runs):
            people, model = study(rng, *design)
            # With one name for everyone, the variance between listeners is not counted.
            alone = replace(people, answers=[c._replace(listener="") for c in people.answers])
            ends = [interval(statistics).ends for statistics in (people, alone)]
            covers = [low <= accuracy <= high for low, high in ends]
            found.append([*covers, difference_test(people, model).p_value <= LEVEL])
        shares = " ".join(f"{share:.1%}" for share in np.mean(found, axis=0))
        print(items, speakers, 3 * lists, accuracy, shift, "|", shares)


if __name__ == "__main__":
    main()
