"""Files that a release wrote open in every later one. Never edit or regenerate these fixtures."""

import json
import shutil

import pytest

import vocaleval
from support import ROOT, cli, coaching, read_rows
from support.other_releases import affect_release, coach_release, empath


def test_version_1(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/v1", tmp_path, dirs_exist_ok=True)
    data, out = tmp_path / "set", tmp_path / "run"
    stored = json.loads((out / "vocalgrad/results.json").read_text())
    rows = read_rows(out / "vocalgrad/responses.jsonl")
    assert len(vocaleval.load_dataset("vocalgrad", data)) == 24

    # The set's audio is left out, so resuming succeeds only if it has nothing left to ask.
    resumed = vocaleval.run("vocalgrad", "baseline:majority", data=data, out=out, limit=5)
    for result in (resumed["vocalgrad"], vocaleval.score("vocalgrad", out, data)):
        assert result.metrics.items() >= stored["metrics"].items()
        assert result.metrics["n_correct"] == sum(row["id"].endswith("__up") for row in rows)


@pytest.mark.parametrize("folder", ["vocalaffect", "vocalcoach-score@simple"])
def test_version_1_of_the_other_benchmarks(folder, tmp_path):
    run = ROOT / "tests/fixtures/v1/run" / folder
    stored = json.loads((run / "results.json").read_text())
    data = coach_release(affect_release(tmp_path / "data"), tmp_path / "extra")
    result = vocaleval.score(stored["task"], run, data)
    assert result.metrics.items() >= stored["metrics"].items()
    assert result.details["n_absent"] == 0


def test_version_1_of_a_judges_verdicts(tmp_path):
    data = coaching.add_claims(coach_release(tmp_path / "data", tmp_path / "extra"))
    result = vocaleval.score("vocalcoach-claims", ROOT / "tests/fixtures/v1/run", data)
    # Each of two replies finds one of two issues, and fills one of five slots with sound advice.
    assert (result.metrics["dx_strict"], result.metrics["rx_valid"]) == (2 / 4, 2 / 10)


def test_version_1_of_an_export_and_an_audit(tmp_path):
    stored = ROOT / "tests/fixtures/v1"
    result = vocaleval.run("vocalaffect", empath, data=stored / "export")["vocalaffect"]
    assert (result.metrics["n_correct"], result.metrics["n_rows"]) == (7, 7)
    assert cli("report", stored / "run", "--out", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert ("The audio changes nothing" in page, page.count("To run it again")) == (True, 4)


def test_version_1_of_a_probe_and_of_thresholds(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/v1/experiments", tmp_path, dirs_exist_ok=True)
    out = tmp_path / "out"
    page = vocaleval.report(out, tmp_path / "page.html").read_text()
    assert "probes of whisper on 48 clips" in page
    assert "Thresholds of baseline:majority" in page

    journal = out / "vocalgrad@threshold/replies/vocalgrad/responses.jsonl"
    before = journal.read_bytes()
    options = {"category": "volume", "trials": 24, "out": out}
    found = vocaleval.threshold("baseline:majority", tmp_path / "speech", **options)
    assert journal.read_bytes() == before
    assert sum(level["correct"] for level in found.thresholds[0]["levels"]) == 12
