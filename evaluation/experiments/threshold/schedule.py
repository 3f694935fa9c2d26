"""Which clips to play: in rounds, in pairs of both directions, with speakers taking turns."""

from collections.abc import Iterator, Sequence

import numpy as np

from vocaleval.evaluation.experiments.threshold.curve import Trial, next_levels

#: The pairs of a round. It does not depend on the budget, so a larger budget extends a run.
ROUND_PAIRS = 12


def rounds(trials: int, size: int = ROUND_PAIRS) -> Iterator[range]:
    """Yield the numbers of each round's pairs. An odd budget leaves one trial unused."""
    pairs = trials // 2
    return (range(at, min(at + size, pairs)) for at in range(0, pairs, size))


def levels_for(pairs: range, so_far: Sequence[Trial], seed: Sequence[int]) -> list[int]:
    """Choose a round's levels, in an order that ties no level to a speaker."""
    levels = next_levels(so_far, len(pairs))
    return list(map(int, np.random.default_rng([*seed, 0, pairs.start]).permutation(levels)))


def turn_of(pair: int, recordings: Sequence[int], seed: Sequence[int]) -> tuple[int, int]:
    """Return a pair's speaker and recording, given how many recordings each speaker has."""
    lap, place = divmod(pair, len(recordings))
    speaker = int(np.random.default_rng([*seed, 1, lap]).permutation(len(recordings))[place])
    return speaker, lap % recordings[speaker]
