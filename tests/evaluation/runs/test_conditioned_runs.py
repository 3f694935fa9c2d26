"""Runs under ``--condition``: what the model hears, and what keeps them apart from clean runs."""

import base64
import io
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
import soundfile

import vocaleval
from support.calls import hears_mood, write_calls
from support.releases import listener
from support.scripted import blocks, stop
from vocaleval import InputError
from vocaleval.evaluation.runs.export import export_runs


@pytest.fixture
def calls(tmp_path):
    return write_calls(tmp_path)


def scaled(factor):
    def change(samples, sample_rate, rng):
        return samples * factor

    return change


def test_the_model_hears_the_changed_audio(calls):
    peaks = []

    def model(request):
        peaks.append(np.abs(request.audio[0].samples).max())
        return "calm"

    vocaleval.run(calls, model, limit=1)
    vocaleval.run(calls, model, limit=1, condition="gain:-20")
    assert peaks[1] == pytest.approx(peaks[0] / 10)


def test_every_clip_of_a_request_is_changed(singing):
    heard = []

    def model(request):
        heard.append([clip.samples.any() for clip in request.audio])
        return "A"

    vocaleval.run("vocalcoach-pairwise", model, condition="silence", limit=1, **singing)
    assert heard[0] == [False, False]


def test_a_clean_signature_gains_only_the_condition(calls):
    clean = vocaleval.run(calls, hears_mood)["complaints"]
    changed = vocaleval.run(calls, hears_mood, condition="Telephone + gain:-3dB")["complaints"]
    assert changed.signature.replace("|condition:telephone+gain:-3", "") == clean.signature
    assert "changed by the condition telephone+gain:-3" in changed.warnings[0]


@pytest.mark.parametrize("second", ["a", "b"])
def test_compare_pairs_it_with_a_clean_run(calls, tmp_path, second):
    clean = vocaleval.run(calls, hears_mood, out=tmp_path / "a")
    silent = vocaleval.run(calls, hears_mood, out=tmp_path / second, condition="silence")
    folders = tmp_path / "a/complaints", tmp_path / second / "complaints@silence"
    for sides in ((clean, silent), folders):
        found = vocaleval.compare(*sides)
        assert (found.comparisons[0].difference, found.comparisons[0].verdict) == (-1, "worse")
        assert ("condition", "silence") in [(s["setting"], s["candidate"]) for s in found.settings]


def test_it_resumes_scores_and_has_its_own_board(release, tmp_path):
    out, options = tmp_path / "out", {"data": release, "limit": 12}
    vocaleval.run("vocalgrad", "baseline:random", out=out, **options)
    first = vocaleval.run("vocalgrad", "baseline:random", out=out, condition="noise:-5", **options)
    stop(folder := out / "vocalgrad@noise--5", 5)
    again = vocaleval.run("vocalgrad", "baseline:random", out=out, condition="noise:-5", **options)
    assert again["vocalgrad"].metrics == first["vocalgrad"].metrics
    assert vocaleval.score("vocalgrad", folder).signature == first["vocalgrad"].signature
    assert "condition" not in vocaleval.score("vocalgrad", out).signature
    vocaleval.report(out, out=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert len(re.findall("<h3>vocalgrad.*a sample of 12", page)) == 2
    assert any("--condition noise:-5" in command for command in blocks(page, "command"))


def test_score_does_not_choose_between_conditions(calls, tmp_path):
    for name in ("silence", "gain:3"):
        vocaleval.run(calls, hears_mood, out=tmp_path / "out", condition=name, limit=4)
    with pytest.raises(InputError, match="complaints@gain-3, complaints@silence"):
        vocaleval.score("complaints", tmp_path / "out")


@pytest.mark.parametrize("task", ["vocalgrad", "vocalaffect", "vocalcoach-top3", "own"])
def test_no_file_of_the_run_is_scored_as_clean(task, release, affect, singing, calls, tmp_path):
    given = {"vocalgrad": {"data": release}, "vocalaffect": {"data": affect}, "own": {}}
    options, task = given.get(task, singing), calls if task == "own" else task
    vocaleval.run(task, "baseline:majority", out=tmp_path / "out", condition="silence", **options)
    export_runs(tmp_path / "out", tmp_path / "export")
    copy = shutil.copy(next(tmp_path.glob("out/*/responses.jsonl")), tmp_path / "copy.jsonl")
    exported = list(tmp_path.glob("export/vocalcoach*/*")) or [tmp_path / "export"]
    for file in (*exported, copy):
        result = vocaleval.score(task, file, options.get("data"))
        assert "|condition:silence|" in result.signature
        assert "changed by the condition silence" in result.warnings[0]


def test_two_functions_with_one_name_share_nothing(calls, tmp_path):
    def run(factor, out):
        results = vocaleval.run(
            calls, "baseline:random", out=tmp_path / out, condition=scaled(factor)
        )
        return results["complaints"]

    first = run(0.5, "a")
    assert run(0.5, "a").signature == first.signature
    assert run(0.25, "b").signature != first.signature
    with pytest.raises(InputError, match="own-change no longer gives the samples"):
        run(0.25, "a")


def test_another_task_gets_no_reply_from_another_function(singing, tmp_path):
    def hashes(task, factor):
        out = tmp_path / "out"
        result = vocaleval.run(
            task, "baseline:random", out=out, condition=scaled(factor), **singing
        )
        assert result[task].details["n_failed"] == 0
        (journal,) = out.glob(f"{task}@*/responses.jsonl")
        return set(re.findall(r'"condition_hash": "(\w+)"', journal.read_text()))

    first = hashes("vocalcoach-top3", 0.5)
    assert first
    assert first.isdisjoint(hashes("vocalcoach-score", 0.25))


def test_a_faulty_function_is_refused_before_the_model_is_asked(calls):
    with pytest.raises(InputError, match="must take samples, sample_rate and rng"):
        vocaleval.run(calls, pytest.fail, condition=lambda samples: samples)


def test_opening_a_folder_never_imports_the_function(release, tmp_path, monkeypatch):
    (tmp_path / "my_line.py").write_text("def half(samples, rate, rng):\n    return samples / 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    out, spec = tmp_path / "out", "gain:3+python:my_line:half"
    first = vocaleval.run("vocalgrad", listener, data=release, out=out, limit=4, condition=spec)
    del sys.modules["my_line"]
    assert vocaleval.score("vocalgrad", out).signature == first["vocalgrad"].signature
    vocaleval.report(out, out=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "my_line" not in sys.modules
    assert "<audio" not in page
    assert "changed by your own function" in page
    assert spec in shlex.split(blocks(page, "command")[0])


@pytest.mark.parametrize("condition", ["silence", scaled(0)])
def test_cards_play_what_the_model_heard(calls, tmp_path, condition):
    results = vocaleval.run(calls, hears_mood, limit=2, condition=condition)
    vocaleval.report(results, out=tmp_path / "page.html")
    clips = re.findall('data:audio/flac;base64,([^"]+)', (tmp_path / "page.html").read_text())
    assert len(clips) == 2
    assert not any(soundfile.read(io.BytesIO(base64.b64decode(clip)))[0].any() for clip in clips)


def says_whether_silent(request):
    return "I am angry" if request.audio[0].samples.any() else ""


def repeats_the_words(request):
    return "angry" if "I am angry" in request.text else "calm"


def test_a_cascade_transcribes_the_changed_audio(calls, tmp_path):
    model = f"cascade:python:{__name__}:says_whether_silent+python:{__name__}:repeats_the_words"
    for condition, shown in ((None, "I am angry"), ("silence", "(no words)")):
        results = vocaleval.run(calls, model, out=tmp_path / "out", condition=condition, limit=2)
        page = vocaleval.report(results, tmp_path / "page.html").read_text()
        assert page.count(f"Transcript</p><pre>{shown}</pre>") == 2
