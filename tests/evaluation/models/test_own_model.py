"""An object with `fingerprint` and `generate`, as the model of a run."""

import numpy as np
import pytest

import vocaleval
from support import cli, read_rows
from vocaleval import InputError, Reply, RunError


class Listener:
    """Compares the halves of a clip, which is right on every clip of the release."""

    batch_size = 8

    def __init__(self, version=1):
        self.version, self.batches = version, []

    def fingerprint(self):
        return {"version": self.version, "key": "a-secret-value"}

    def generate(self, requests):
        self.batches.append(len(requests))
        return [self.reply(request) for request in requests]

    def reply(self, request):
        first, second = np.array_split(request.audio[0].samples, 2)
        return "increase" if second.std() > first.std() else "decrease"


def run(model, release, **options):
    return vocaleval.run("vocalgrad", model, data=release, **options)["vocalgrad"]


def test_replies_in_batches_go_to_their_own_clips(release):
    model = Listener()
    result = run(model, release)
    assert isinstance(model, vocaleval.Model)
    assert result.metrics["accuracy"] == 1
    assert model.batches == [8] * 12
    assert result.to_dict()["model"] == "Listener"


def test_the_callers_batch_size_and_name_win(release):
    model = Listener()
    model.name = "own name"
    assert run(model, release, limit=2).to_dict()["model"] == "own name"
    assert run(model, release, limit=6, batch_size=3, name="given").to_dict()["model"] == "given"
    assert model.batches == [2, 3, 3]


def test_what_a_reply_says_is_stored(release, tmp_path):
    model = Listener()
    usage = {"output_tokens": np.int64(3)}
    model.reply = lambda _: Reply("increase", heard_seconds=np.float32(0.125), usage=usage)
    run(model, release, limit=2, out=tmp_path / "run")
    for row in read_rows(tmp_path / "run/vocalgrad/responses.jsonl"):
        assert row["response"] == "increase"
        assert row["heard_seconds"] == 0.125
        assert row["usage"] == {"output_tokens": 3}
    assert not any("a-secret-value" in p.read_text() for p in tmp_path.glob("run/*/*.json*"))


def test_only_the_same_fingerprint_resumes(release, tmp_path):
    run(Listener(), release, limit=4, out=tmp_path / "run")
    with pytest.raises(InputError, match="the model's fingerprint was"):
        run(Listener(2), release, limit=8, out=tmp_path / "run", accept_changes=True)
    assert run(Listener(), release, limit=8, out=tmp_path / "run").metrics["accuracy"] == 1


def test_a_fingerprint_that_misses_a_change_does_not_mix_two_models(release, tmp_path):
    run(Listener(), release, limit=4, out=tmp_path / "run")
    changed = Listener()
    changed.reply = lambda _: "increase"
    with pytest.raises(InputError, match="and now answers 'increase'"):
        run(changed, release, limit=8, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda requests: ["up"], "a list of 1 for a batch of 2"),
        (lambda requests: requests.reverse(), "has no attribute 'reverse'"),
        (lambda requests: "up", "for a batch of 2"),
        (lambda requests: [None] * len(requests), "returned NoneType"),
        (lambda requests: [Reply(None)] * len(requests), r"Reply\.text is wrong"),
        (lambda requests: [Reply("up", "eos")] * len(requests), "'stop', 'length' or 'blocked'"),
    ],
)
def test_what_is_not_a_reply_for_each_request_is_not_scored(release, generate, message):
    model = Listener()
    model.generate = generate
    with pytest.raises(RunError, match=message):
        run(model, release, limit=2)


def test_what_is_not_quite_a_model(release):
    with pytest.raises(InputError, match="Listener is a class"):
        run(Listener, release)
    with pytest.raises(InputError, match="the methods fingerprint and generate"):
        run(type("Half", (), {"generate": Listener.generate})(), release)
    with pytest.raises(InputError, match=r"Make fingerprint\(\) return JSON values"):
        run(Listener(object()), release)


def test_a_callable_with_a_generate_method_is_a_function(release):
    methods = {"__call__": Listener.reply, "generate": None}
    assert run(type("Wrapper", (), methods)(), release, limit=4).metrics["accuracy"] == 1


def test_the_command_line_imports_an_instance(release, tmp_path, monkeypatch):
    (tmp_path / "own_optimist.py").write_text(
        "class Optimist:\n"
        "    def fingerprint(self): return 1\n"
        "    def generate(self, requests): return ['increase'] * len(requests)\n"
        "model = Optimist()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    done = cli("run", "vocalgrad", "--model", "python:own_optimist:model", "--data", release)
    assert done.exit_code == 0, done.stderr
    assert "50.0%" in done.stdout
