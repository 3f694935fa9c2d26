"""The commands that a report shows are run, and must give the same result."""

import shlex
from pathlib import Path

import pytest

import vocaleval
from support import cli, coaching, read_rows
from support.calls import write_calls
from support.scripted import blocks, stored_result


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def repeat(page):
    """Run the last command on a page. It writes to DIR."""
    done = cli(*shlex.split(blocks(page, "command")[-1])[1:])
    assert done.exit_code == 0, done.stderr


def assert_repeated(folder):
    first, again = (stored_result(Path(home, folder)) for home in ("a", "DIR"))
    for field in ("model", "metrics", "intervals", "signature"):
        assert again[field] == first[field]


def test_a_hosted_models_options(provider, affect, report):
    options = ("--base-url", provider.url, "--limit", 5, "--max-new-tokens", 9, "--seed", 3)
    cli("run", "vocalaffect", "--model", "openai:it's", "--data", affect, "--out", "a", *options)
    repeat(report("a", "--no-audio"))
    first, again = (read_rows(Path(name, "vocalaffect/responses.jsonl")) for name in ("a", "DIR"))
    assert {row["request_hash"] for row in first} == {row["request_hash"] for row in again}


def test_an_interval_over_clips(release, report):
    options = ("--data", release, "--interval", "clip", "--category", "echo", "--name", "my model")
    cli("run", "vocalgrad", "--model", "python:support.scripted:strong", "--out", "a", *options)
    repeat(report("a", "--no-audio"))
    assert_repeated("vocalgrad")


def test_a_variant(release, report):
    options = {"data": release, "variant": "order-swap", "limit": 12, "out": "a"}
    vocaleval.run("vocalgrad", "python:support.scripted:strong", **options)
    repeat(report("a", "--no-audio"))
    assert_repeated("vocalgrad@order-swap")


def test_a_judge_and_its_mismatched_control(provider, singing, report):
    coaching.add_claims(singing["data"])
    options = {"judge": "python:support.coaching:judge", "mismatched": True, "out": "a"}
    vocaleval.run("vocalcoach-claims", "python:support.coaching:oracle", **options, **singing)
    repeat(report("a", "--no-audio"))
    assert_repeated("vocalcoach-claims")
    assert stored_result(Path("DIR/vocalcoach-claims"))["metrics"]["listening_gap"] > 0


def test_an_audit(release, report):
    model = "python:support.scripted:strong"
    options = ("--data", release, "--limit", 12, "--seed", 4, "--out", "a")
    cli("audit", "vocalgrad", "--model", model, *options)
    page = report("a", "--no-audio").partition('<section id="run-')[0]
    assert f"vocalgrad: {model}, on 12 clips" in page
    repeat(page)
    first, again = (Path(name, "vocalgrad@audit/audit.json").read_text() for name in ("a", "DIR"))
    assert again == first


def test_an_own_task_comes_with_its_file(tmp_path, report):
    vocaleval.run(write_calls(tmp_path / "own"), "baseline:random", out="a")
    page = report("a", "--no-audio")
    Path("complaints.yaml").write_text(blocks(page, "task-file")[0])
    repeat(page)
    assert_repeated("complaints")


def test_no_command_is_shown_for_a_model_that_only_python_had(release, report):
    vocaleval.run("vocalgrad", lambda request: "increase", data=release, limit=4, out="a")
    page = report("a", "--no-audio")
    assert blocks(page, "command") == []
    assert "only the same Python call repeats it" in page
