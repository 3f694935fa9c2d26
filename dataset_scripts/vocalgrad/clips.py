"""Making VocalGrad clips in memory, from speech that is not in a folder."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vocaleval.dataset_scripts.vocalgrad.span import Span, usable_span
from vocaleval.dataset_scripts.vocalgrad.strengths import SCALES
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.loaders.audio import Clip, Samples


@dataclass(frozen=True, eq=False)
class Speech:
    """A source at 48 kHz, of shape (samples, channels), and where its speech is."""

    frames: Samples
    span: Span

    @classmethod
    def of(cls, clip: Clip, name: str) -> "Speech":
        """Find a clip's speech, or raise an ``InputError`` that starts with its name."""
        frames = clip.at_rate(RATE).samples[:, None]
        return cls(frames, usable_span(frames, RATE, name))

    def changed(self, category: str, tier: str, curve: str, direction: str, clip_id: str) -> Clip:
        """Return the very samples that a model would get from the generator's file."""
        from vocaleval.dataset_scripts.vocalgrad.transforms import transform  # Loads librosa.

        samples = transform(self.frames, self.span, category, tier, curve, direction, clip_id)
        return _clip(samples)

    def at_strength(self, category: str, strength: float, direction: str, clip_id: str) -> Clip:
        """Return a linear change of any size, in the unit that ``SCALES`` gives."""
        from vocaleval.dataset_scripts.vocalgrad.transforms import transform_to

        setting = SCALES[category].setting(strength)
        return _clip(transform_to(self.frames, self.span, category, setting, direction, clip_id))


def _clip(samples: NDArray[np.int16]) -> Clip:
    return Clip((samples * np.float32(1 / 32768)).mean(axis=1, dtype=np.float32), RATE)
