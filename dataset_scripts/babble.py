"""Synthetic speech-like audio, so that the demo needs no recording and no licence.

A buzz at the voice's pitch goes through the resonances of a vowel, syllable by syllable, with
a hiss for a consonant between them. It has the rhythm and spectrum of speech, and no words.
"""

from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from vocaleval.loaders.audio import Samples

_RATE = 48_000
# The first three formants of five vowels, in Hz, for a low voice.
_VOWELS = (
    (730, 1090, 2440),
    (530, 1840, 2480),
    (270, 2290, 3010),
    (570, 840, 2410),
    (300, 870, 2240),
)


def write_babble(folder: Path, speakers: int, first: int = 1) -> None:
    """Write one utterance for each of some voices, as ``voice1_001.wav`` and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(first, first + speakers):
        soundfile.write(folder / f"voice{number}_001.wav", babble(number), _RATE, "PCM_16")


def babble(voice: int, syllables: int = 12) -> Samples:
    """Return an utterance at 48 kHz, with a little silence at each end. ``voice`` seeds it."""
    rng = np.random.default_rng(voice)
    pitch = rng.uniform(100, 130) if voice % 2 else rng.uniform(185, 230)
    parts = [np.zeros(round(0.4 * _RATE))]
    for _ in range(syllables):
        length = round(rng.uniform(0.13, 0.17) * _RATE)
        contour = pitch * 2 ** (np.linspace(rng.normal(0, 0.4), rng.normal(0, 0.4), length) / 12)
        vowel = signal.sawtooth(2 * np.pi * np.cumsum(contour) / _RATE)
        for formant in (*_VOWELS[rng.integers(len(_VOWELS))], 3500):
            centre = formant * (pitch / 110) ** 0.2
            vowel = vowel + 6 * signal.lfilter(*signal.iirpeak(centre, 8, _RATE), vowel)
        hiss = signal.lfilter(
            *signal.iirpeak(rng.uniform(4000, 7000), 2, _RATE), rng.standard_normal(_RATE // 25)
        )
        for sound, level in ((hiss, 0.008), (vowel, rng.uniform(0.04, 0.055))):
            parts.append(level * sound / sound.std() * signal.windows.tukey(len(sound), 0.4))
        parts.append(np.zeros(round(rng.uniform(0.015, 0.03) * _RATE)))
    speech = np.concatenate([*parts, parts[0]])
    return (speech + rng.normal(0, 1e-4, len(speech))).astype(np.float32)
