"""Intervals and diagnoses in results, and ``compare``."""

import csv
import io
import json
import shutil
import zlib

import numpy as np
import pytest
import soundfile
from scipy import stats

import vocaleval
from support import cli, coaching, write_rows
from support.other_releases import coach, empath, real_releases
from support.releases import listener, official_rows, row_id


def patchy(request):
    """Right, but for a third of the clips."""
    slips = zlib.crc32(request.audio[0].samples.tobytes()) % 3 == 0
    return (
        ("increase" if "decrease" in listener(request) else "decrease")
        if slips
        else listener(request)
    )


def run(model, data, out=None, task="vocalgrad", **options):
    return vocaleval.run(task, model, data=data, out=out, **options)[task]


def compared(*arguments):
    done = cli("compare", *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_the_full_release_is_resampled_by_speaker(tmp_path):
    rows, other = official_rows(), {"increase": "decrease", "decrease": "increase"}
    good = {f"p{n}" for n in range(200, 290)}
    replies = [
        {"id": row_id(r), "response": r["label"] if r["speaker_id"] in good else other[r["label"]]}
        for r in rows
    ]
    path = write_rows(tmp_path / "r.jsonl", replies)
    by_speaker = [name in good for name in {row["speaker_id"] for row in rows}]
    expected = stats.ttest_1samp(np.array(by_speaker, float), 0).confidence_interval()
    result = vocaleval.score("vocalgrad", path)
    assert result.intervals["accuracy"] == pytest.approx(list(expected), abs=0.021)
    assert result.details["twins_both_right"] == np.mean(by_speaker)

    shown = cli("score", "vocalgrad", path, "--interval", "clip").stdout
    low, high = np.array(stats.binom.interval(0.95, 21_600, np.mean(by_speaker))) / 21_600
    assert f"{low:.1%} to {high:.1%}" in shown
    assert "binomial, over 21,600 clips" in shown


def test_too_few_speakers_give_no_interval_and_say_why(release):
    assert run(listener, release).intervals == {}
    shown = cli("run", "vocalgrad", "--model", "baseline:majority", "--data", release).stdout
    assert "at least 5 speakers, and this sample has 2" in shown


def test_a_constant_answer_is_named_and_earns_no_twin(speakers):
    result = run("baseline:majority", speakers)
    expected = stats.binomtest(144, 288).proportion_ci(method="wilson")
    assert result.intervals["accuracy"] == pytest.approx(list(expected))
    assert result.details["diagnosis"]["findings"] == ["constant_answer", "no_better_than_majority"]
    assert (result.details["twins_both_right"], result.details["n_twins"]) == (0, 144)
    assert run(listener, speakers).details["diagnosis"]["findings"] == []


def test_every_headline_metric_has_an_interval(affect, tmp_path):
    data = real_releases(tmp_path / "real")
    for path in (*data.glob("audio/**/*.*"), *data.glob("singing/*")):
        soundfile.write(
            path,
            np.random.default_rng(zlib.crc32(path.name.encode())).random(800),
            2,  # So low a rate makes a short file last past every segment.
            format="WAV",
        )
    options = {"data": data, "audio_dir": data / "singing", "judge": coaching.judge}
    results = {
        **vocaleval.run("vocalaffect", "baseline:random", data=affect),
        **vocaleval.run("vocalcoach", "baseline:random", **options),
    }
    assert {name: list(result.intervals)[:4] for name, result in results.items()} == {
        "vocalaffect": ["accuracy", "accuracy_all"],
        "vocalcoach-top3": ["macro_f1"],
        "vocalcoach-segment": ["macro_f1"],
        "vocalcoach-pairwise": ["direct_pairwise_accuracy"],
        "vocalcoach-score": ["score_pairwise_accuracy"],
        "vocalcoach-claims": ["dx_strict", "dx_hit", "rx_valid", "e2e"],
    }
    for result in results.values():
        for metric, (low, high) in result.intervals.items():
            assert 0 <= low <= result.metrics[metric] <= high <= 1
            assert low < high


def test_position_and_ties(singing):
    def findings(model, task):
        return run(model, task=task, **singing).details["diagnosis"]["findings"]

    assert "position_bias" in findings(lambda _: "A", "vocalcoach-pairwise")
    assert findings(coach, "vocalcoach-pairwise") == findings(coach, "vocalcoach-score") == []
    assert "tied_scores" in findings("baseline:majority", "vocalcoach-score")


def test_compare(speakers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = run(patchy, speakers, "patchy")
    run(listener, speakers, "best")
    run(patchy, speakers, "part", limit=100, max_new_tokens=9)
    found = compared("patchy", "best", "part")
    better, same = found["comparisons"]
    assert (better["task"], better["metric"]) == ("vocalgrad", "accuracy")
    assert (better["baseline"], better["candidate"], better["verdict"]) == (
        "patchy",
        "best",
        "better",
    )
    assert better["difference"] == pytest.approx(1 - first.metrics["accuracy"])
    assert 0 < better["interval"][0] < better["difference"] < better["interval"][1]
    # All twelve speakers gain, and there are two comparisons.
    assert (better["p_unadjusted"], better["p_value"]) == (2 / 2**12, 4 / 2**12)
    assert (same["difference"], same["p_value"], same["items"]) == (0, 1, 100)
    assert same["interval"][0] < 0 < same["interval"][1]
    settings = {s["setting"] for s in found["settings"] if s["run"] == "part"}
    assert settings == {"max_new_tokens", "retry_max_new_tokens", "limit"}

    assert cli("compare", "patchy", "best", "part", "--fail-on-regression").exit_code == 0
    assert cli("compare", "best", "patchy").exit_code == 0
    failed = cli("compare", "best", "patchy", "--fail-on-regression")
    assert (failed.exit_code, "worse" in failed.stdout, "What differs" in failed.stdout) == (
        1,
        True,
        True,
    )


def test_tables_keep_names_as_text(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = r"=a|b_<i>&\x"
    run(listener, release, "first"), run(patchy, release, name)
    shown = {
        f: cli("compare", "first", name, "--format", f).stdout for f in ("markdown", "csv", "latex")
    }
    assert r"| =a\|b\_\<i\>\&\\x |" in shown["markdown"]
    assert r"=a\textbar{}b\_\textless{}i\textgreater{}\&\textbackslash{}x & " in shown["latex"]
    (row,) = csv.DictReader(io.StringIO(shown["csv"]))
    assert row["verdict"] == "too little data to tell"
    assert (row["candidate"], float(row["difference"]) < 0, row["interval_low"]) == (
        f"'{name}",
        True,
        "",
    )


def test_runs_on_different_data_are_refused(release, speakers, affect, tmp_path):
    run(listener, release, tmp_path / "a"), run(listener, speakers, tmp_path / "b", limit=4)
    run(empath, affect, tmp_path / "c", "vocalaffect")
    shutil.copyfile(affect / "audio/010.wav", affect / "audio/020.wav")
    run(empath, affect, tmp_path / "d", "vocalaffect")
    cases = {
        "ab": "different data",
        "cd": "the audio of '020'",
        "ac": "no scored task",
        "a": "two run",
        "az": "not a folder",
    }
    for names, message in cases.items():
        done = cli("compare", *(tmp_path / name for name in names))
        assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


def test_failing_on_clips_cannot_hide_a_regression(affect, tmp_path):
    def timid(request):
        return empath(request) if "angry" in empath(request) else "No idea."

    (
        run(empath, affect, tmp_path / "a", "vocalaffect"),
        run(timid, affect, tmp_path / "b", "vocalaffect"),
    )
    verdicts = {
        c["metric"]: c["verdict"] for c in compared(tmp_path / "a", tmp_path / "b")["comparisons"]
    }
    assert verdicts == {"accuracy": "no clear difference", "accuracy_all": "worse"}


def test_every_coaching_task_compares(singing, tmp_path):
    coaching.add_claims(singing["data"])
    for name, model in (("a", "baseline:majority"), ("b", coach)):
        vocaleval.run("vocalcoach", model, out=tmp_path / name, judge=coaching.judge, **singing)
    found = compared(tmp_path / "a", tmp_path / "b")["comparisons"]
    assert len(found) == 8
    for entry in found:
        a, b = (vocaleval.score(entry["task"], tmp_path / n).metrics[entry["metric"]] for n in "ab")
        assert entry["difference"] == pytest.approx(b - a)
