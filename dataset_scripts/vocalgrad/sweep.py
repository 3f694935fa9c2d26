"""How a control value moves over the speech span: the four curves and the three modes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vocaleval.loaders.audio import Samples

Values = NDArray[np.float64]
Effect = Callable[[Samples, float], Samples]

RATE = 48_000
_STEP = round(0.05 * RATE)
_CONTEXT = round(0.05 * RATE)
_CROSSFADE = round(0.005 * RATE)

_CURVES: dict[str, Callable[[Values], Values]] = {
    "linear": lambda t: t,
    "quad_first_flat": lambda t: t * t,
    "quad_last_flat": lambda t: 1 - (1 - t) * (1 - t),
    "jump": lambda t: (t >= 0.5).astype(np.float64),
}


@dataclass(frozen=True)
class Sweep:
    """One curve and direction, over samples ``onset`` to ``offset`` of a clip of ``length``.

    Each method takes the control's values at the start and the end of the *up* direction.
    Down swaps the two; it does not reverse time.
    """

    curve: str
    direction: str
    onset: int
    offset: int
    length: int

    def stepped(self, first: float, last: float) -> Values:
        """Return a value per sample that changes every 50 ms."""
        steps = np.repeat(self._steps(first, last), _STEP)
        return self._hold(steps[: self.offset - self.onset], first, last)

    def continuous(self, first: float, last: float) -> Values:
        """Return a value per sample that changes with every sample."""
        t = np.linspace(0, 1, self.offset - self.onset)
        return self._hold(self._along(t, first, last), first, last)

    def chunked(
        self,
        frames: Samples,
        effect: Effect,
        first: float,
        last: float,
        *,
        span_only: bool = False,
        stretches: bool = False,
    ) -> Samples:
        """Apply an effect step by step, to each channel alone.

        Args:
            frames: The source, of shape (samples, channels).
            effect: Processes a window of one channel at one control value.
            first: The control's value at the start of the up direction.
            last: Its value at the end.
            span_only: Leave what comes before and after the speech as it is.
            stretches: The effect plays its window at ``value`` times the speed.
        """
        start, end = self._ends(first, last)
        values = self._steps(first, last).tolist()
        channels = []
        for channel in frames.T:
            head, speech, tail = np.split(channel, [self.onset, self.offset])
            if not span_only:
                head = effect(head, start) if len(head) else head
                tail = effect(tail, end) if len(tail) else tail
            pieces = _pieces(speech, effect, values, stretches)
            channels.append(np.concatenate([head, _join(pieces), tail]))
        return np.stack(channels, axis=1)

    def _ends(self, first: float, last: float) -> tuple[float, float]:
        return (first, last) if self.direction == "up" else (last, first)

    def _along(self, t: Values, first: float, last: float) -> Values:
        start, end = self._ends(first, last)
        return start + (end - start) * _CURVES[self.curve](t)

    def _steps(self, first: float, last: float) -> Values:
        count = math.ceil((self.offset - self.onset) / _STEP)
        return self._along(np.arange(count) / (count - 1) if count > 1 else np.ones(1), first, last)

    def _hold(self, inside: Values, first: float, last: float) -> Values:
        widths = (self.onset, self.length - self.offset)
        return np.pad(inside, widths, constant_values=self._ends(first, last))


def _pieces(speech: Samples, effect: Effect, values: list[float], stretches: bool) -> list[Samples]:
    """Process each step with its context, then cut the context off."""
    length, count = len(speech), len(values)
    edges = [
        round(k * length / count) if stretches else min(k * _STEP, length) for k in range(count + 1)
    ]
    pieces = []
    for start, end, value in zip(edges, edges[1:], values, strict=False):
        left = max(0, start - _CONTEXT)
        window = effect(speech[left : end + _CONTEXT], value)
        speed = value if stretches else 1
        pieces.append(window[math.floor((start - left) / speed) : math.floor((end - left) / speed)])
    return pieces


def _join(pieces: list[Samples]) -> Samples:
    """Crossfade pieces end to end. As in the release, each join shortens the clip."""
    joined = np.empty(sum(map(len, pieces)), dtype=np.float32)
    end = 0
    for piece in pieces:
        overlap = min(_CROSSFADE, end, len(piece))
        start = end - overlap
        old = np.linspace(1, 0, overlap, dtype=np.float32)
        joined[start:end] = joined[start:end] * old + piece[:overlap] * (1 - old)
        joined[end : start + len(piece)] = piece[overlap:]
        end = start + len(piece)
    return joined[:end]
