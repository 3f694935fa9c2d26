"""Conditions, which change a clip on its way to the model, and how they are named."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.random import Generator

from vocaleval._errors import InputError, describe, unknown_name
from vocaleval._keywords import option
from vocaleval._util.imports import imported
from vocaleval.loaders.audio import Clip, clip_of
from vocaleval.loaders.conditions import codecs, effects

Effect = Callable[[Clip, float, Generator], effects.Signal]

_own_function = threading.Lock()  # Clips load in threads, which a user's function may not expect.


class _Kind(NamedTuple):
    """A built-in condition. One with a ``unit`` takes an amount in a range, or one of a list."""

    effect: Effect
    unit: str = ""
    example: float = 0
    limits: tuple[float, float] = (0, 0)
    only: Sequence[float] = ()


_KINDS = {
    "telephone": _Kind(effects.telephone),
    "opus": _Kind(lambda clip, kbps, _: codecs.opus(clip, kbps), "kbps", 12, (6, 256)),
    "mp3": _Kind(lambda clip, kbps, _: codecs.mp3(clip, kbps), "kbps", 32, only=codecs.MP3_RATES),
    "noise": _Kind(effects.noise, "dB SNR", 10, (-40, 80)),
    "reverb": _Kind(effects.reverb, "s", 0.6, (0.05, 10)),
    "loss": _Kind(effects.loss, "%", 5, (0, 75)),
    "gain": _Kind(effects.gain, "dB", -12, (-80, 60)),
    "lowpass": _Kind(effects.lowpass, "Hz", 4000, (100, 24_000)),
    "flat-loudness": _Kind(effects.flat_loudness),
    "no-words": _Kind(effects.no_words),
    "silence": _Kind(lambda clip, *_: np.zeros_like(clip.samples)),
}


@dataclass(frozen=True)
class Step:
    """A built-in condition with any amount, or else a user's ``function``."""

    name: str
    amount: float | None = None
    unit: str = ""
    function: Effect | None = None

    def __str__(self) -> str:
        return self.name if self.amount is None else f"{self.name}:{self.amount:.15g}"


@dataclass(frozen=True)
class Condition:
    """Steps that are applied in order."""

    steps: tuple[Step, ...]

    @property
    def name(self) -> str:
        """The condition as ``--condition`` takes it, in one spelling."""
        return "+".join(map(str, self.steps))

    @property
    def is_own(self) -> bool:
        """True if a step is a user's function, whose name does not say what it does."""
        return any(step.function for step in self.steps)

    def then(self, other: "Condition") -> "Condition":
        """Return this condition, followed by another."""
        return Condition(self.steps + other.steps)

    def apply(self, clip: Clip) -> Clip:
        """Change a clip. Only a user's function may change its length.

        The clip's samples are the seed, since its name may hold its label. The amount is not, so
        the points of a curve share their noise.
        """
        if not len(clip.samples):
            return clip
        seed = xxhash.xxh3_64_intdigest(np.ascontiguousarray(clip.samples).data)
        for at, step in enumerate(self.steps):
            effect = step.function or _KINDS[step.name].effect
            changed = effect(clip, step.amount or 0, np.random.default_rng([seed, at]))
            clip = Clip(changed.astype(np.float32, copy=False), clip.sample_rate)
        return clip


def condition_of(spec: Any) -> Condition:
    """Read a condition's name, or wrap a function ``(samples, sample_rate, rng) -> samples``.

    Examples:
        >>> condition_of("Telephone + noise:15.0dB").name
        'telephone+noise:15'
    """
    if isinstance(spec, Condition):
        return spec
    if callable(spec):
        name = getattr(spec, "__name__", type(spec).__name__).strip("<>")
        return Condition((_own(f"own-{name}", spec),))
    if not isinstance(spec, str):
        raise InputError(
            f"{option('condition')} is {spec!r:.80}. Give a name such as telephone+noise:15, or a "
            "function that takes samples, sample_rate and rng, and returns samples."
        )
    return Condition(tuple(_step(text.strip()) for text in re.split(r"(?<!:)\+", spec)))


def _step(text: str) -> Step:
    name, _, amount = text.partition(":")
    if (name := name.strip().lower().replace("_", "-")) == "python":
        return _own(f"python:{amount}", imported(amount, "my_line:crackle"))
    if name not in _KINDS:
        raise unknown_name("condition", name, _KINDS)
    if not (kind := _KINDS[name]).unit:
        if amount:
            raise InputError(f"The condition {name} takes no amount. Write it without :{amount}.")
        return Step(name)
    number = re.fullmatch(rf"\s*([+-]?\d*\.?\d+)\s*({kind.unit.split()[0]})?", amount, re.I)
    value, (low, high) = float(number[1]) if number else np.nan, kind.limits
    if not (value in kind.only if kind.only else low <= value <= high):
        allowed = f"of {', '.join(map(str, kind.only))}" if kind.only else f"from {low} to {high}"
        raise InputError(
            f"Cannot read the condition {text!r}. Give an amount {allowed} {kind.unit}, as in "
            f"{name}:{kind.example}."
        )
    return Step(name, value + 0.0, kind.unit)  # Never -0.0.


def _own(name: str, function: Any) -> Step:
    if not callable(function):
        raise InputError(f"The condition {name} is not a function. Name one that changes samples.")
    subject = f"condition {name}"
    return Step(name, function=lambda clip, _, rng: call_own(subject, function, clip, rng=rng))


def call_own(subject: str, function: Any, clip: Clip, **arguments: Any) -> effects.Signal:
    """Call a user's function on a clip's samples and rate, then ``arguments``, all by position."""
    try:
        with _own_function:
            samples = function(clip.samples.copy(), clip.sample_rate, *arguments.values())
    except Exception as error:
        *names, last = "samples", "sample_rate", *arguments
        raise InputError(
            f"The {subject} failed: {describe(error)}. It must take {', '.join(names)} and "
            f"{last}, and return samples."
        ) from error
    if samples is None or isinstance(samples, tuple):
        raise InputError(
            f"The {subject} returned {samples!r:.40}. Return the samples alone, at the rate that "
            "they came in."
        )
    audio = {"array": samples, "sampling_rate": clip.sample_rate}
    return clip_of(audio, f"What the {subject} returned").samples
