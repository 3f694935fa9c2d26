"""The places along a model at which a probe reads, and how their frames are pooled."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vocaleval.evaluation.core.batching import Batched
from vocaleval.evaluation.core.requests import Request

#: The features, in the order in which audio reaches them.
FEATURES = ("log_mel", "encoder", "projector", "decoder_audio", "decoder_answer")
LOG_MEL, ENCODER, PROJECTOR, DECODER_AUDIO, DECODER_ANSWER = FEATURES


class Site(NamedTuple):
    """A feature, and its layer if it has several. An encoder's layer 0 is the input of layer 1."""

    feature: str
    layer: int | None = None

    @property
    def key(self) -> str:
        """Its name in stored files."""
        return self.feature if self.layer is None else f"{self.feature}-{self.layer}"

    @property
    def order(self) -> tuple[int, int]:
        """Sorts sites from the input to the answer."""
        return FEATURES.index(self.feature), self.layer or 0

    @classmethod
    def of(cls, key: str) -> "Site":
        """Undo ``key``."""
        feature, _, layer = key.partition("-")
        return cls(feature, int(layer) if layer else None)


#: One flat vector for each site.
Features = dict[Site, NDArray[np.float32]]


class LayerReader(Batched, Protocol):
    """Reads all of a loaded model's layers in one forward pass."""

    precision: str

    def read(self, requests: Sequence[Request], segments: int) -> list[Features]:
        """Return each site's real frames, mean-pooled into so many segments and joined."""

    def batching_fault(self, example: Request, segments: int) -> str | None:
        """Say how a few clips in a batch differ from the same clips alone, if they do."""

    def heard_seconds(self, request: Request) -> float:
        """Return how much of the request's audio reaches the model."""


def segment_bounds(frames: int, segments: int) -> list[tuple[int, int]]:
    """Divide frames as VocalGrad's authors do. With too few frames, segments share them.

    Examples:
        >>> segment_bounds(10, 4), segment_bounds(2, 3)
        ([(0, 2), (2, 5), (5, 7), (7, 10)], [(0, 1), (0, 1), (1, 2)])
    """
    edges = np.linspace(0, frames, segments + 1).astype(int).tolist()
    return [(start, max(end, start + 1)) for start, end in pairwise(edges)]
