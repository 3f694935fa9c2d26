import numpy as np
import pytest

from support import shared
from vocaleval.dataset_scripts.vocalgrad.span import SpeechSpan, detect_span
from vocaleval.dataset_scripts.vocalgrad.speech import read_frames

RATE = 48_000


def bursts(*stretches, seconds=3):
    samples = np.random.default_rng(0).normal(0, 1e-3, (seconds * RATE, 1))
    for start, end in stretches:
        samples[round(start * RATE) : round(end * RATE) - 1] *= 100
    return samples.astype(np.float32)


def test_the_span_runs_from_the_first_long_run_to_the_last():
    found = detect_span(bursts((0.3, 0.39), (0.7, 1.2), (1.9, 2.0), (2.6, 2.65)), RATE)
    assert found == SpeechSpan(0.7, 2.0, trimmed=False)


def test_trimmed_speech_takes_its_floor_from_a_pause():
    assert detect_span(bursts((0, 1.2), (1.5, 3)), RATE) == SpeechSpan(0, 3, trimmed=True)


def test_no_speech():
    assert detect_span(bursts(), RATE) is None
    assert detect_span(np.zeros((RATE, 1), np.float32), RATE) is None
    assert detect_span(np.ones((10, 1), np.float32), RATE) is None


def test_real_speech():
    paths = sorted(shared("audio/speech").glob("*.flac"))
    assert len(paths) == 16
    for path in paths:
        frames, rate = read_frames(path.read_bytes(), path.name)
        span = detect_span(frames, RATE)
        assert span.trimmed == (rate == 16_000), path.name
        if span.trimmed:
            length = span.offset_seconds - span.onset_seconds
            assert length == pytest.approx(len(frames) / RATE, abs=0.2), path.name
        else:
            assert span.onset_seconds > 0.5
