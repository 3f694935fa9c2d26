"""VocalGrad's nine transformations, at 48 kHz, with the strength of each tier."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import librosa
import numpy as np
from numpy.typing import NDArray
from scipy import signal

from vocaleval.dataset_scripts.vocalgrad.span import Span
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE, Sweep, Values
from vocaleval.loaders.audio import Samples
from vocaleval.loaders.vocalgrad import TIERS

Signal = NDArray[np.floating[Any]]

_EVEN_RMS = 10 ** (-30 / 20)
_RUN_UP = 640  # Samples of silence, which fill the phase vocoder's first frames.


def transform(
    frames: Samples, span: Span, category: str, tier: str, curve: str, direction: str, clip_id: str
) -> NDArray[np.int16]:
    """Make one clip from a 48 kHz source of shape (samples, channels), as 16-bit samples."""
    sweep = Sweep(curve, direction, *span.bounds(len(frames), RATE), len(frames))
    apply, strengths = _CATEGORIES[category]
    with _quiet_padding():
        changed = apply(frames, sweep, strengths[TIERS.index(tier)], clip_id)
    # The release truncates toward zero rather than rounding.
    return np.clip(changed * 32768, -32768, 32767).astype(np.int16)


def transform_to(
    frames: Samples, span: Span, category: str, setting: Any, direction: str, clip_id: str
) -> NDArray[np.int16]:
    """Make a clip on the linear curve, with any setting in place of a tier's.

    Every clip gets the same overall level, so that neither that nor clipping tells its direction.
    """
    sweep = Sweep("linear", direction, *span.bounds(len(frames), RATE), len(frames))
    apply = _GRADUAL.get(category) or _CATEGORIES[category][0]
    with _quiet_padding():
        changed = apply(frames, sweep, setting, clip_id)
    gain = 1 / max(_rms(changed) / _EVEN_RMS, float(np.abs(changed).max()) / 0.99, 1e-9)
    return np.asarray(np.rint(changed * gain * 32768), np.int16)


@contextmanager
def _quiet_padding() -> Iterator[None]:
    """A few samples may follow the last frame of speech. librosa pads them, as it should."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "n_fft=.* is too large")
        yield


def noise_seed(clip_id: str) -> int:
    """Return the seed of a clip's noise, which its ``benchmark_clip_id`` fixes."""
    return int.from_bytes(hashlib.sha256(f"42:{clip_id}".encode()).digest()[:8], "big")


def _volume(frames: Samples, sweep: Sweep, decibels: float, _: str) -> Signal:
    return frames * 10 ** (sweep.stepped(-decibels, decibels)[:, None] / 20)


def _speed(frames: Samples, sweep: Sweep, change: float, _: str) -> Signal:
    def stretch(window: Samples, rate: float) -> Any:
        return librosa.effects.time_stretch(window, rate=rate, **_fft_sizes(window))

    return sweep.chunked(frames, stretch, 1 - change, 1 + change, span_only=True, stretches=True)


def _pitch(frames: Samples, sweep: Sweep, semitones: float, _: str) -> Signal:
    return sweep.chunked(frames, _shifted, -semitones, semitones, span_only=True)


def _shifted(window: Samples, steps: float) -> Any:
    return librosa.effects.pitch_shift(
        window, sr=RATE, n_steps=steps, res_type="soxr_hq", scale=False, **_fft_sizes(window)
    )


def _gradual_speed(frames: Samples, sweep: Sweep, change: float, _: str) -> Signal:
    """Start the phase vocoder on silence, and keep the level.

    Otherwise any rate under 1, however close, repeats a window's first frame, which makes the
    window quieter and hollow, and so gives the direction away.
    """

    def stretch(window: Samples, rate: float) -> Any:
        padded = np.pad(window, (_RUN_UP, 0))
        changed = librosa.effects.time_stretch(padded, rate=rate, **_fft_sizes(padded))
        return _match_rms(changed[round(_RUN_UP / rate) :], window)

    return sweep.chunked(frames, stretch, 1 - change, 1 + change, span_only=True, stretches=True)


def _gradual_pitch(frames: Samples, sweep: Sweep, semitones: float, _: str) -> Signal:
    """Do as ``_gradual_speed`` does, since a shift is a stretch and a resampling."""

    def shift(window: Samples, steps: float) -> Any:
        return _match_rms(_shifted(np.pad(window, (_RUN_UP, 0)), steps)[_RUN_UP:], window)

    return sweep.chunked(frames, shift, -semitones, semitones, span_only=True)


def _noise(frames: Samples, sweep: Sweep, ratio: float, clip_id: str) -> Signal:
    noise = np.random.default_rng(noise_seed(clip_id)).standard_normal(frames.shape)
    unit = noise.astype(np.float32) / _rms(noise)
    level = max(_rms(frames[sweep.onset : sweep.offset]), 1e-6)
    return np.asarray(frames + unit * sweep.stepped(0, ratio)[:, None] * level, np.float32)


def _distortion(frames: Samples, sweep: Sweep, lowest_rate: float, _: str) -> Signal:
    def hold(window: Samples, rate: float) -> Any:
        width = max(1, round(RATE / min(max(round(rate), 1000), RATE)))
        return _match_rms(_held(window, width), window)

    return sweep.chunked(frames, hold, RATE, lowest_rate)


def _gradual_distortion(frames: Samples, sweep: Sweep, lowest_rate: float, _: str) -> Signal:
    """Blend the two nearest whole widths, since rounding leaves nothing between 1 and 2."""

    def hold(window: Samples, rate: float) -> Any:
        width, share = divmod(RATE / rate, 1)
        blend = (1 - share) * _held(window, int(width)) + share * _held(window, int(width) + 1)
        return _match_rms(blend, window)

    return sweep.chunked(frames, hold, RATE, lowest_rate)


def _held(window: Samples, width: int) -> Samples:
    return np.repeat(window[::width], width)[: len(window)]


def _roughness(frames: Samples, sweep: Sweep, fewest_bits: float, _: str) -> Signal:
    def quantise(window: Samples, bits: float) -> Any:
        levels = 2 ** (round(bits) - 1) - 1
        return _match_rms(np.round(np.clip(window, -1, 1) * levels) / levels, window)

    return sweep.chunked(frames, quantise, 16, fewest_bits)


def _gradual_roughness(frames: Samples, sweep: Sweep, fewest_bits: float, _: str) -> Signal:
    """Allow fractions of a bit, and round to no silence, which would give the direction away."""

    def quantise(window: Samples, bits: float) -> Any:
        steps = np.abs(window) * 2 ** (bits - 1)
        return _match_rms(np.sign(window) * (np.floor(steps) + 0.5), window)

    return sweep.chunked(frames, quantise, 16, fewest_bits)


def _clarity(frames: Samples, sweep: Sweep, lowest_cutoff: float, _: str) -> Signal:
    def low_pass(window: Samples, cutoff: float) -> Any:
        sizes = _fft_sizes(window)
        low, high = max(0, cutoff - 400), cutoff + 400
        across = np.clip((np.fft.rfftfreq(sizes["n_fft"], 1 / RATE) - low) / (high - low), 0, 1)
        mask = ((1 + np.cos(np.pi * across)) / 2).astype(np.float32)
        spectrum = librosa.stft(window, **sizes) * mask[:, None]
        return _match_rms(librosa.istft(spectrum, length=len(window), **sizes), window)

    return sweep.chunked(frames, low_pass, lowest_cutoff, RATE / 2)


def _vibration(frames: Samples, sweep: Sweep, depth: float, _: str) -> Signal:
    advance = 2 * np.pi * sweep.continuous(0, 20) / RATE
    phase = np.concatenate([[0], np.cumsum(advance[:-1])])
    gain = 1 - sweep.continuous(0, depth) * (1 + np.sin(phase)) / 2
    return np.asarray(frames * gain[:, None], np.float32)


def _echo(frames: Samples, sweep: Sweep, strength: tuple[float, float], _: str) -> Signal:
    wettest, room = strength
    response = _impulse_response(room)
    wet = [_match_rms(signal.fftconvolve(dry, response)[: len(dry)], dry) for dry in frames.T]
    share = sweep.continuous(0, wettest)[:, None]
    return np.asarray((1 - share) * frames + share * np.stack(wet, axis=1), np.float32)


@cache
def _impulse_response(room: float) -> Values:
    """Return 1.5 s of a Schroeder reverberator: four combs side by side, two all-passes after."""

    def taps(now: float, delayed: float, milliseconds: float) -> Values:
        return np.concatenate([[now], np.zeros(round(milliseconds * RATE / 1000) - 1), [delayed]])

    impulse = signal.unit_impulse(round(1.5 * RATE))
    combs = ((29.7, 0.805), (37.1, 0.827), (41.1, 0.783), (43.7, 0.764))
    response = np.mean([signal.lfilter([1], taps(1, -room * g, ms), impulse) for ms, g in combs], 0)
    for ms in (5.0, 1.7):
        response = signal.lfilter(taps(-0.7 * room, 1, ms), taps(1, -0.7 * room, ms), response)
    return np.asarray(response)


def _fft_sizes(window: Samples) -> dict[str, int]:
    size = min(512, max(32, len(window)))
    return {"n_fft": size, "hop_length": 128 if size > 128 else size // 4}


def _rms(samples: Signal) -> float:
    return float(np.sqrt(np.mean(np.square(samples), dtype=np.float64)))


def _match_rms(changed: Signal, original: Signal) -> Signal:
    now, before = _rms(changed), _rms(original)
    return changed * (before / now) if now and before else changed


_CATEGORIES: dict[str, tuple[Callable[[Samples, Sweep, Any, str], Signal], tuple[Any, ...]]] = {
    "volume": (_volume, (6, 12, 18)),
    "speaking_speed": (_speed, (0.2, 0.3, 0.4)),
    "voice_pitch": (_pitch, (1, 2, 3)),
    "background_noise": (_noise, (0.03, 0.07, 0.12)),
    "audio_distortion": (_distortion, (18_000, 12_000, 6_000)),
    "audio_roughness": (_roughness, (8, 6, 4)),
    "voice_clarity": (_clarity, (5_000, 2_500, 1_200)),
    "voice_vibration": (_vibration, (0.6, 0.75, 0.9)),
    "echo": (_echo, ((0.28, 0.55), (0.40, 0.75), (0.52, 0.9))),
}
# What ``transform_to`` uses in place of the release's own.
_GRADUAL = {
    "speaking_speed": _gradual_speed,
    "voice_pitch": _gradual_pitch,
    "audio_distortion": _gradual_distortion,
    "audio_roughness": _gradual_roughness,
}
