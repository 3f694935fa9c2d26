"""Finding out how much of a clip a processor passes on, by trying it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from vocaleval.loaders.audio import Clip


class Window:
    """Finds, to a tenth of a second, where a change to the audio stops changing the inputs."""

    def __init__(
        self, encode: Callable[[Clip], Mapping[str, Any]], sample_rate: int, known: float | None
    ) -> None:
        self._encode, self._rate, self._seconds = encode, sample_rate, known
        self._known_whole = 0.0

    def heard(self, seconds: float) -> float:
        """Return how much of a clip of this length gets through."""
        if self._seconds is None and seconds > self._known_whole:
            self._measure(math.ceil(seconds * 10) + 10)  # With a second to spare.
        return seconds if self._seconds is None else min(seconds, self._seconds)

    def _measure(self, tenths: int) -> None:
        if self._hears(tenths - 1, tenths):
            self._known_whole = tenths / 10
            return
        heard, unheard = 0, tenths - 1
        while unheard - heard > 1:
            middle = (heard + unheard) // 2
            heard, unheard = (middle, unheard) if self._hears(middle, tenths) else (heard, middle)
        self._seconds = unheard / 10

    def _hears(self, start: int, length: int) -> bool:
        tenth = self._rate // 10
        noise = np.random.default_rng(0).normal(0, 0.1, length * tenth).astype(np.float32)
        muted = np.where(np.arange(len(noise)) < start * tenth, noise, 0)
        one, other = (self._encode(Clip(samples, self._rate)) for samples in (noise, muted))
        return any(torch.is_tensor(v) and not torch.equal(v, other[k]) for k, v in one.items())
