"""The app's own limits on what an upload unpacks into."""

import gzip
from types import SimpleNamespace

import numpy as np
import pytest

from support.recorders import recorded
from vocaleval.dataset_scripts.babble import babble
from vocaleval.space import scoring, voice


def test_a_small_upload_may_not_unpack_into_a_large_table(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_UPLOAD_BYTES", 1_000_000)
    (path := tmp_path / "replies.csv.gz").write_bytes(gzip.compress(b"id,response\n" * 100_000))
    shown = scoring._score(None, "vocalgrad", str(path), False)
    assert "replies.csv.gz is larger than the limit of 1 MB" in shown


def test_only_the_start_of_a_recording_that_states_no_length_is_used(tmp_path):
    heard = []
    answerer = SimpleNamespace(name="model", reply=lambda _, clip: heard.append(clip) or "increase")
    speech = np.tile(babble(1)[::6], 8)
    assert len(speech) > 8000 * 21
    (path := tmp_path / "me.webm").write_bytes(recorded("live webm", speech, 8000))
    shown = voice._on_upload(answerer, str(path), "volume", "high", "linear", "up")
    assert "only its first 20 s are used" in shown
    assert heard[0].duration_seconds == pytest.approx(20, abs=0.01)
