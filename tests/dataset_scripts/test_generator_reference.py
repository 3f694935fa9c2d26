"""The generator, against clips made by a transcription of the authors' functions."""

import csv
import hashlib
from functools import cache

import numpy as np
import pytest
import soundfile

from support import shared
from support.releases import CATEGORIES
from vocaleval.dataset_scripts.vocalgrad.attributes import ATTRIBUTES
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.span import usable_span

# Samples may round the other way in the other categories, so those are compared by their RMS.
BY_HASH = ("volume", "audio_distortion", "audio_roughness", "voice_clarity")
# These take longest to make. Every fifth clip covers each source, tier, curve and direction.
SAMPLED = ("speaking_speed", "voice_pitch", "voice_clarity")


@cache
def source_speech(source):
    path = shared(f"audio/speech/{source}.flac")
    frames, rate = soundfile.read(path, dtype="float32", always_2d=True)
    span = usable_span(frames, rate, source)
    return Speech(frames, span), span


@pytest.mark.parametrize("category", CATEGORIES)
def test_the_clips_are_the_authors(category):
    with shared("cases/authors_files/vocalgrad/generator_reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["category"] == category]
    assert len(rows) == 96
    for row in rows[::5] if category in SAMPLED else rows:
        name = row["benchmark_clip_id"]
        _, source, curve, tier, direction = name.split("__")
        speech, span = source_speech(source)
        assert span.onset_seconds == pytest.approx(float(row["onset_sec"])), name
        assert span.offset_seconds == pytest.approx(float(row["offset_sec"])), name

        samples = speech.pcm(ATTRIBUTES[category], tier, curve, direction, name)
        assert len(samples) == int(row["n_samples"]), name
        rms = np.sqrt(np.mean(samples.astype(np.float64) ** 2))
        assert rms == pytest.approx(float(row["rms_lsb"]), abs=0.05), name
        if category in BY_HASH:
            digest = hashlib.sha256(samples.astype("<i2").tobytes()).hexdigest()
            assert digest == row["sha256_pcm16le"], name
