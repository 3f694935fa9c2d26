"""Keeping speakers and source recordings apart between training and testing."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vocaleval._errors import InputError
from vocaleval.dataset_scripts.vocalgrad.speech import SPEAKER_COLUMNS
from vocaleval.loaders.dataset import Item

Integers = NDArray[np.int_]
#: Something that items can share: its kind and its value.
Link = tuple[str, str]

_SOURCE_COLUMN = "source_clip_id"
_SPEAKER, _SOURCE, _AUDIO = "speaker", "source recording", "audio"


def links_of(item: Item, cluster_by: str, audio_hash: str | None = None) -> list[Link]:
    """Return all that must not be on both sides of a split with this item."""
    kinds = {cluster_by: cluster_by} if cluster_by != "id" else {}
    kinds |= dict.fromkeys(SPEAKER_COLUMNS, _SPEAKER) | {_SOURCE_COLUMN: _SOURCE}
    cells = ((kind, item.columns.get(column)) for column, kind in kinds.items())
    links = [(kind, str(cell).strip().casefold()) for kind, cell in cells if cell not in (None, "")]
    return [*links, (_AUDIO, audio_hash)] if audio_hash else links


def names_speakers(links: Sequence[Sequence[Link]]) -> bool:
    """Tell whether every item has a speaker, or a cluster that some other item is in too."""
    if all(any(kind == _SPEAKER for kind, _ in own) for own in links):
        return True
    clusters = [link for own in links for link in own if link[0] not in (_SPEAKER, _SOURCE, _AUDIO)]
    return len(set(clusters)) < len(clusters)


def groups_of(links: Sequence[Sequence[Link]]) -> Integers:
    """Number the sets of items that share something, directly or through other items."""
    from scipy.sparse import coo_matrix, csgraph

    first: dict[Link, int] = {}
    edges = [(at, first.setdefault(link, at)) for at, own in enumerate(links) for link in own]
    graph = coo_matrix((np.ones(len(edges)), tuple(np.array(edges).T)), (len(links), len(links)))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def folds_of(groups: Integers, labels: Integers, most: int) -> Integers:
    """Give each item a fold. No group is split, and the labels are spread as evenly as can be."""
    from sklearn.model_selection import StratifiedGroupKFold

    folds = np.zeros(len(groups), int)
    if (count := min(most, len(np.unique(groups)), int(np.bincount(labels).max()))) > 1:
        with warnings.catch_warnings(action="ignore"):  # Of a class that is too rare to spread.
            splits = StratifiedGroupKFold(count).split(labels, labels, groups)
            for fold, (_, members) in enumerate(splits):
                folds[members] = fold
    return folds


def require_disjoint(train: Mapping[str, list[Link]], test: Mapping[str, list[Link]]) -> None:
    """Refuse training data that shares anything with the test data. Both give links by item."""
    known = {link: name for name, links in train.items() for link in links}
    for name, links in test.items():
        for kind, value in (link for link in links if link in known):
            what = "the same audio" if kind == _AUDIO else f"the {kind} {value!r}"
            raise InputError(
                f"The training clip {known[kind, value]!r} and the test clip {name!r} have {what}, "
                "so a probe could score by remembering it. Remove it from one set, or leave out "
                "--train-data to cross-validate."
            )
