"""A run today makes the first release's requests, and gets its replies and its scores.

Seeds are derived differently, so `baseline:random` has only its requests compared.

Never edit or regenerate these fixtures.
"""

import json

import pytest
import transformers

import vocaleval
from support import ROOT, cli, coaching, read_rows
from vocaleval.evaluation.benchmarks.vocalcoach.judge import sheet
from vocaleval.evaluation.benchmarks.vocalcoach.judge.store import finished_judges

RELEASED = ROOT / "tests/fixtures/v1/released"
MODEL = RELEASED / "model"  # A tiny Qwen2-Audio in float32, whose config.json names no dtype.
RUNS = {
    "random": ("vocalgrad", "baseline:random", {"seed": 3}),
    "emotion": ("vocalaffect", "baseline:random", {}),
    "segments": ("vocalcoach-segment", "baseline:random", {"partial": True}),
    "top3": ("vocalcoach-top3", "baseline:random", {"partial": True}),
    "greedy": ("vocalgrad", MODEL, {"max_new_tokens": 4}),
    "choices": ("vocalgrad", MODEL, {"answer": "choices"}),
    "memory": ("vocalgrad", None, {"max_new_tokens": 4}),
}


def run(name, data, out):
    task, model, options = RUNS[name]
    if model is None:
        model = transformers.AutoModelForMultimodalLM.from_pretrained(MODEL)
        options = options | {"processor": transformers.AutoProcessor.from_pretrained(MODEL)}
    vocaleval.run(task, model, data=data, out=out, **options)


def assert_same_rows(folder, released, unlike=()):
    ours, theirs = (
        {row["id"]: row for row in read_rows(next(place.glob("*/responses.jsonl")))}
        for place in (folder, released)
    )
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        row = ours[name]
        assert row.keys() >= expected.keys()
        for key in expected.keys() - {"latency_seconds", "choice_scores", "request_hash", *unlike}:
            assert row[key] == expected[key], key
        assert row["choice_scores"] == pytest.approx(expected["choice_scores"], abs=1e-3)


def assert_holds(document, released):
    """Check that all that was released is still there, at any depth."""
    if isinstance(released, dict):
        for key in released:
            assert_holds(document[key], released[key])
    elif isinstance(released, list):
        for entry, expected in zip(document, released, strict=True):
            assert_holds(entry, expected)
    else:
        assert document == pytest.approx(released, abs=1e-3)


def stored(folder, name):
    return json.loads(next(folder.glob(f"*/{name}")).read_text())


def assert_same_prompt(folder, released):
    ours, theirs = (stored(place, "run.json")["prompt"] for place in (folder, released))
    assert ours["sha256"] == theirs["sha256"]


@pytest.mark.parametrize("name", ["random", "emotion", "segments", "top3"])
def test_a_task_makes_the_releases_requests(name, data, tmp_path):
    run(name, data, out := tmp_path / "run")
    assert_same_rows(out, RELEASED / name, unlike=["response"])
    assert_same_prompt(out, RELEASED / name)


@pytest.mark.parametrize("name", ["greedy", "choices", "memory"])
def test_a_model_gives_what_it_gave_under_the_release(name, data, tmp_path):
    run(name, data, out := tmp_path / "run")
    assert_same_rows(out, RELEASED / name)
    assert_same_prompt(out, RELEASED / name)
    ours, theirs = (stored(place, "results.json") for place in (out, RELEASED / name))
    assert_holds(ours["metrics"], theirs["metrics"])


def audit(data, out):
    options = ("--model", "baseline:random", "--data", data, "--out", out)
    assert cli("audit", "vocalgrad", *options).exit_code == 0
    return out / "vocalgrad@audit"


def test_an_audits_controls_keep_their_folders_and_requests(data, tmp_path):
    folder = audit(data, tmp_path)
    controls = list((RELEASED / "audit/vocalgrad@audit").glob("*/"))
    assert len(controls) == 4
    for control in controls:
        assert_same_rows(folder / control.name, control, unlike=["response"])
        assert_same_prompt(folder / control.name, control)


def judged(data, out, provider):
    provider.say = lambda call: coaching.verdict(call.texts[0])
    options = {"judge": "openai:judge", "judge_url": provider.url, "partial": True}
    vocaleval.run("vocalcoach-claims", "baseline:majority", data=data, out=out, **options)
    (judge,) = finished_judges(out)
    return judge


def test_a_judge_keeps_its_jobs_and_its_verdicts(data, provider, tmp_path):
    judge = judged(data, tmp_path / "run", provider)
    (released,) = finished_judges(RELEASED / "judged")
    assert_same_rows(judge.folder.parent, released.folder.parent)
    ours, theirs = (
        {row["id"]: row for row in read_rows(found.folder / "verdicts.jsonl")}
        for found in (judge, released)
    )
    assert ours == {name: row for name, row in theirs.items() if row["reply"] is not None}


def test_a_released_judges_cases_keep_their_names():
    (released,) = finished_judges(RELEASED / "judged")
    assert sorted(sheet.cases(released.judgement())) == (RELEASED / "cases.txt").read_text().split()
