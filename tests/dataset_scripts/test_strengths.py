"""Clips of any strength, which thresholds play, give the direction away by nothing else."""

import numpy as np
import pytest

from support import python
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad.attributes import ATTRIBUTES
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.loaders.audio import Clip

DIRECTIONS = ("up", "down")


def speech_of(samples):
    return Speech.of(Clip(samples.astype(np.float32), 48_000), "s")


@pytest.fixture(scope="module")
def source():
    samples = babble(1, syllables=4)
    return speech_of(samples / np.abs(samples).max() / 4)


@pytest.mark.parametrize("category", ATTRIBUTES)
def test_the_strongest_clips_differ_in_neither_level_nor_length(source, category):
    attribute = ATTRIBUTES[category]
    up, down = (
        source.at_strength(attribute, attribute.strongest, d, "").samples for d in DIRECTIONS
    )
    assert max(np.abs(up).max(), np.abs(down).max()) < 1
    assert up.std() == pytest.approx(down.std(), rel=0.01)
    assert len(up) == pytest.approx(len(down), rel=0.01)


@pytest.mark.parametrize("category", ["speaking_speed", "voice_pitch"])
@pytest.mark.parametrize("position", [0, 0.4, 0.8])
def test_loudness_does_not_tell_the_direction_of_speed_or_pitch(category, position):
    tone = 0.3 * np.sin(2 * np.pi * 200 * np.arange(48_000) / 48_000)
    speech = speech_of(np.pad(tone + np.random.default_rng(0).normal(0, 0.02, 48_000), 14_400))
    attribute, tilts = ATTRIBUTES[category], []
    for direction in DIRECTIONS:
        clip = speech.at_strength(attribute, attribute.strength_at(position), direction, "")
        first, last = clip.samples[16_000:30_000], clip.samples[-30_000:-16_000]
        tilts.append(20 * np.log10(last.std() / first.std()))
    assert tilts[0] == pytest.approx(tilts[1], abs=1)


def test_few_bits_silence_nothing(source):
    roughness = ATTRIBUTES["audio_roughness"]
    plain, rough = (source.at_strength(roughness, bits, "up", "").samples for bits in (0.5, 14))
    levels = [part.std() for samples in (plain, rough) for part in np.array_split(samples, 2)]
    assert levels[2:] == pytest.approx(levels[:2], rel=0.25)


def test_listing_the_attributes_loads_no_signal_processing():
    program = "import sys, vocaleval.dataset_scripts.vocalgrad.attributes; print(*sys.modules)"
    loaded = set(python("-c", program).stdout.split())
    assert loaded & {"numpy", "librosa", "scipy.signal"} == {"numpy"}
