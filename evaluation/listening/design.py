"""Who hears what: the lists of items, one listener's trials, and the rule for catch trials."""

import math
import random
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.loaders.dataset import Item

LEVEL, PRACTICE, TEST, CATCH = "level", "practice", "test", "catch"
BEEP_COUNTS = (1, 2, 3, 4, 5)
#: A listener who fails more of the catch trials than this is left out of the score.
CATCH_TRIALS, MOST_CATCH_FAILURES = 4, 1
_PRACTICE_TRIALS = 3


class Trial(NamedTuple):
    """One page of a test. The level check has both an item and beeps to count."""

    kind: str
    item: str | None = None
    beeps: int | None = None


def item_lists(
    sampling: Sampling, items: Sequence[Item], per_item: int, most: int, rng: random.Random
) -> list[list[str]]:
    """Deal all the items ``per_item`` times into lists of about equal length, one to a listener.

    Each deal is a new one, so that listeners overlap in many ways. The halves of a minimal pair
    are dealt one after the other, and so go to different lists. A triplet stays whole.
    """
    units: dict[str, list[Item]] = {}
    for item in items:
        for name in sampling.ids([item]):
            units.setdefault(name, []).append(item)
    pairs: dict[Hashable, list[list[Item]]] = {}
    for name, unit in units.items():
        pairs.setdefault(name if sampling.groups else sampling.pair_of(unit[0]), []).append(unit)
    room = max(1, most // (sampling.groups.size if sampling.groups else 1))
    count = max(math.ceil(len(units) / room), *map(len, pairs.values()))

    lists = []
    for _ in range(per_item):
        order = [rng.sample(pair, len(pair)) for pair in rng.sample([*pairs.values()], len(pairs))]
        order.sort(
            key=lambda pair: [str(pair[0][0].columns.get(c)) for c in sampling.stratify_by[:1]]
        )
        dealt = [unit for pair in order for unit in pair]
        for hand in (dealt[at::count] for at in range(count)):
            lists.append(list(dict.fromkeys(item.id for unit in hand for item in unit)))
    return lists


def trials_for(
    sampling: Sampling, own: Sequence[Item], others: Sequence[Item], rng: random.Random
) -> list[Trial]:
    """Put a listener's items in an order of their own, after a level check and some practice.

    A category's items come together. Practice is on items from other pairs where there are any,
    and otherwise on the listener's own. It has no feedback, since a model gets none either.
    """
    heard = set(map(sampling.pair_of, own))
    spare = {sampling.pair_of(item): item for item in rng.sample(others, len(others))}
    practice = [item for pair, item in spare.items() if pair not in heard]
    practice = [*practice, *rng.sample(own, len(own))][:_PRACTICE_TRIALS]

    shuffled = rng.sample(own, len(own))
    blocks = [str(item.columns.get("category")) for item in shuffled]
    if "category" in sampling.stratify_by:
        shuffled.sort(key=lambda item: blocks.index(str(item.columns.get("category"))))
    tests = [Trial(TEST, item.id) for item in shuffled]
    for quarter in reversed(range(CATCH_TRIALS)):
        start, end = (len(own) * at // CATCH_TRIALS for at in (quarter, quarter + 1))
        tests.insert(rng.randint(start, end), Trial(CATCH, beeps=rng.choice(BEEP_COUNTS)))
    return [
        Trial(LEVEL, practice[0].id, rng.choice(BEEP_COUNTS)),
        *(Trial(PRACTICE, item.id) for item in practice),
        *tests,
    ]
