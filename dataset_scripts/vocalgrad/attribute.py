"""``Attribute``: a quality of sound that can be made to rise or fall over a clip."""

import hashlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vocaleval._errors import InputError
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE, Sweep
from vocaleval.dataset_scripts.vocalgrad.transforms import Signal
from vocaleval.loaders.audio import Clip, Samples
from vocaleval.loaders.conditions import call_own
from vocaleval.loaders.tables import normalise_name

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")  # It is part of ids and of file names.


@dataclass(frozen=True, eq=False)
class Attribute:
    """A quality of sound, and how to change it. Give it as ``category=`` wherever clips are made.

    Attributes:
        name: The ``category`` of its clips. A question has it with spaces for underscores.
        sweep: Takes mono ``samples``, their ``sample_rate``, an ``amount`` for each sample and an
            ``rng``, and returns the changed samples. The amount runs from 0 to the clip's strength
            for an increase, and from that to 0 for a decrease.
        unit: The unit of a strength.
        tiers: The strengths of the low, mid and high tiers.
        weakest: The least strength that a threshold plays. Default: a tenth of the low tier.
        strongest: The greatest. Default: the high tier.
        meaning: What a strength measures, in words.
        increase: What an increase sounds like, for the app's visitors.

    Examples:
        >>> import numpy
        >>> def add_hum(samples, sample_rate, amount, rng):
        ...     tone = numpy.sin(2 * numpy.pi * 100 * numpy.arange(len(samples)) / sample_rate)
        ...     return samples + amount / 100 * samples.std() * tone
        >>> hum = vocaleval.Attribute("mains hum", add_hum, unit="%", tiers=(10, 30, 60))
        >>> row = next(iter(vocaleval.training_data(synthetic_voices=1, category=hum)))
        >>> row["category"], row["prompt"].splitlines()[0]
        ('mains_hum', 'Does the mains hum increase or decrease over time?')
    """

    name: str
    sweep: Callable[..., Any]
    _: KW_ONLY
    unit: str = "units"
    tiers: Sequence[float] = (0.25, 0.5, 1.0)
    weakest: float = math.nan
    strongest: float = math.nan
    meaning: str = "the amount at the stronger end"
    increase: str = ""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(name := normalise_name(str(self.name))):
            raise InputError(
                f"An attribute cannot be named {self.name!r}. Use English letters, digits and "
                "single spaces, as in 'vocal fry'."
            )
        if not callable(self.sweep):
            raise InputError(f"The sweep of {name} is {self.sweep!r:.60}. Give a function.")
        try:
            low, mid, high = tiers = tuple(self.tiers)
            weakest = low / 10 if math.isnan(self.weakest) else self.weakest
            strongest = high if math.isnan(self.strongest) else self.strongest
            is_ordered = 0 < low < mid < high < math.inf and 0 < weakest < strongest < math.inf
        except (TypeError, ValueError):
            is_ordered = False
        if not is_ordered:
            raise InputError(
                f"{name} needs three rising tiers above 0, as in tiers=(10, 20, 40), and a weakest "
                "strength between 0 and the strongest."
            )
        strengths = np.array([*tiers, weakest, strongest]).tolist()  # As JSON can store them.
        vars(self).update(
            name=name, tiers=tuple(strengths[:3]), weakest=strengths[3], strongest=strengths[4]
        )

    def strength_at(self, position: float) -> float:
        """Return a strength, from the weakest at 0 to the strongest at 1, in equal ratios."""
        return float(self.weakest ** (1 - position) * self.strongest**position)

    def changed(
        self, frames: Samples, sweep: Sweep, strength: float, rng: np.random.Generator
    ) -> Signal:
        """Return speech of shape (samples, channels), with a change of any strength."""
        clip, amounts = Clip(frames.mean(axis=1), RATE), sweep.continuous(0, strength)
        subject = f"sweep of {self.name}"
        return call_own(subject, self.sweep, clip, amount=amounts, rng=rng)[:, None]

    def in_tier(self, frames: Samples, sweep: Sweep, tier: int, rng: np.random.Generator) -> Signal:
        """Return speech with the change of a tier, by its number."""
        return self.changed(frames, sweep, self.tiers[tier], rng)

    @cached_property
    def identity(self) -> str:
        """A hash of its strengths, and of what it does to a synthetic voice.

        Raises:
            InputError: The sweep fails, ignores its amount, or is random in a way of its own.
        """
        from vocaleval.dataset_scripts.babble import babble

        frames = babble(1)[:, None]

        def made(direction: str, tier: int) -> bytes:
            sweep = Sweep("linear", direction, 0, len(frames), len(frames))
            changed = self.in_tier(frames, sweep, tier, np.random.default_rng(0))
            return np.rint(changed * 32768).astype(np.int32).tobytes()

        if (up := made("up", 2)) != made("up", 2):
            raise InputError(
                f"The sweep of {self.name} gives other samples each time, so no work with it could "
                "be repeated or resumed. Take all its randomness from rng."
            )
        if up == made("down", 2):
            raise InputError(
                f"The sweep of {self.name} makes an increase and a decrease sound the same. Use "
                "its amount sample by sample, and check that the tiers are large enough."
            )
        strengths = [float(value) for value in (*self.tiers, self.weakest, self.strongest)]
        return hashlib.sha256(repr(strengths).encode() + up + made("down", 0)).hexdigest()[:8]
