"""The app's own limits on what an upload unpacks into."""

import gzip

import numpy as np
import pytest

from support.recorders import recorded
from vocaleval import InputError
from vocaleval.space import scoring, voice


def test_a_small_upload_may_not_unpack_into_a_large_table(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_UPLOAD_BYTES", 1_000_000)
    (path := tmp_path / "replies.csv.gz").write_bytes(gzip.compress(b"id,response\n" * 100_000))
    shown = scoring._score(None, "vocalgrad", str(path), False)
    assert "replies.csv.gz is larger than the limit of 1 MB" in shown


def test_a_recording_that_states_no_length_is_held_to_the_limit(tmp_path):
    (path := tmp_path / "me.webm").write_bytes(recorded("live webm", np.zeros(8000 * 21), 8000))
    with pytest.raises(InputError, match="the limit is 20 s"):
        voice._read(path)
