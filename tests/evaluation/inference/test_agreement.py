"""All ranks take the same path, in the same precision. Here each rank is a thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from vocaleval import InputError
from vocaleval.evaluation.core.requests import Decoding, Question, Reply
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.base import Backend


class Scripted(Backend):
    """Fails the checks that it is told to. Batching is checked only on the plain path."""

    def __init__(self, *fails, precision="bfloat16"):
        self.fails, self.precision = fails, precision

    def start(self, example, own=()):
        if "loading" in self.fails:
            raise InputError("It does not fit.")
        if "fast path" in self.fails:
            self.fallbacks.setdefault("fast path", "it differs")
        if "batching" in self.fails and "fast path" in self.fallbacks:
            self.fallbacks.setdefault("batching", "padding is heard")
        return {"precision": self.precision, "fallbacks": dict(self.fallbacks)}

    def generate(self, requests):
        return [Reply("up")] * len(requests)

    fingerprint = None


def start(*models, questions=4):
    """Return a future for each rank."""
    reports, barrier = [None] * len(models), threading.Barrier(len(models), timeout=30)

    def on_rank(rank):
        def all_gather(report):
            reports[rank] = report
            barrier.wait()
            gathered = list(reports)
            barrier.wait()
            return gathered

        with Ranks(rank, len(models), all_gather).together() as ranks:
            session = Session(models[rank], ranks, quiet=True)
            asked = [Question(str(number), ("Up?",)) for number in range(questions)]
            session.ask(Workload("test", asked, Decoding(1)))
        return session.settings, session.precision

    with ThreadPoolExecutor(len(models)) as pool:
        return [pool.submit(on_rank, rank) for rank in range(len(models))]


def test_a_shortcut_that_fails_on_one_rank_is_dropped_on_all():
    ranks = start(Scripted(), Scripted("fast path"), Scripted("batching"), Scripted(), questions=3)
    settings, precisions = zip(*(rank.result() for rank in ranks), strict=True)
    settings = settings[0]["ranks"]
    assert settings[0]["model"]["fallbacks"] == {
        "fast path": "on rank 1, it differs",
        "batching": "on rank 2, padding is heard",
    }
    for rank in (1, 2):
        assert settings[rank]["model"]["fallbacks"].keys() == {"fast path", "batching"}
    assert precisions == ("bfloat16",) * 4


def test_ranks_in_different_precisions_are_refused():
    for rank in start(Scripted(), Scripted(precision="float32")):
        with pytest.raises(InputError, match="bfloat16 on rank 0; float32 on rank 1"):
            rank.result()


def test_a_rank_that_cannot_start_does_not_leave_the_others_waiting():
    first, second = start(Scripted(), Scripted("loading"))
    with pytest.raises(InputError, match="Rank 1 ended the run: It does not fit"):
        first.result()
    with pytest.raises(InputError, match="It does not fit"):
        second.result()
