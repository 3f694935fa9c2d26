"""A run holds a bounded number of bytes of audio ahead of its model."""

import threading
import time
from functools import partial

import pytest

import vocaleval
from support.releases import listener, release_rows, write_release
from vocaleval._util.prefetch import MemoryBudget
from vocaleval.evaluation.core.requests import Reply
from vocaleval.evaluation.models.base import Backend

CLIP_BYTES = 8000 * 4  # One second at 8 kHz, in float32.


class Slow(Backend):
    """A perfect listener that counts the clips which are loaded, and not yet answered."""

    name = "slow"

    def __init__(self, batch_size, concurrency):
        self.batch_size, self.concurrency = batch_size, concurrency
        self.waiting, self.most_waiting, self._lock = 0, 0, threading.Lock()

    def fingerprint(self):
        return {"content": "slow"}

    def prepare(self, request):
        with self._lock:
            self.waiting += 1
            self.most_waiting = max(self.most_waiting, self.waiting)

    def generate(self, requests):
        time.sleep(0.01)  # Let the loaders get as far ahead as they may.
        with self._lock:
            self.waiting -= len(requests)
        return [Reply(listener(request)) for request in requests]


@pytest.mark.parametrize(("batch_size", "concurrency"), [(1, 1), (16, 1), (1, 8)])
@pytest.mark.parametrize(("budget", "most_clips"), [(4 * CLIP_BYTES, 4), (CLIP_BYTES // 2, 1)])
def test_a_run_stays_within_its_budget(
    tmp_path, monkeypatch, batch_size, concurrency, budget, most_clips
):
    data = write_release(tmp_path, [row | {"duration_sec": "1"} for row in release_rows()[:24]])
    model = Slow(batch_size, concurrency)
    monkeypatch.setattr("vocaleval.evaluation.api.running.get_model", lambda *_, **__: model)
    monkeypatch.setattr(
        "vocaleval.evaluation.inference.batches.MemoryBudget", partial(MemoryBudget, budget)
    )
    assert vocaleval.run("vocalgrad", model, data=data)["vocalgrad"].metrics["n_correct"] == 24
    assert 1 <= model.most_waiting <= most_clips
