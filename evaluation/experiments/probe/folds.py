"""Keeping speakers and source recordings apart between training and testing."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.loaders.speakers import AUDIO, Link

Integers = NDArray[np.int_]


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
            what = "the same audio" if kind == AUDIO else f"the {kind} {value!r}"
            raise InputError(
                f"The training clip {known[kind, value]!r} and the test clip {name!r} have {what}, "
                "so a probe could score by remembering it. Remove it from one set, or leave out "
                f"{option('train_data')} to cross-validate."
            )
