"""Each attribute's strength in a physical unit, from far below the tiers to well above them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scale:
    """How large one attribute's change can be. A larger number is always a larger change.

    Attributes:
        unit: The unit of a strength.
        meaning: What a strength measures, in words.
        weakest: The least strength that is played.
        strongest: The greatest.
        tiers: The benchmark's three strengths, in this unit.
        setting: Turns a strength into the parameter of the attribute's transformation.
    """

    unit: str
    meaning: str
    weakest: float
    strongest: float
    tiers: tuple[float, ...]
    setting: Callable[[float], Any]

    def at(self, position: float) -> float:
        """Return a strength, from the weakest at 0 to the strongest at 1, in equal ratios."""
        return float(self.weakest ** (1 - position) * self.strongest**position)


def _octaves(start: float, *ends: float) -> tuple[float, ...]:
    return tuple(math.log2(start / end) for end in ends)


def _echo(percent: float) -> tuple[float, float]:
    """Let the room grow with the share of reverberation as it does in the tiers, and no further."""
    return percent / 100, float(np.interp(percent, (28, 40, 52), (0.55, 0.75, 0.9)))


SCALES = {
    "volume": Scale(
        "dB",
        "the difference in level between the two ends",
        *(0.5, 60, (12, 24, 36)),
        lambda decibels: decibels / 2,
    ),
    "speaking_speed": Scale(
        "%",
        "the difference in rate between the two ends, as a share of the normal rate",
        *(2, 140, (40, 60, 80)),
        lambda percent: percent / 200,
    ),
    "voice_pitch": Scale(
        "semitones",
        "the difference in pitch shift between the two ends",
        *(0.1, 16, (2, 4, 6)),
        lambda semitones: semitones / 2,
    ),
    "background_noise": Scale(
        "%",
        "the RMS of the noise at the noisy end, as a share of the speech's",
        *(0.02, 100, (3, 7, 12)),
        lambda percent: percent / 100,
    ),
    "audio_distortion": Scale(
        "octaves",
        "how far the sample-and-hold rate falls below 48 kHz at the distorted end",
        *(0.02, 5, _octaves(48, 18, 12, 6)),
        lambda octaves: 48_000 / 2**octaves,
    ),
    "audio_roughness": Scale(
        "bits",
        "how many of 16 bits are removed at the rough end",
        *(0.5, 14, (8, 10, 12)),
        lambda bits: 16 - bits,
    ),
    "voice_clarity": Scale(
        "octaves",
        "how far the low-pass cut-off lies below 24 kHz at the muffled end",
        *(0.2, 5.6, _octaves(24, 5, 2.5, 1.2)),
        lambda octaves: 24_000 / 2**octaves,
    ),
    "voice_vibration": Scale(
        "%",
        "the depth of the 20 Hz tremolo at the vibrating end",
        *(2, 100, (60, 75, 90)),
        lambda percent: percent / 100,
    ),
    "echo": Scale(
        "%",
        "the share of reverberation in the mix at the echoing end",
        *(1, 95, (28, 40, 52)),
        _echo,
    ),
}
