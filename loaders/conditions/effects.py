"""The built-in conditions. Each takes a clip, an amount and a generator, and keeps the length."""

from typing import Any

import numpy as np
import scipy  # It loads a subpackage on first use, and scipy.signal takes a second.
from numpy.random import Generator
from numpy.typing import NDArray

from vocaleval.loaders.audio import Clip
from vocaleval.loaders.conditions import codecs

Signal = NDArray[Any]

# Most models hear nothing above 8 kHz. Noise up there would make an SNR depend on the file's rate.
_NOISE_HERTZ = 8000
_PACKET_SECONDS, _MEAN_BURST_PACKETS = 0.02, 3
_LOUDNESS_SECONDS, _MOST_LIFT_DECIBELS = 0.4, 40
_WORDLESS_HERTZ = 400


def telephone(clip: Clip, amount: float, rng: Generator) -> Signal:
    """Keep 300 to 3,400 Hz, and code that as 8 kHz μ-law."""
    band = _below(clip, 3400, width=200) - _below(clip, 300, width=200)
    return codecs.mu_law(Clip(band.astype(np.float32), clip.sample_rate))


def noise(clip: Clip, snr: float, rng: Generator) -> Signal:
    """Add noise that is white up to 8 kHz, so many decibels below the whole clip's level."""
    white = Clip(rng.standard_normal(len(clip.samples), np.float32), clip.sample_rate)
    added = _at_level_of(clip, _below(white, _NOISE_HERTZ)) * 10 ** (-snr / 20)
    return _within_full_scale(clip, clip.samples + added)


def reverb(clip: Clip, seconds: float, rng: Generator) -> Signal:
    """Add a tail that falls by 60 dB in so many seconds, and has the direct sound's energy."""
    times = np.arange(1, round(seconds * clip.sample_rate) + 2) / clip.sample_rate
    tail = rng.standard_normal(len(times)) * 10 ** (-3 * times / seconds)
    response = np.concatenate([[1], tail / np.linalg.norm(tail)])
    wet = scipy.signal.oaconvolve(clip.samples, response)[: len(clip.samples)]
    return _within_full_scale(clip, _at_level_of(clip, wet))


def loss(clip: Clip, percent: float, rng: Generator) -> Signal:
    """Silence packets in bursts, by Gilbert's two-state model. The percentage is the mean."""
    size, share = max(1, round(_PACKET_SECONDS * clip.sample_rate)), percent / 100
    recovery = 1 / _MEAN_BURST_PACKETS
    onset = recovery * share / (1 - share)
    lost = [rng.random() < share]
    for draw in rng.random(len(clip.samples) // size):
        lost.append(draw < (1 - recovery if lost[-1] else onset))
    return np.where(np.repeat(lost, size)[: len(clip.samples)], 0, clip.samples)


def gain(clip: Clip, decibels: float, rng: Generator) -> Signal:
    """Amplify or attenuate. What passes full scale is clipped, as a recorder would."""
    limit = _full_scale(clip)
    return np.clip(clip.samples * 10 ** (decibels / 20), -limit, limit)


def lowpass(clip: Clip, hertz: float, rng: Generator) -> Signal:
    """Remove what lies above a frequency."""
    return _below(clip, hertz)


def no_words(clip: Clip, amount: float, rng: Generator) -> Signal:
    """Keep only the lowest harmonics, which carry pitch and rhythm, at the clip's own level."""
    return _within_full_scale(clip, _at_level_of(clip, _below(clip, _WORDLESS_HERTZ)))


def flat_loudness(clip: Clip, amount: float, rng: Generator) -> Signal:
    """Divide by the running level. The lift is limited, so that pauses stay pauses."""
    window = np.hanning(2 * round(_LOUDNESS_SECONDS * clip.sample_rate) + 3)
    energy, weight = (
        scipy.signal.oaconvolve(values, window, "same")
        for values in (np.square(clip.samples, dtype=float), np.ones(len(clip.samples)))
    )
    power = energy / weight
    floor = power.max() * 10 ** (-_MOST_LIFT_DECIBELS / 10) or 1
    flat = clip.samples / np.sqrt(np.maximum(power, floor))
    return _within_full_scale(clip, _at_level_of(clip, flat))


def _below(clip: Clip, hertz: float, width: float | None = None) -> Signal:
    """Low-pass with no delay: 6 dB down at ``hertz``, and 80 dB half a ``width`` above it."""
    nyquist = clip.sample_rate / 2
    if hertz >= nyquist:
        return clip.samples
    count, beta = scipy.signal.kaiserord(80, (width or hertz / 10) / nyquist)
    taps = scipy.signal.firwin(count | 1, hertz / nyquist, window=("kaiser", beta))
    filtered: Signal = scipy.signal.oaconvolve(clip.samples, taps, "same")
    return filtered


def _at_level_of(clip: Clip, signal: Signal) -> Signal:
    level, own = (np.linalg.norm(values.astype(float)) for values in (clip.samples, signal))
    return signal * (level / own) if own else signal


def _within_full_scale(clip: Clip, signal: Signal) -> Signal:
    """Turn a signal down if it would clip, which would be a second condition."""
    return signal / max(1.0, float(np.abs(signal).max()) / _full_scale(clip))


def _full_scale(clip: Clip) -> float:
    return max(1.0, float(np.abs(clip.samples).max()))
