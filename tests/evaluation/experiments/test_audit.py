"""The listening audit, with models that listen, ignore the audio, guess, and pick the first."""

import json
import re
import sys
import types

import pytest
from scipy import stats

import vocaleval
from support import cli
from support.other_releases import coach, empath
from support.releases import listener


@pytest.fixture
def audit(monkeypatch):
    def run(model, data, *more, task="vocalgrad"):
        if callable(model):
            monkeypatch.setitem(sys.modules, "theirs", types.SimpleNamespace(answer=model))
        spec = "python:theirs:answer" if callable(model) else model
        done = cli("audit", task, "--model", spec, "--data", data, "--json", *more)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_model_that_listens(audit, release, tmp_path):
    heard = []

    def model(request):
        heard.append((len(request.audio[0].samples), bool(request.audio[0].samples.any())))
        return listener(request)

    found = audit(model, release, "--out", tmp_path / "run")
    assert (found["uses_audio"], found["finding"], found["items"]) == (True, "uses_audio", 96)
    real, silence, other, order = found["conditions"].values()
    assert (real["value"], silence["value"], silence["changed_answers"]) == (1, 0.5, 0.5)
    assert 0.35 < other["value"] < 0.65
    assert other["changed_answers"] == pytest.approx(1 - other["value"])
    assert (order["changed_answers"], found["first_option_share"]) == (0, 0.5)
    assert heard[96:192] == [(length, False) for length, _ in heard[:96]]
    assert sorted(heard[192:288]) == sorted(heard[:96])

    again = ("--out", tmp_path / "run", "--accept-changes")
    assert audit(model, release, *again) == found
    assert len(heard) == 4 * 96
    assert audit(model, release, *again, "--seed", 1)["conditions"] != found["conditions"]
    assert len(heard) == 5 * 96


def test_a_functions_finished_audit_is_not_repeated(release, tmp_path):
    options = {"data": release, "limit": 4, "out": tmp_path}
    vocaleval.audit("vocalgrad", listener, **options)
    with pytest.raises(vocaleval.InputError, match="already holds this work, finished"):
        vocaleval.audit("vocalgrad", listener, **options)


def test_the_controls_are_corrected_together(audit, release):
    """Silence loses the 6 rising clips of 12, which alone would be significant: 2 / 2**6."""
    found = audit(listener, release, "--limit", 12)
    assert found["conditions"]["other_audio"]["loss"] <= 0.5  # So no control has a lower p-value.
    assert found["conditions"]["silence"]["p_value"] == 3 * 2 / 2**6
    assert found["uses_audio"] is False


def test_a_model_that_ignores_the_audio(audit, release):
    found = audit("baseline:majority", release)
    assert (found["uses_audio"], found["finding"]) == (False, "changes_nothing")
    errors = stats.norm.isf(0.05 / 3 / 2) + stats.norm.ppf(0.8)  # One of three tests, at 80% power.
    # Two independent coins on 96 clips differ with a standard error of 7.2 points.
    assert found["detectable_effect"] == pytest.approx(errors * (0.5 / 96) ** 0.5, rel=0.02)


def test_a_model_that_guesses(audit, release):
    found = audit("baseline:random", release)
    assert (found["uses_audio"], found["finding"]) == (False, "changes_not_for_the_better")


def test_a_model_that_picks_the_first_option(audit, release, affect, singing):
    def first(request):
        return (
            re.search(r'word: "(\w+)|labels: (\w+)|\n- ([A-Z]+):|(Audio A)', request.text)[0]
            .split()[-1]
            .strip('":')
        )

    more = ("--audio-dir", singing["audio_dir"])
    for found in (
        audit(first, release),
        audit(first, affect, task="vocalaffect"),
        audit(first, singing["data"], *more, task="vocalcoach-segment"),
        audit(lambda _: "A", singing["data"], *more, task="vocalcoach-pairwise"),
    ):
        assert (found["uses_audio"], found["finding"]) == (False, "changes_nothing")
        assert (
            found["conditions"]["other_order"]["changed_answers"]
            == found["first_option_share"]
            == 1
        )


def test_noticing_silence_is_not_listening(audit, release):
    found = audit(lambda r: "increase" if r.audio[0].samples.any() else "I hear nothing.", release)
    assert found["conditions"]["silence"]["p_value"] < 0.001
    assert found["uses_audio"] is False


def test_a_request_that_fails_under_a_control_is_not_evidence(audit, release):
    def fragile(request):
        samples = request.audio[0].samples
        return "increase" if samples.any() or len(samples) > 9000 else 1 / 0

    with pytest.raises(vocaleval.RunError, match="28 of 96 clips got no reply"):
        vocaleval.audit("vocalgrad", fragile, data=release)
    found = audit(fragile, release, "--partial")
    assert (found["finding"], found["conditions"]["silence"]["loss"]) == ("changes_nothing", 0)
    assert "leaves out 28 clips" in found["warnings"][0]


def test_the_other_benchmarks(audit, affect, singing):
    def hearing(request):
        return empath(request) if request.audio[0].samples.any() else "neutral"

    assert audit(hearing, affect, task="vocalaffect")["uses_audio"] is True
    more = ("--audio-dir", singing["audio_dir"])
    pairs = audit(coach, singing["data"], *more, task="vocalcoach-pairwise")["conditions"]
    assert (pairs["other_order"]["value"], pairs["other_order"]["changed_answers"]) == (1, 0)
    assert (
        "other_order"
        not in audit(coach, singing["data"], *more, task="vocalcoach-score")["conditions"]
    )
    assert (
        audit(coach, singing["data"], *more, task="vocalcoach-top3")["finding"] == "changes_nothing"
    )
    refused = cli("audit", "vocalcoach-claims", "--model", "baseline:random")
    assert (refused.exit_code, "--mismatched" in refused.stderr) == (2, True)


def test_the_table(release):
    shown = cli("audit", "vocalgrad", "--model", "baseline:majority", "--data", release).stdout
    assert "another item's audio" in shown
    assert "could have detected a gain of about 24 points" in shown
