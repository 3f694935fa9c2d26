"""The benchmark's nine attributes, and finding those or a user's own by name."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from vocaleval._errors import InputError, unknown_name
from vocaleval._util.imports import imported, load_plugin, plugin_names
from vocaleval.dataset_scripts.vocalgrad import transforms, trends
from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.sweep import Sweep
from vocaleval.dataset_scripts.vocalgrad.transforms import Signal
from vocaleval.loaders.audio import Samples
from vocaleval.loaders.tables import normalise_name

#: The group of entry points in which other packages add attributes.
ENTRY_POINTS = "vocaleval.attributes"

Transform = Callable[[Samples, Sweep, float, Generator], Signal]


@dataclass(frozen=True, eq=False, kw_only=True)
class BuiltIn(Attribute):
    """One of the benchmark's. Its ``sweep`` is a ``Transform``, since some work step by step.

    Attributes:
        trend: The acoustic baseline's measurement, which is positive for an increase.
        released_sweep: Makes the tiers' clips, where the authors' code differs from ``sweep``.
    """

    trend: Callable[[trends.Sound], float]
    released_sweep: Transform | None = None
    identity = ""  # Its name is enough.

    def changed(self, frames: Samples, sweep: Sweep, strength: float, rng: Generator) -> Signal:
        """Make a change of any strength."""
        transform: Transform = self.sweep
        return transform(frames, sweep, strength, rng)

    def in_tier(self, frames: Samples, sweep: Sweep, tier: int, rng: Generator) -> Signal:
        """Make the change as the authors do."""
        return (self.released_sweep or self.changed)(frames, sweep, self.tiers[tier], rng)


# A threshold's trials are seeded by their attribute's place.
_BUILT_IN = (
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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
    BuiltIn(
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


def attribute_names() -> list[str]:
    """Return the names of the benchmark's attributes, and then of the installed ones."""
    return list(dict.fromkeys([*ATTRIBUTES, *map(normalise_name, plugin_names(ENTRY_POINTS))]))


def named_attribute(name: str) -> Attribute:
    """Return a built-in or an installed attribute. No other code is imported."""
    if (name := normalise_name(name)) in ATTRIBUTES:
        return ATTRIBUTES[name]
    for entry in plugin_names(ENTRY_POINTS):
        if normalise_name(entry) == name:
            found = _own(load_plugin(ENTRY_POINTS, entry), f"The plug-in {entry!r}")
            if found.name != name:
                raise InputError(f"The plug-in {entry!r} is named {found.name!r}. Use one name.")
            return found
    raise unknown_name("category", name, attribute_names())


def chosen_attributes(category: Any) -> list[Attribute]:
    """Return the attributes that ``category`` gives or names, the benchmark's first and in order.

    None means the benchmark's nine, whatever else is installed.
    """
    is_several = isinstance(category, Iterable) and not isinstance(category, str)
    given = list(category) if is_several else [] if category is None else [category]
    found: dict[str, Attribute] = {}
    for attribute in map(_attribute, given or ATTRIBUTES):
        if found.setdefault(attribute.name, attribute).identity != attribute.identity:
            raise InputError(f"Two attributes are named {attribute.name}. Rename one.")
    names = (*ATTRIBUTES, *sorted(found.keys() - ATTRIBUTES.keys()))
    return [found[name] for name in names if name in found]


def _attribute(given: Any) -> Attribute:
    if isinstance(given, BuiltIn):
        return given
    if not isinstance(given, str):
        return _own(given, "A category")
    if given.startswith("python:"):
        return _own(imported(given.removeprefix("python:"), "my_voice:BREATHINESS"), given)
    return named_attribute(given)


def _own(value: Any, source: str) -> Attribute:
    if not isinstance(value, Attribute):
        raise InputError(f"{source} is {value!r:.60}. Give a vocaleval.Attribute.")
    if value.name in ATTRIBUTES:
        raise InputError(f"{value.name} is one of the benchmark's attributes. Choose another name.")
    return value
