"""Each rank's part of a workload: about the same duration of audio, and a journal of its own."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from statistics import fmean

from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.loaders import inventory


def balanced_shards(seconds: Sequence[float], count: int) -> list[list[int]]:
    """Split positions into shards. The longest remaining item goes to the lightest shard."""
    shards: list[list[int]] = [[] for _ in range(count)]
    loads = [(0.0, 0, number) for number in range(count)]
    for position in sorted(range(len(seconds)), key=lambda at: -seconds[at]):
        load, taken, number = loads[0]
        shards[number].append(position)
        heapq.heapreplace(loads, (load + seconds[position], taken + 1, number))
    return list(map(sorted, shards))


def shards_by_duration(work: Workload, positions: Sequence[int], count: int) -> list[list[int]]:
    """Split some of a workload's questions. A length that needs a download is estimated."""
    if count == 1 or not work.items:
        return [list(positions[start::count]) for start in range(count)]
    known = [inventory.seconds_at_hand(work.source, work.items[at]) for at in positions]
    typical = fmean([seconds for seconds in known if seconds is not None] or [1])
    shards = balanced_shards([typical if s is None else s for s in known], count)
    return [[positions[at] for at in shard] for shard in shards]


@contextmanager
def own_journal(ranks: Ranks, journal: Journal) -> Iterator[Journal]:
    """Yield the journal for this rank's rows. Afterwards, rank 0's ``journal`` has all of them."""
    if ranks.size == 1:
        yield journal
        return
    path = ranks.on_first(lambda: journal.create_parts(ranks.size))[ranks.rank]
    if path:
        ranks.require_visible(path)
    with closing(Journal(path)) as own:
        yield own
    unstored = ranks.gather([] if path else list(own.rows.values()))
    if journal.path:
        journal.reload()
    else:
        journal.extend([row for rows in unstored for row in rows])
