"""The signal processing of the nine attributes, at 48 kHz.

Each public function takes a source of shape (samples, channels), the course of the change, its
strength in the attribute's unit, and the clip's random numbers. Those named ``released_`` repeat
the authors' code, where that suits only their three tiers.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import scipy  # It loads a subpackage on first use, and scipy.signal takes a second.
from numpy.random import Generator
from numpy.typing import NDArray

from vocaleval.dataset_scripts.vocalgrad.sweep import RATE, Sweep, Values
from vocaleval.loaders.audio import Samples

Signal = NDArray[np.floating[Any]]

_RUN_UP = 640  # Samples of silence, which fill the phase vocoder's first frames.


def volume(frames: Samples, sweep: Sweep, decibels: float, rng: Generator) -> Signal:
    """Apply a gain that passes 0 dB halfway."""
    return frames * 10 ** (sweep.stepped(-decibels / 2, decibels / 2)[:, None] / 20)


def speed(frames: Samples, sweep: Sweep, percent: float, rng: Generator) -> Signal:
    """Stretch time with a phase vocoder that starts on silence, and keep the level.

    Otherwise any rate under 1, however close, repeats a window's first frame, which makes the
    window quieter and hollow, and so gives the direction away.
    """

    def stretch(window: Samples, rate: float) -> Any:
        changed = _stretched(np.pad(window, (_RUN_UP, 0)), rate)
        return _match_rms(changed[round(_RUN_UP / rate) :], window)

    change = percent / 200
    return sweep.chunked(frames, stretch, 1 - change, 1 + change, span_only=True, stretches=True)


def released_speed(frames: Samples, sweep: Sweep, percent: float, rng: Generator) -> Signal:
    """Stretch time with a plain phase vocoder."""
    change = percent / 200
    return sweep.chunked(frames, _stretched, 1 - change, 1 + change, span_only=True, stretches=True)


def pitch(frames: Samples, sweep: Sweep, semitones: float, rng: Generator) -> Signal:
    """Shift the pitch with the care that ``speed`` takes, since a shift includes a stretch."""

    def shift(window: Samples, steps: float) -> Any:
        return _match_rms(_shifted(np.pad(window, (_RUN_UP, 0)), steps)[_RUN_UP:], window)

    return sweep.chunked(frames, shift, -semitones / 2, semitones / 2, span_only=True)


def released_pitch(frames: Samples, sweep: Sweep, semitones: float, rng: Generator) -> Signal:
    """Shift the pitch with a plain phase vocoder."""
    return sweep.chunked(frames, _shifted, -semitones / 2, semitones / 2, span_only=True)


def noise(frames: Samples, sweep: Sweep, percent: float, rng: Generator) -> Signal:
    """Add white noise, in proportion to the speech's level."""
    drawn = rng.standard_normal(frames.shape)
    unit = drawn.astype(np.float32) / rms(drawn)
    level = max(rms(frames[sweep.onset : sweep.offset]), 1e-6)
    return np.asarray(frames + unit * sweep.stepped(0, percent / 100)[:, None] * level, np.float32)


def distortion(frames: Samples, sweep: Sweep, octaves: float, rng: Generator) -> Signal:
    """Hold samples. Blend the two nearest widths, since rounding leaves nothing between 1 and 2."""

    def hold(window: Samples, rate: float) -> Any:
        width, share = divmod(RATE / rate, 1)
        blend = (1 - share) * _held(window, int(width)) + share * _held(window, int(width) + 1)
        return _match_rms(blend, window)

    return sweep.chunked(frames, hold, RATE, RATE / 2**octaves)


def released_distortion(frames: Samples, sweep: Sweep, octaves: float, rng: Generator) -> Signal:
    """Hold samples for a whole width."""

    def hold(window: Samples, rate: float) -> Any:
        return _match_rms(_held(window, round(RATE / round(rate))), window)

    return sweep.chunked(frames, hold, RATE, round(RATE / 2**octaves))


def roughness(frames: Samples, sweep: Sweep, lost_bits: float, rng: Generator) -> Signal:
    """Quantise to fractions of a bit, and never to silence, which would give the direction away."""

    def quantise(window: Samples, bits: float) -> Any:
        steps = np.abs(window) * 2 ** (bits - 1)
        return _match_rms(np.sign(window) * (np.floor(steps) + 0.5), window)

    return sweep.chunked(frames, quantise, 16, 16 - lost_bits)


def released_roughness(frames: Samples, sweep: Sweep, lost_bits: float, rng: Generator) -> Signal:
    """Quantise to whole bits."""

    def quantise(window: Samples, bits: float) -> Any:
        levels = 2 ** (round(bits) - 1) - 1
        return _match_rms(np.round(np.clip(window, -1, 1) * levels) / levels, window)

    return sweep.chunked(frames, quantise, 16, 16 - lost_bits)


def clarity(frames: Samples, sweep: Sweep, octaves: float, rng: Generator) -> Signal:
    """Open a low-pass filter."""
    return sweep.chunked(frames, _low_passed, RATE / 2 / 2**octaves, RATE / 2)


def released_clarity(frames: Samples, sweep: Sweep, octaves: float, rng: Generator) -> Signal:
    """Open a low-pass filter from a whole number of hertz."""
    return sweep.chunked(frames, _low_passed, round(RATE / 2 / 2**octaves), RATE / 2)


def vibration(frames: Samples, sweep: Sweep, percent: float, rng: Generator) -> Signal:
    """Apply a tremolo that gets deeper and faster, up to 20 Hz."""
    advance = 2 * np.pi * sweep.continuous(0, 20) / RATE
    phase = np.concatenate([[0], np.cumsum(advance[:-1])])
    gain = 1 - sweep.continuous(0, percent / 100) * (1 + np.sin(phase)) / 2
    return np.asarray(frames * gain[:, None], np.float32)


def echo(frames: Samples, sweep: Sweep, percent: float, rng: Generator) -> Signal:
    """Mix in reverberation. The room grows with its share as in the tiers, and no further."""
    response = _impulse_response(float(np.interp(percent, (28, 40, 52), (0.55, 0.75, 0.9))))
    wet = [_match_rms(scipy.signal.fftconvolve(dry, response)[: len(dry)], dry) for dry in frames.T]
    share = sweep.continuous(0, percent / 100)[:, None]
    return np.asarray((1 - share) * frames + share * np.stack(wet, axis=1), np.float32)


def rms(samples: Signal) -> float:
    """Return the root mean square of all the samples."""
    return float(np.sqrt(np.mean(np.square(samples), dtype=np.float64)))


def _match_rms(changed: Signal, original: Signal) -> Signal:
    now, before = rms(changed), rms(original)
    return changed * (before / now) if now and before else changed


def _held(window: Samples, width: int) -> Samples:
    return np.repeat(window[::width], width)[: len(window)]


def _stretched(window: Samples, rate: float) -> Any:
    with _librosa() as librosa:
        return librosa.effects.time_stretch(window, rate=rate, **_fft_sizes(window))


def _shifted(window: Samples, steps: float) -> Any:
    with _librosa() as librosa:
        return librosa.effects.pitch_shift(
            window, sr=RATE, n_steps=steps, res_type="soxr_hq", scale=False, **_fft_sizes(window)
        )


def _low_passed(window: Samples, cutoff: float) -> Any:
    sizes = _fft_sizes(window)
    low, high = max(0, cutoff - 400), cutoff + 400
    across = np.clip((np.fft.rfftfreq(sizes["n_fft"], 1 / RATE) - low) / (high - low), 0, 1)
    mask = ((1 + np.cos(np.pi * across)) / 2).astype(np.float32)
    with _librosa() as librosa:
        spectrum = librosa.stft(window, **sizes) * mask[:, None]
        return _match_rms(librosa.istft(spectrum, length=len(window), **sizes), window)


@contextmanager
def _librosa() -> Iterator[Any]:
    """Import librosa, and let it pad in silence the few samples that may follow the speech."""
    import librosa

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "n_fft=.* is too large")
        yield librosa


def _fft_sizes(window: Samples) -> dict[str, int]:
    size = min(512, max(32, len(window)))
    return {"n_fft": size, "hop_length": 128 if size > 128 else size // 4}


@cache
def _impulse_response(room: float) -> Values:
    """Return 1.5 s of a Schroeder reverberator: four combs side by side, two all-passes after."""
    signal = scipy.signal

    def taps(now: float, delayed: float, milliseconds: float) -> Values:
        return np.concatenate([[now], np.zeros(round(milliseconds * RATE / 1000) - 1), [delayed]])

    impulse = signal.unit_impulse(round(1.5 * RATE))
    combs = ((29.7, 0.805), (37.1, 0.827), (41.1, 0.783), (43.7, 0.764))
    response = np.mean([signal.lfilter([1], taps(1, -room * g, ms), impulse) for ms, g in combs], 0)
    for ms in (5.0, 1.7):
        response = signal.lfilter(taps(-0.7 * room, 1, ms), taps(1, -0.7 * room, ms), response)
    return np.asarray(response)
