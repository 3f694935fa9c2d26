"""One category's probes: each site's predictions on clips that its probe was not trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vocaleval._util import files
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.layers import Site
from vocaleval.evaluation.experiments.probe import folds, recipes
from vocaleval.evaluation.experiments.probe.clips import ClipSet
from vocaleval.evaluation.experiments.probe.folds import Integers
from vocaleval.evaluation.storage import layout
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.speakers import Clusters, Link, clusters_of

_FOLDS = 5
_SHUFFLES = 2
_VERSION = 1  # Raise it when a recipe changes, so that stored fits are not reused.


@dataclass(frozen=True)
class Part:
    """One category's items in one set of clips."""

    clips: ClipSet
    items: Sequence[Item]
    choices: Sequence[str]

    @cached_property
    def labels(self) -> Integers:
        """Each item's label, as its place among the choices."""
        return np.array([self.choices.index(item.columns["label"]) for item in self.items])

    @cached_property
    def clusters(self) -> Clusters:
        """What must not be on both sides of a split."""
        hashes = (self.clips.entry(item).audio_hash for item in self.items)
        column = self.clips.plan.task.sampling.cluster_by
        return clusters_of(self.items, column, hashes, held_out=True)

    @property
    def links(self) -> dict[str, list[Link]]:
        """What each item may share with others, by its id."""
        return {item.id: own for item, own in zip(self.items, self.clusters.links, strict=True)}

    @cached_property
    def groups(self) -> Integers:
        """Each item's independent group, which is usually its speaker."""
        return np.array(self.clusters.numbers)

    @cached_property
    def folds(self) -> Integers:
        """Each item's fold."""
        return folds.folds_of(self.groups, self.labels, _FOLDS)

    @cached_property
    def least_trained(self) -> int:
        """The fewest clips that a fold is predicted from."""
        return len(self.items) - int(np.bincount(self.folds).max())

    @cached_property
    def content(self) -> str:
        """A hash of everything about the items that a fit depends on."""
        numbers = (self.labels, self.groups, self.folds)
        return digest([self.clips.signature(self.items), [array.tolist() for array in numbers]])


@dataclass(frozen=True)
class Fitter:
    """Fits probes, and keeps their predictions in ``folder``, so that a rerun fits none twice.

    Without ``train``, each fold of ``test`` is predicted from the other folds. The folder is that
    of one way of making features.
    """

    test: Part
    train: Part | None
    recipe: str
    seed: int
    folder: Path

    def hits(self, site: Site) -> NDArray[np.bool_]:
        """Return which test items are right: for the probe, and then for each shuffled control."""
        parts = [part and part.content for part in (self.test, self.train)]
        name = digest([_VERSION, self.recipe, self.seed, site.key, parts])[:24]
        if not (path := self.folder / f"{name}.json").is_file():
            predictions = {"predictions": self._predictions(site).tolist()}
            files.write_json(path, layout.versioned(layout.FEATURES, predictions))
        return np.asarray(np.array(files.read_json(path)["predictions"]) == self.test.labels)

    def _predictions(self, site: Site) -> Integers:
        predictions = np.zeros((1 + _SHUFFLES, len(self.test.items)), int)
        random = np.random.default_rng(self.seed)
        for train, test, labels, groups, tested in self._splits(site):
            if len(np.unique(labels)) == 1:
                predictions[:, tested] = labels[0]
                continue
            recipes.standardise(train, test)
            labellings = [labels, *(_shuffled(labels, random) for _ in range(_SHUFFLES))]
            predictions[:, tested] = recipes.RECIPES[self.recipe](train, test, groups, labellings)
        return predictions

    def _splits(
        self, site: Site
    ) -> Iterator[tuple[recipes.Matrix, recipes.Matrix, Integers, Integers, NDArray[np.bool_]]]:
        """Yield training and test features, the training labels and groups, and who is tested."""
        test, train = self.test, self.train
        rows = test.clips.matrix(site, test.items)
        if train:
            everyone = np.ones(len(rows), bool)
            yield train.clips.matrix(site, train.items), rows, train.labels, train.groups, everyone
            return
        for held in (test.folds == fold for fold in np.unique(test.folds)):
            yield rows[~held], rows[held], test.labels[~held], test.groups[~held], held


def _shuffled(labels: Integers, random: np.random.Generator) -> Integers:
    """Deal the labels out evenly within each true class, so that none agrees with it by luck."""
    places = np.empty(len(labels))
    for members in (labels == label for label in np.unique(labels)):
        count = int(members.sum())
        places[members] = (random.permutation(count) + random.random(count)) / count
    return np.asarray(np.sort(labels)[places.argsort().argsort()])
