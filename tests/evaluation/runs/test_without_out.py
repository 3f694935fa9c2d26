"""Replies that may have cost money or hours are kept, even with no ``--out``."""

import re

import pytest

import vocaleval
from support import cli, read_rows
from support.releases import listener
from vocaleval import InputError, RunError

REVOKED = (401, {"error": {"message": "The key was revoked.", "code": "invalid_api_key"}})


@pytest.fixture
def kept(state_home):
    """Returns the number of replies in each journal that was kept."""

    def kept():
        journals = sorted(state_home.glob("vocaleval/runs/*/vocalgrad/responses.jsonl"))
        return [sum(row["error"] is None for row in read_rows(path)) for path in journals]

    return kept


@pytest.fixture
def ask(run, provider):
    provider.say = lambda call: "increase"

    def ask(spec="openai:m", limit=6, **options):
        url = f"{provider.url}/v1"
        return run(spec, out=None, limit=limit, base_url=url, concurrency=1, **options)

    return ask


@pytest.fixture
def stopped(ask, provider):
    """A hosted run that was stopped after four of its six replies."""
    provider.script = [None] * 4 + [REVOKED]
    with pytest.raises(RunError, match="revoked"):
        ask()
    provider.calls.clear()


def test_a_function_that_finishes_leaves_nothing(run, state_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(listener, out=None, limit=7).metrics["n_rows"] == 7
    assert [path.name for path in tmp_path.iterdir()] == ["release"]
    assert not state_home.exists()


def test_a_function_that_never_answers_leaves_nothing(run, flaky, state_home):
    flaky.fail_after(0)
    with pytest.raises(RunError):
        run(flaky, out=None, limit=4)
    assert not state_home.exists()


def test_a_function_that_fails_resumes_from_the_folder_that_is_named(run, flaky, kept):
    flaky.fail_after(5)
    with pytest.raises(RunError, match="replies are kept in") as raised:
        run(flaky, out=None, limit=8)
    assert kept() == [5]
    flaky.mend()
    folder = re.search(r"kept in (\S+)\.", str(raised.value))[1]
    assert run(flaky, out=folder, limit=8).metrics["n_correct"] == 8
    assert flaky.calls == 5 + 3  # The spot check, and the rest.


def test_the_command_prints_a_folder_that_gives_the_same_score(provider, release):
    job = ("--model", "openai:m", "--base-url", f"{provider.url}/v1", "--data", release)
    done = cli("run", "vocalgrad", *job, "--limit", 4)
    folder = re.search(r"replies are kept in (\S+)", done.stderr)[1]
    assert cli("score", "vocalgrad", folder).stdout == done.stdout


def test_a_stopped_hosted_run_resumes_by_its_command(stopped, ask, provider, kept):
    assert kept() == [4]
    assert ask().metrics["n_rows"] == 6
    assert len(provider.calls) == 1 + 2  # The spot check, and the rest.
    assert kept() == [6]


def test_partial_scores_what_a_stopped_hosted_run_kept(stopped, ask, provider, kept):
    provider.script = [None, REVOKED]
    assert "|replies:partial-4-of-6|" in ask(partial=True).signature
    assert kept() == [4]


@pytest.mark.parametrize("change", [{"spec": "openai:other"}, {"limit": 5}])
def test_another_command_has_its_own_folder(stopped, ask, provider, kept, change):
    rows = ask(**change).metrics["n_rows"]
    assert len(provider.calls) == rows
    assert sorted(kept()) == [4, rows]


def test_a_finished_hosted_run_is_asked_again_and_both_are_kept(ask, provider, kept):
    ask()
    provider.say = lambda call: "decrease"
    assert ask().metrics["increase_ratio_all"] == 0
    assert kept() == [6, 6]


def test_only_the_user_can_read_them(ask, state_home):
    ask()
    assert (state_home / "vocaleval").stat().st_mode & 0o077 == 0


def test_the_default_place_is_under_the_home_folder(ask, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    ask()
    assert len(list(tmp_path.glob("home/.local/state/vocaleval/runs/*/vocalgrad"))) == 1


def test_nothing_is_paid_for_that_cannot_be_kept(ask, provider, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match=r"Replies cannot be kept in .*out=DIR"):
        ask()
    assert provider.calls == []


def test_a_functions_failure_is_reported_even_if_it_cannot_be_kept(
    run, flaky, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    flaky.fail_after(5)
    with pytest.raises(RunError, match=r"3 of 8 clips got no reply.*connection lost"):
        run(flaky, out=None, limit=8)


def test_a_dry_run_keeps_nothing(provider, release, state_home):
    options = {"data": release, "base_url": f"{provider.url}/v1", "dry_run": True}
    assert vocaleval.run("vocalgrad", "openai:m", **options)["vocalgrad"].requests == 96
    assert not state_home.exists()
