"""Measuring which way each attribute goes in a clip, for ``baseline:acoustic``.

Each attribute has one measurement over time, and its function returns that measurement's trend.
Nothing is learned. The measurements and their constants were chosen on four speakers, and
``perf/acoustic_baseline.py`` checks them on four others.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy  # It loads a subpackage on first use, and scipy.signal takes a second.
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from vocaleval.loaders.audio import Clip

Contour = NDArray[Any]

_RATE = 48_000
_FRAME = 1024
_FRAMES_PER_SECOND = 200
_ABOVE_SPEECH = (16_000, 24_000)  # Speech has little energy here, and added noise has plenty.
_DECLINATION_SEMITONES = 1.5  # An unchanged sentence drifts down by about this much.


class Sound:
    """A clip's short-time spectrum, its level, and the frames from its first speech to its last."""

    def __init__(self, clip: Clip) -> None:
        samples = clip.at_rate(_RATE).samples
        self.samples = np.pad(samples, (0, max(0, _RATE // 2 - len(samples))))
        frames = sliding_window_view(self.samples, _FRAME)[:: _RATE // _FRAMES_PER_SECOND]
        window = scipy.signal.windows.blackmanharris(_FRAME).astype(np.float32)
        self._power = np.abs(scipy.fft.rfft(frames * window)) ** 2
        self.level = self.band(100, 4000)
        audible = np.flatnonzero(self.level >= self.level.max() - 25)
        first, last = audible[0], audible[-1]
        self.speech = slice(first, last + 1) if last - first > 40 else slice(None)

    def band(self, low: float, high: float) -> Contour:
        """Return each frame's level between two frequencies, in decibels."""
        bins = slice(round(low * _FRAME / _RATE), round(high * _FRAME / _RATE))
        return np.asarray(10 * np.log10(self._power[:, bins].sum(axis=1, dtype=np.float64) + 1e-9))

    def bands(self) -> Contour:
        """Return the levels of 16 bands across the range of speech, one band to a row."""
        return np.stack([self.band(*edges) for edges in pairwise(np.geomspace(200, 7000, 17))])

    def loud(self, within: float) -> Contour:
        """Mark the frames of speech within so many decibels of the second around them."""
        peaks = scipy.ndimage.percentile_filter(self.level, 95, _FRAMES_PER_SECOND)
        return np.asarray(self.level > peaks - within)[self.speech]


def _trend(track: Contour, keep: Contour | None = None) -> float:
    """Return how far a straight line through the kept frames rises from start to end."""
    time = np.linspace(0, 1, len(track))
    if keep is not None:
        time, track = time[keep], track[keep]
    return float(np.polyfit(time, track, 1)[0]) if len(track) > 2 else 0.0


def _wobble(track: Contour, slowest: float, fastest: float) -> Contour:
    """Keep the part of a level that fluctuates between two rates, in Hz."""
    sections = scipy.signal.butter(
        2, [slowest, fastest], "band", fs=_FRAMES_PER_SECOND, output="sos"
    )
    return np.asarray(scipy.signal.sosfiltfilt(sections, track))


def volume(sound: Sound) -> float:
    """Follow the level of the speech's band."""
    return _trend(sound.level)


def speed(sound: Sound) -> float:
    """Faster speech has more of its spectrum's movement at high rates."""
    bands = sound.bands()[::2]
    fast, slow = (
        np.log(scipy.ndimage.uniform_filter1d(_wobble(bands, *rates) ** 2, 80) + 1e-6)
        for rates in ((8, 20), (2, 5))
    )
    return _trend((fast - slow).mean(axis=0)[sound.speech])


def pitch(sound: Sound) -> float:
    """Track the fundamental by autocorrelation at 8 kHz, between 62 and 400 Hz."""
    size, shortest, longest = 320, 20, 130
    narrow = np.pad(scipy.signal.resample_poly(sound.samples, 1, 6), (75, size))
    frames = sliding_window_view(narrow, size)[:: 8000 // _FRAMES_PER_SECOND][: len(sound.level)]
    window = np.hanning(size)
    found, taper = (
        scipy.fft.irfft(np.abs(scipy.fft.rfft(x, 1024)) ** 2)[..., :longest]
        for x in (frames[sound.speech] * window, window)
    )
    # Undoing only half of the window's taper favours short periods, which avoids octave errors.
    likeness = (found / (found[:, :1] + 1e-12) / np.sqrt(taper / taper[0]))[:, shortest:]
    semitones = -12 * np.log2(likeness.argmax(axis=1) + shortest)
    voiced = (likeness.max(axis=1) > 0.5) & sound.loud(20)
    if voiced.any():
        voiced &= np.abs(semitones - np.median(semitones[voiced])) < 8
    return _trend(semitones, voiced) + _DECLINATION_SEMITONES


def noise(sound: Sound) -> float:
    """Follow the floor above the speech."""
    return _trend(scipy.ndimage.percentile_filter(sound.band(*_ABOVE_SPEECH), 10, 100))


def distortion(sound: Sound) -> float:
    """Holding samples mirrors the speech into the highest band, in proportion to its level."""
    mirrored = sound.band(*_ABOVE_SPEECH) - sound.band(100, 8000)
    return _trend(mirrored[sound.speech], sound.loud(25))


def roughness(sound: Sound) -> float:
    """Quantisation adds noise to loud frames. Quiet ones may round to silence instead."""
    return _trend(sound.band(*_ABOVE_SPEECH)[sound.speech], sound.loud(15))


def clarity(sound: Sound) -> float:
    """Follow the level above every tier's cut-off."""
    return _trend(sound.band(6000, 24_000))


def vibration(sound: Sound) -> float:
    """Follow how much the level flutters at the tremolo's rate."""
    return _trend(np.abs(_wobble(sound.level, 14, 22)))


def echo(sound: Sound) -> float:
    """In a live room no sound can end abruptly, so find the steepest falls over 60 ms."""
    bands = sound.bands()
    bands = scipy.ndimage.uniform_filter1d(
        np.maximum(bands, bands.max(axis=1, keepdims=True) - 70), 5
    )
    falls = np.pad(bands[:, :-12] - bands[:, 12:], ((0, 0), (12, 0)))[:, sound.speech]
    return -_trend(scipy.ndimage.maximum_filter1d(falls, 120).mean(axis=0))
