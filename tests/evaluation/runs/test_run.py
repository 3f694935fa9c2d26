"""Whole runs, driven by scripted models."""

import json
import re
import shutil
import sys
from contextlib import suppress

import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, read_rows
from support.releases import (
    CATEGORIES,
    listener,
    official_prompt,
    official_rows,
    release_rows,
    row_id,
    write_release,
)
from vocaleval import InputError, RunError
from vocaleval.evaluation.core.requests import Reply
from vocaleval.evaluation.models.base import Backend


def run(model, data, **options):
    return vocaleval.run("vocalgrad", model, data=data, **options)["vocalgrad"]


class Scripted(Backend):
    """A batched model whose replies come from a function of the batch."""

    name, batch_size = "scripted", 8

    def __init__(self, script, monkeypatch):
        self.script, self.batches = script, []
        monkeypatch.setattr("vocaleval.evaluation.api.running.get_model", lambda *_, **__: self)

    def fingerprint(self):
        return {"content": "scripted"}

    def generate(self, requests):
        self.batches.append(len(requests))
        return self.script(requests)


def test_the_run_folder(release, tmp_path):
    result = run(listener, release, out=tmp_path / "run")
    folder = tmp_path / "run" / "vocalgrad"
    assert (result.metrics["accuracy"], result.official) == (1, False)
    assert [w for w in result.warnings if "custom" not in w and "no interval" not in w] == []

    rows = read_rows(folder / "responses.jsonl")
    for row, written in zip(rows, release_rows(), strict=True):
        assert (row["id"], row["error"]) == (row_id(written), None)
        assert row["response"] == f"It {written['label']}s."
        assert row["audio_seconds"] == row["heard_seconds"] == float(written["duration_sec"])

    stored = json.loads((folder / "results.json").read_text())
    assert stored.keys() >= {"task", "metrics", "breakdowns", "intervals", "signature", "official"}
    assert stored == result.to_dict()
    assert stored == json.loads(
        cli("score", "vocalgrad", folder / "responses.jsonl", "--json").stdout
    )

    record = json.loads((folder / "run.json").read_text())
    assert record["format_version"] == 2
    assert record["data"]["location"] == str(release)
    assert record["decoding"].items() >= {"do_sample": False, "max_new_tokens": 128}.items()
    assert record["invocations"][0]["versions"]["numpy"] == np.__version__


def test_a_complete_run_on_the_official_data_is_official(hub, tmp_path):
    rows = [row | {"file_name": "one.wav", "duration_sec": 0.01} for row in official_rows()]
    data = write_release(tmp_path / "data", rows, audio=False)
    soundfile.write(data / "one.wav", np.zeros(80), 8000)
    hub.serve("ynklab/vocalgrad", data, "00e66e7aef76a453b3c98eeadd6c7ca7ced0cf78")
    out = tmp_path / "run"
    assert not run("baseline:majority", data, out=out, limit=21_599).official
    result = run("baseline:majority", data, out=out)
    assert (result.official, result.metrics["n_correct"]) == (True, 10_800)
    assert re.sub(r"clips:[0-9a-f]{7}", "clips:HASH", result.signature) == (
        "vocalgrad|data:00e66e7|items:all|clips:HASH|prompt:official|decoding:official"
        f"|parser:main-1|audio:full|unit:speakers|version:{vocaleval.__version__}"
    )
    sample = run("baseline:majority", data, limit=18, name="sample")
    board = vocaleval.leaderboard([result, sample]).set_index("name")
    assert board.board["Kimi-Audio 7B"] == board.board["baseline:majority"]
    assert board.board["sample"] != board.board["baseline:majority"]
    # Their published scores are 51.8% and 49.6%, and one constant answer scores 50%.
    ranks = board["rank"]
    assert ranks["Kimi-Audio 7B"] < ranks["baseline:majority"] < ranks["Audio Flamingo 3"]

    shutil.rmtree(data)
    hub.requests.clear()
    assert vocaleval.score("vocalgrad", out) == result
    assert hub.requests == []


def test_a_model_gets_the_prompt_and_the_audio_but_no_hint(release):
    requests = []
    run(lambda request: requests.append(request) or "increase", release, category="echo", limit=1)
    (request,) = requests
    (clip,) = request.audio
    assert request.parts == (official_prompt("echo"), clip)
    assert (request.text, request.system) == (official_prompt("echo"), None)
    assert (clip.samples.dtype, clip.samples.ndim, clip.sample_rate) == (np.float32, 1, 8000)
    assert "echo__" not in repr(vars(request))


@pytest.mark.parametrize(
    ("first", "options", "budgets", "stored"),
    [
        ("Hmm.", {}, [128, 256], "second"),
        ("", {}, [128, 256], "second"),
        ("increase or decrease", {}, [128], "increase or decrease"),
        ("Hmm.", {"max_new_tokens": 128}, [128], "Hmm."),
        ("Hmm.", {"max_new_tokens": 3}, [3], "Hmm."),
    ],
)
def test_the_single_retry(release, tmp_path, first, options, budgets, stored):
    asked = []

    def model(request):
        asked.append(request.decoding.max_new_tokens)
        assert request.audio[0].samples.any()
        request.audio[0].samples[:] = 0
        return first if len(asked) == 1 else "second"

    for _ in range(2):  # The reply is final, so the second run asks nothing.
        result = run(model, release, limit=1, out=tmp_path / "run", accept_changes=True, **options)
    assert asked == budgets
    assert read_rows(tmp_path / "run/vocalgrad/responses.jsonl")[0]["response"] == stored
    assert any("decoding" in warning for warning in result.warnings) == bool(options)


def test_a_key_in_a_functions_error_is_hidden(release, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-secret-value")

    def model(request):
        raise ConnectionError("refused a-secret-value")

    with pytest.raises(RunError, match=r"refused \[hidden\]"):
        run(model, release, limit=1, out=tmp_path / "run")
    (failed,) = read_rows(tmp_path / "run/vocalgrad/responses.jsonl")
    assert (failed["response"], failed["error"]) == (None, "ConnectionError: refused [hidden]")


def test_no_key_is_stored_from_the_path_or_an_argument(provider, affect, tmp_path):
    keys = ("Zq8vN3kLp0Xw7RtY5mBc2DfG9hJs4AeU", "another-secret-1234")
    options = {
        "base_url": f"{provider.url}/{keys[0]}/v1",
        "generation_args": {"aws_session_token": keys[1]},
    }
    with suppress(RunError):  # The stand-in need not serve that path.
        vocaleval.run("vocalaffect", "openai:m", data=affect, out=tmp_path / "run", **options)
    stored = "".join(path.read_text() for path in (tmp_path / "run").rglob("*.json*"))
    assert "[hidden" in stored
    assert [key for key in keys if key in stored] == []


@pytest.mark.parametrize("concurrency", [1, 3])
def test_sys_exit_is_not_a_success(concurrency, release):
    with pytest.raises(RunError, match=r"called sys\.exit"):
        vocaleval.run("vocalgrad", lambda _: sys.exit(), data=release, concurrency=concurrency)


def test_sys_exit_on_import_is_not_a_success(release, tmp_path, monkeypatch):
    (tmp_path / "exiting.py").write_text("raise SystemExit(0)")
    monkeypatch.syspath_prepend(tmp_path)
    done = cli("run", "vocalgrad", "--model", "python:exiting:answer", "--data", release)
    assert done.exit_code == 2
    assert "Cannot load 'answer'" in done.stderr


def test_a_broken_file_fails_its_row_with_the_cause(release, tmp_path):
    paths = [release / row["file_name"] for row in release_rows()[:4]]
    whole = [path.read_bytes() for path in paths]
    paths[0].write_bytes(whole[0][:5000])
    paths[1].write_text("version https://git-lfs.github.com/spec/v1\n")
    soundfile.write(paths[2], np.zeros(0), 8000)
    paths[3].unlink()
    with pytest.raises(RunError, match="4 of 96 clips got no reply"):
        run(listener, release, out=tmp_path / "run")
    rows = read_rows(tmp_path / "run/vocalgrad/responses.jsonl")
    for row, cause in zip(rows, ("truncated", "LFS", "no samples", "No such file"), strict=False):
        assert cause in row["error"]

    for path, data in zip(paths, whole, strict=True):
        path.write_bytes(data)
    assert run(listener, release, out=tmp_path / "run").metrics["n_correct"] == 96


@pytest.mark.parametrize(("limit", "asked"), [(None, 20), (3, 3)])
def test_when_every_request_fails_there_is_no_score(release, tmp_path, limit, asked):
    calls = []
    with pytest.raises(RunError, match="returned NoneType"):
        run(calls.append, release, out=tmp_path / "run", limit=limit)
    assert len(calls) == asked
    assert not (tmp_path / "run/vocalgrad/results.json").exists()
    # No reply was stored, so the mended function may have the folder.
    assert run(listener, release, out=tmp_path / "run").metrics["accuracy"] == 1


def test_running_out_of_memory_halves_the_batch(release, monkeypatch):
    def script(requests):
        if len(requests) > 2:
            raise MemoryError
        return [Reply(listener(request)) for request in requests]

    model = Scripted(script, monkeypatch)
    assert run(model, release, limit=16).metrics["accuracy"] == 1
    assert model.batches == [8, 4] + [2] * 8


def test_one_bad_clip_leaves_its_batch_alone(release, monkeypatch):
    def script(requests):
        if any(request.audio[0].duration_seconds == 1.6 for request in requests):
            raise ValueError("bad clip")
        return [Reply(listener(request)) for request in requests]

    model = Scripted(script, monkeypatch)
    bad = sum(row["duration_sec"] == "1.6" for row in release_rows())
    result = run(model, release, partial=True)
    assert result.details["n_failed"] == bad
    assert result.metrics["n_correct"] == 96 - bad
    assert model.batch_size == 8


def test_reasoning_that_uses_up_the_budget_is_recorded_and_final(release, tmp_path, monkeypatch):
    model = Scripted(lambda requests: [Reply("", "length")] * len(requests), monkeypatch)
    for _ in range(2):
        result = run(model, release, limit=4, out=tmp_path / "run")
    assert model.batches == [4, 4]
    assert (result.details["n_ended_at_budget"], result.metrics["n_error"]) == (4, 0)
    assert "4 of them still empty. Raise --max-new-tokens" in " ".join(result.warnings)


def test_the_warning_about_one_answer(release):
    def warned(model):
        return [w for w in run(model, release).warnings if "nearly always" in w]

    assert "'increase' in 100%" in warned("baseline:majority")[0]
    by_category = warned(lambda request: "decrease" if "echo" in request.text else "increase")
    assert "volume ('increase' in 100%), echo ('decrease' in 100%)" in by_category[0]
    assert warned("baseline:random") == warned(listener) == []


def test_the_baselines(release):
    assert run("baseline:majority", release).metrics["accuracy"] == 0.5
    assert run("baseline:acoustic", release, category="volume").metrics["accuracy"] == 1
    first, again, seeded = (run("baseline:random", release, seed=s) for s in (None, None, 1))
    assert first.breakdowns == again.breakdowns != seeded.breakdowns
    assert 0.3 < first.metrics["increase_ratio_all"] < 0.7


@pytest.mark.parametrize("samples", [np.zeros(48_000), np.ones(1), np.hanning(480)])
def test_the_acoustic_baseline_answers_any_clip(samples):
    from vocaleval.evaluation.benchmarks.vocalgrad.acoustic import direction
    from vocaleval.loaders.audio import Clip

    clip = Clip(samples.astype(np.float32), 48_000)
    assert {direction(official_prompt(c), clip) for c in CATEGORIES} <= {"increase", "decrease"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 0}, "limit= is 0"),
        ({"batch_size": 2.5}, "batch_size= is 2.5"),
        ({"temperature": -1}, "temperature= is -1"),
        ({"temperature": float("nan")}, "temperature= is nan"),
        ({"top_p": 0}, "top_p= is 0"),
        ({"temperature": 0, "seed": 1}, "greedy"),
        ({"limt": 3}, "Unknown option 'limt'. Did you mean 'limit'"),
        ({"dtype": "float16"}, "dtype= does not apply to a function"),
        ({"processor": object()}, "processor= goes with"),
        ({"model": "baseline:acustic"}, "Did you mean 'acoustic'"),
        ({"model": "python:nowhere:answer"}, "No module named 'nowhere'"),
        ({"model": "python:answer"}, "Write python:module:function"),
        ({"model": "magic:model"}, "Unknown model"),
        ({"task": "vocalgard"}, "Did you mean 'vocalgrad'"),
    ],
)
def test_wrong_arguments(release, options, message):
    with pytest.raises(InputError, match=message):
        vocaleval.run(**{"task": "vocalgrad", "model": listener, "data": release} | options)
