"""How often the audit's verdict on tone or words is right, for simulated listeners.

    python perf/tone_or_words.py [--trials 100]

Each item has one of four labels. Its words imply that label in 60% of items, and otherwise a
random one, and no two items have the same words. A listener goes by its source, and guesses on
20% of requests. Without that source it uses the other, as a capable model would. "Muffled" is a
listener to the voice that also guesses on half of the low-passed clips.
"""

import argparse
from collections import Counter

import numpy as np

from vocaleval.evaluation.core.scores import choice_score
from vocaleval.evaluation.experiments.audit.tone_or_words import Answered, Evidence
from vocaleval.metrics.uncertainty.significance import holm

LISTENERS = ("voice", "words", "both", "neither", "muffled")
FINDINGS = ("voice", "words", "both", "neither", "cannot_tell")
CONTROLS = 5  # The tests of the audit's table, which are corrected with these.


def finding(listener: str, size: int, rng: np.random.Generator) -> str:
    """Simulate one audit. The table's tests count as not significant, which is the worst case."""

    def mixed(first: np.ndarray, share: float, second: np.ndarray | None = None) -> np.ndarray:
        other = rng.integers(4, size=size) if second is None else second
        return np.where(rng.random(size) < share, first, other)

    voice = rng.integers(4, size=size)
    words = mixed(voice, 0.6)
    source = {"words": words, "both": mixed(voice, 0.5, words)}.get(listener, voice)
    skill = 0.0 if listener == "neither" else 0.8
    muffled = mixed(voice, skill / 2 if listener == "muffled" else skill)
    columns = zip(voice, mixed(source, skill), mixed(words, skill), muffled, strict=True)
    evidence = Evidence(
        [
            Answered("?", choice_score(str(real), str(label)), str(read), str(low), str(at), 1.0)
            for at, (label, real, read, low) in enumerate(columns)
        ]
    )
    tests = evidence.p_values()
    corrected = dict(zip(tests, holm([*tests.values(), *[1.0] * CONTROLS]), strict=False))
    return str(evidence.found(corrected, uses_audio=False)["goes_by"])


def main() -> None:
    """Print the share of each finding."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    print("listener", "items", *FINDINGS, sep="\t")
    for listener in LISTENERS:
        for size in (36, 216):
            counts = Counter(finding(listener, size, rng) for _ in range(trials))
            print(listener, size, *(f"{counts[n] / trials:.1%}" for n in FINDINGS), sep="\t")


if __name__ == "__main__":
    main()
