"""Direction alignment, as VocalGrad's authors define it: do two attributes rise the same way?"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocaleval.evaluation.core.layers import DECODER_ANSWER, Site
from vocaleval.evaluation.experiments.probe.clips import ClipSet
from vocaleval.loaders.dataset import Item
from vocaleval.metrics.groups import codes_of

#: Minimal pairs: the clips that go up, and in the same order, their twins that go down.
Twins = tuple[list[Item], list[Item]]


def alignment_of(clips: ClipSet, categories: Mapping[str, Sequence[Item]]) -> list[dict[str, Any]]:
    """Return the cosine between each two categories' directions, at each layer's answer position.

    A category is left out unless half of its clips have their twin. A sample keeps only a few
    pairs by chance, and their noise would pull the cosines to 0. A zero direction is left out too.
    """
    twins = {name: _twins(items) for name, items in categories.items()}
    twins = {name: own for name, own in twins.items() if 4 * len(own[0]) >= len(categories[name])}
    rows = []
    for site in clips.store.sites:
        if site.feature != DECODER_ANSWER or len(twins) < 2:
            continue
        directions = {name: _direction(clips, site, pairs) for name, pairs in twins.items()}
        units = {name: d / norm for name, d in directions.items() if (norm := np.linalg.norm(d))}
        rows += [
            {"layer": site.layer, "first": first, "second": second}
            | {"cosine": float(np.clip(units[first] @ units[second], -1, 1))}
            | {"pairs": min(len(twins[name][0]) for name in (first, second))}
            for first, second in combinations(units, 2)
        ]
    return rows


def _twins(items: Sequence[Item]) -> Twins:
    downs = {i.id.removesuffix("__down") + "__up": i for i in items if i.id.endswith("__down")}
    ups = [item for item in items if item.id in downs]
    return ups, [downs[item.id] for item in ups]


def _direction(clips: ClipSet, site: Site, twins: Twins) -> NDArray[np.float64]:
    """Average up minus down within each source recording, and then across the recordings."""
    ups, downs = twins
    differences = clips.matrix(site, ups).astype(np.float64) - clips.matrix(site, downs)
    # An id ends in its curve, tier and direction. The rest names the source.
    sources = codes_of(item.id.rsplit("__", 3)[0] for item in ups)
    means = [differences[sources == source].mean(axis=0) for source in np.unique(sources)]
    return np.asarray(np.mean(means, axis=0))
