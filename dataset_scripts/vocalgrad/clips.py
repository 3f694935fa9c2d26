"""Making one clip: a source's speech, with one attribute changing over it."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.span import SpeechSpan, usable_span
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE, Sweep
from vocaleval.dataset_scripts.vocalgrad.transforms import rms
from vocaleval.loaders.audio import Clip, Samples
from vocaleval.loaders.vocalgrad import TIERS

_EVEN_RMS = 10 ** (-30 / 20)


@dataclass(frozen=True, eq=False)
class Speech:
    """A source at 48 kHz, of shape (samples, channels), and where its speech is."""

    frames: Samples
    span: SpeechSpan

    @classmethod
    def of(cls, clip: Clip, name: str) -> "Speech":
        """Find a clip's speech, or raise an ``InputError`` that starts with its name."""
        frames = clip.at_rate(RATE).samples[:, None]
        return cls(frames, usable_span(frames, RATE, name))

    def pcm(
        self, attribute: Attribute, tier: str, curve: str, direction: str, clip_id: str
    ) -> NDArray[np.int16]:
        """Return the 16-bit frames of the generator's file."""
        sweep = self._sweep(curve, direction)
        changed = attribute.in_tier(self.frames, sweep, TIERS.index(tier), _rng(clip_id))
        # The release truncates toward zero rather than rounding.
        return np.clip(changed * 32768, -32768, 32767).astype(np.int16)

    def changed(
        self, attribute: Attribute, tier: str, curve: str, direction: str, clip_id: str
    ) -> Clip:
        """Return the very samples that a model would get from the generator's file."""
        return _clip(self.pcm(attribute, tier, curve, direction, clip_id))

    def at_strength(
        self, attribute: Attribute, strength: float, direction: str, clip_id: str
    ) -> Clip:
        """Return a linear change of any size, in the attribute's unit.

        Every clip gets the same level, so that neither that nor clipping tells its direction.
        """
        sweep = self._sweep("linear", direction)
        changed = attribute.changed(self.frames, sweep, strength, _rng(clip_id))
        gain = 1 / max(rms(changed) / _EVEN_RMS, float(np.abs(changed).max()) / 0.99, 1e-9)
        return _clip(np.asarray(np.rint(changed * gain * 32768), np.int16))

    def _sweep(self, curve: str, direction: str) -> Sweep:
        length = len(self.frames)
        return Sweep(curve, direction, *self.span.bounds(length, RATE), length)


def _rng(clip_id: str) -> np.random.Generator:
    """Seed a clip's noise by its ``benchmark_clip_id``, as the authors do."""
    digest = hashlib.sha256(f"42:{clip_id}".encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:8], "big"))


def _clip(samples: NDArray[np.int16]) -> Clip:
    return Clip((samples * np.float32(1 / 32768)).mean(axis=1, dtype=np.float32), RATE)
