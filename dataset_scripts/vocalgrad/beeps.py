"""The beep set: VocalGrad's changes on ten plain tones, which have no words to go by."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from vocaleval._errors import unknown_name
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.dataset_scripts.vocalgrad.generate import write_set
from vocaleval.dataset_scripts.vocalgrad.span import SpeechSpan
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechFile, SpeechSource
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.loaders import vocalgrad

_CATEGORIES = ("volume", "voice_pitch", "background_noise", "voice_vibration")
_HERTZ = range(700, 2051, 150)
_SILENCE_SECONDS, _TONE_SECONDS, _AMPLITUDE = 0.75, 2.1, 0.65


def generate_beeps(out: Path, categories: Sequence[str] = ()) -> dict[str, Any]:
    """Write the set, or some of its four categories, and return its summary."""
    chosen = chosen_attributes(categories or _CATEGORIES)
    if other := {attribute.name for attribute in chosen}.difference(_CATEGORIES):
        raise unknown_name("category of the beep set", min(other), _CATEGORIES)
    span = SpeechSpan(_SILENCE_SECONDS, _SILENCE_SECONDS + _TONE_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        sources = []
        for number, hertz in enumerate(_HERTZ, 1):
            name, samples = f"{vocalgrad.BEEP}{number:02d}", _beep(hertz)
            soundfile.write(path := Path(folder, f"{name}.wav"), samples, RATE)
            digest = hashlib.sha256(samples.tobytes()).hexdigest()
            sources.append(SpeechSource(SpeechFile(path, name, ""), name, span, RATE, digest))
        return write_set(sources, out, chosen) | {"skipped": []}


def _beep(hertz: int) -> Any:
    time = np.arange(round(_TONE_SECONDS * RATE)) / RATE
    tone = np.rint(_AMPLITUDE * np.sin(2 * np.pi * hertz * time) * 32767).astype(np.int16)
    return np.pad(tone, round(_SILENCE_SECONDS * RATE))
