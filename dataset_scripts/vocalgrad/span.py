"""Finding where speech starts and ends. An attribute changes over that span alone."""

from dataclasses import dataclass

import numpy as np

from vocaleval._errors import InputError
from vocaleval.loaders.audio import Samples

_FRAME_SECONDS = 0.01
_FLOOR_FRAMES = 20
_MIN_RUN_FRAMES = 10
_MIN_SPEECH_SECONDS = 0.5


@dataclass(frozen=True)
class SpeechSpan:
    """The speech in a source.

    Attributes:
        onset_seconds: Where the first run of speech starts.
        offset_seconds: Where the last one ends.
        trimmed: The source has no leading silence, so its quietest frames gave the noise floor.
    """

    onset_seconds: float
    offset_seconds: float
    trimmed: bool = False

    def bounds(self, length: int, rate: int) -> tuple[int, int]:
        """Return the span in samples. An empty span means the whole clip."""
        start = min(max(round(self.onset_seconds * rate), 0), length)
        end = min(max(round(self.offset_seconds * rate), 0), length)
        return (start, end) if start < end else (0, length)


def detect_span(frames: Samples, rate: int) -> SpeechSpan | None:
    """Apply the authors' detector to samples of shape (samples, channels).

    It takes the first 200 ms for the noise floor, which in trimmed speech is speech. So when
    they are over three times as loud as the quietest 200 ms, those serve instead.
    """
    signal = frames.mean(axis=1, dtype=np.float64)
    signal[1:] -= 0.97 * signal[:-1]
    size = round(_FRAME_SECONDS * rate)
    count = len(signal) // size
    if count < _MIN_RUN_FRAMES:
        return None
    level = np.sqrt(np.mean(signal[: count * size].reshape(count, size) ** 2, axis=1))

    leading = float(np.median(level[:_FLOOR_FRAMES]))
    quietest = float(np.median(np.sort(level)[:_FLOOR_FRAMES]))
    trimmed = leading > 3 * quietest
    threshold = max(1.8 * (quietest if trimmed else leading), 0.003 * float(level.max()), 5e-5)

    edges = np.flatnonzero(np.diff(np.concatenate([[0], level >= threshold, [0]])))
    runs = edges.reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] >= _MIN_RUN_FRAMES]
    if not len(runs):
        return None
    return SpeechSpan(int(runs[0, 0]) * size / rate, int(runs[-1, 1]) * size / rate, trimmed)


def usable_span(frames: Samples, rate: int, name: str) -> SpeechSpan:
    """Return the span of a source that has enough speech to sweep over."""
    span = detect_span(frames, rate)
    seconds = round(span.offset_seconds - span.onset_seconds, 6) if span else 0
    if span is None or seconds < _MIN_SPEECH_SECONDS:
        raise InputError(f"{name} has {seconds:.2f} s of speech, but needs at least half a second.")
    return span
