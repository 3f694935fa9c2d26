"""The attributes that can be made to change over a clip, each as one value.

The generator, the training stream, thresholds, the acoustic baseline and the Space all read
``ATTRIBUTES``. The benchmark's own nine are ``loaders.vocalgrad.CATEGORIES``, so adding an
attribute here leaves the benchmark as it is.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from vocaleval._errors import unknown_name
from vocaleval.dataset_scripts.vocalgrad import transforms, trends
from vocaleval.dataset_scripts.vocalgrad.sweep import Sweep
from vocaleval.loaders.audio import Samples
from vocaleval.loaders.tables import normalise_name

Transform = Callable[[Samples, Sweep, float, np.random.Generator], transforms.Signal]


@dataclass(frozen=True)
class Attribute:
    """A quality of sound, and how to change it. A larger strength is always a larger change.

    Attributes:
        name: The ``category`` of its clips. A question has it with spaces for underscores.
        sweep: Makes a change of any strength.
        unit: The unit of a strength.
        tiers: The strengths of the low, mid and high tiers.
        weakest: The least strength that a threshold plays.
        strongest: The greatest.
        meaning: What a strength measures, in words.
        increase: What an increase sounds like, in words.
        trend: The acoustic baseline's measurement, which is positive for an increase.
        released_sweep: Makes the tiers' clips, where the authors' code differs from ``sweep``.
    """

    name: str
    sweep: Transform
    _: KW_ONLY
    unit: str
    tiers: tuple[float, ...]
    weakest: float
    strongest: float
    meaning: str
    increase: str
    trend: Callable[[trends.Sound], float]
    released_sweep: Transform | None = None

    def strength_at(self, position: float) -> float:
        """Return a strength, from the weakest at 0 to the strongest at 1, in equal ratios."""
        return float(self.weakest ** (1 - position) * self.strongest**position)


# A threshold's trials are seeded by their attribute's place, so a new attribute goes last.
_BUILT_IN = (
    Attribute(
        "volume",
        transforms.volume,
        unit="dB",
        tiers=(12, 24, 36),
        weakest=0.5,
        strongest=60,
        meaning="the difference in level between the two ends",
        increase="the voice gets louder",
        trend=trends.volume,
    ),
    Attribute(
        "speaking_speed",
        transforms.speed,
        unit="%",
        tiers=(40, 60, 80),
        weakest=2,
        strongest=140,
        meaning="the difference in rate between the two ends, as a share of the normal rate",
        increase="the speaker talks faster",
        trend=trends.speed,
        released_sweep=transforms.released_speed,
    ),
    Attribute(
        "voice_pitch",
        transforms.pitch,
        unit="semitones",
        tiers=(2, 4, 6),
        weakest=0.1,
        strongest=16,
        meaning="the difference in pitch shift between the two ends",
        increase="the voice gets higher",
        trend=trends.pitch,
        released_sweep=transforms.released_pitch,
    ),
    Attribute(
        "background_noise",
        transforms.noise,
        unit="%",
        tiers=(3, 7, 12),
        weakest=0.02,
        strongest=100,
        meaning="the RMS of the noise at the noisy end, as a share of the speech's",
        increase="the hiss behind the voice grows",
        trend=trends.noise,
    ),
    Attribute(
        "audio_distortion",
        transforms.distortion,
        unit="octaves",
        tiers=tuple(math.log2(48 / kilohertz) for kilohertz in (18, 12, 6)),
        weakest=0.02,
        strongest=5,
        meaning="how far the sample-and-hold rate falls below 48 kHz at the distorted end",
        increase="the voice gets more metallic",
        trend=trends.distortion,
        released_sweep=transforms.released_distortion,
    ),
    Attribute(
        "audio_roughness",
        transforms.roughness,
        unit="bits",
        tiers=(8, 10, 12),
        weakest=0.5,
        strongest=14,
        meaning="how many of 16 bits are removed at the rough end",
        increase="the voice gets more gritty and crackly",
        trend=trends.roughness,
        released_sweep=transforms.released_roughness,
    ),
    Attribute(
        "voice_clarity",
        transforms.clarity,
        unit="octaves",
        tiers=tuple(math.log2(24 / kilohertz) for kilohertz in (5, 2.5, 1.2)),
        weakest=0.2,
        strongest=5.6,
        meaning="how far the low-pass cut-off lies below 24 kHz at the muffled end",
        increase="the voice gets less muffled",
        trend=trends.clarity,
        released_sweep=transforms.released_clarity,
    ),
    Attribute(
        "voice_vibration",
        transforms.vibration,
        unit="%",
        tiers=(60, 75, 90),
        weakest=2,
        strongest=100,
        meaning="the depth of the 20 Hz tremolo at the vibrating end",
        increase="the voice flutters more",
        trend=trends.vibration,
    ),
    Attribute(
        "echo",
        transforms.echo,
        unit="%",
        tiers=(28, 40, 52),
        weakest=1,
        strongest=95,
        meaning="the share of reverberation in the mix at the echoing end",
        increase="the room echoes more",
        trend=trends.echo,
    ),
)
ATTRIBUTES = {attribute.name: attribute for attribute in _BUILT_IN}


def chosen_attributes(names: Iterable[str] | None) -> list[Attribute]:
    """Look some attributes up by name, in the order of ``ATTRIBUTES``. No names means all."""
    wanted = {normalise_name(str(name)) for name in names or ATTRIBUTES}
    if unknown := wanted.difference(ATTRIBUTES):
        raise unknown_name("category", min(unknown), ATTRIBUTES)
    return [attribute for name, attribute in ATTRIBUTES.items() if name in wanted]
