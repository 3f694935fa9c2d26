"""What a report holds, and which folders it takes."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, coaching, scripted
from support.other_releases import coach, empath, hertz_of
from support.releases import listener, release_rows, row_id
from vocaleval.evaluation.report import page as pages


def silent_on_short_clips(request):
    return "Hm." if len(request.audio[0].samples) == 8000 else listener(request)


def cards(text):
    return re.findall(r"<article .*?</article>", text, re.DOTALL)


def test_audio_is_what_the_model_heard_and_fills_its_budget(release, report, tmp_path, monkeypatch):
    vocaleval.run("vocalgrad", silent_on_short_clips, data=release, out=tmp_path / "run")
    without = report(tmp_path / "run", "--no-audio")
    assert "data:audio" not in without
    budget = len(without.encode()) + 350_000
    monkeypatch.setattr(pages, "_PAGE_BYTES", budget)
    text = report(tmp_path / "run")
    assert budget - 90_000 < len(text.encode()) <= budget
    heard = [card for card in cards(text) if "data:audio/" in card]
    assert len(heard) > 3
    assert all('data-outcome="unparsed"' in card for card in heard)
    assert all(row_id(row) in text for row in release_rows())

    name = re.search("<code>(.*?)</code>", heard[0])[1]
    embedded = base64.b64decode(re.search(r"data:audio/flac;base64,([^\"]+)", heard[0])[1])
    original = soundfile.read(release / f"audio/00000/{name}.wav")[0]
    np.testing.assert_array_equal(soundfile.read(io.BytesIO(embedded))[0], original)


def test_recordings_that_are_not_redistributed_need_asking_for(singing, report, tmp_path):
    vocaleval.run("vocalcoach-top3", coach, out=tmp_path / "run", **singing)
    shareable, private = report(tmp_path / "run"), report(tmp_path / "run", "--all-audio")
    assert shareable.count('src="data:audio/') == 2
    assert private.count('src="data:audio/') == 6
    assert "may not be shared" not in shareable
    assert "may not be shared" in private.partition("</header>")[0]


def test_coaching_metrics_are_explained_and_plotted_as_in_the_table(singing, report, tmp_path):
    coaching.add_claims(singing["data"])
    options = {"judge": coaching.judge, "out": tmp_path / "run"}
    vocaleval.run("vocalcoach-claims", coaching.template, **options, **singing)
    page = report(tmp_path / "run")
    for metric in ("dx_strict", "dx_hit", "rx_valid", "e2e"):
        assert re.search(f'<td>{metric}<div class="quiet meaning">\\w', page)
    # One of each reply's two corrections is sound, and each recording has five slots.
    assert re.search(r'(?s)<td>rx_valid<.*?"number">(.*?)<', page)[1] == "20.0%"
    assert re.search(r'(?s)"row">VALID<.*?"number".*?>(.*?)<', page)[1] == "20.0%"
    assert "data:audio/" in cards(page)[0]


def test_a_real_folder(three_runs, release, report, tmp_path):
    runs = shutil.copytree(three_runs, tmp_path / "runs")
    (runs / "notes.txt").write_text("To do")
    (runs / "twin/vocalgrad/results.json").write_text('{"format_version": 1, "task"')
    vocaleval.audit("vocalgrad", listener, data=release, limit=4, out=runs / "audit")
    (runs / "audit/vocalgrad@audit/audit.json").unlink()
    page = report(*runs.iterdir(), "--no-audio")
    assert re.findall(r"<h2>vocalgrad: (\w+)", page) == ["strong", "weaker"]
    for name in ("notes.txt", "twin/vocalgrad", "audit/vocalgrad@audit"):
        assert f"{runs / name} is skipped" in page


@pytest.mark.parametrize("field", ["metrics", "details", "signature"])
def test_a_result_with_an_emptied_field_is_skipped(three_runs, report, tmp_path, field):
    runs = shutil.copytree(three_runs, tmp_path / "runs")
    stored = scripted.stored_result(runs / "twin/vocalgrad") | {field: None}
    (runs / "twin/vocalgrad/results.json").write_text(json.dumps(stored))
    assert "results.json is damaged" in report(runs / "twin", runs / "strong", "--no-audio")


def test_each_moved_set_can_be_given_a_place(release, affect, report, tmp_path):
    run = tmp_path / "run"
    vocaleval.run("vocalgrad", listener, data=release, limit=4, out=run)
    vocaleval.run("vocalaffect", empath, data=affect, limit=7, out=run)
    speech, moods = release.rename(tmp_path / "speech"), affect.rename(tmp_path / "moods")
    page = report(run)
    assert "100.0%" in page
    assert len(cards(page)) == 11
    assert "data:audio/" not in page
    assert "--data" in page
    for places in ([speech, moods], [f"vocalaffect={moods}", f"vocalgrad={speech}"]):
        page = report(run, *(f"--data={place}" for place in places))
        assert page.count('src="data:audio/') == 11
        assert f"--data {moods}" in page

    assert "nowhere was not used" in report(run, "--data", tmp_path / "nowhere")


def test_data_replaces_a_set_whose_audio_is_gone(release, report, tmp_path):
    run = tmp_path / "whisper@v2-probe"  # A run's folder may have any name.
    vocaleval.run("vocalgrad", listener, data=release, limit=4, out=run)
    vocaleval.audit("vocalgrad", listener, data=release, limit=4, out=run)
    copy = shutil.copytree(release, tmp_path / "copy")
    assert f"--data {copy} was not used" in report(run, "--data", copy, "--no-audio")
    for path in release.rglob("*.wav"):
        path.unlink()
    page = report(run, "--data", copy)
    assert page.count('src="data:audio/') == 4
    assert [f"--data {copy} " in line for line in scripted.blocks(page, "command")] == [True] * 2


def test_a_score_on_part_of_a_run_shows_no_command(three_runs, tmp_path):
    echo = vocaleval.score("vocalgrad", three_runs / "strong", category="echo")
    page = vocaleval.report(echo, tmp_path / "page.html", audio=False).read_text()
    assert "288 clips" in page
    assert scripted.blocks(page, "command") == []


def test_a_rating_with_nothing_to_compare_is_not_right(singing, tmp_path):
    def rates_one_take(request):
        is_rated = hertz_of(request.audio[0].samples, request.audio[0].sample_rate) == 400
        return '{"quality_score_0_5": 4}' if is_rated else "No idea."

    results = vocaleval.run("vocalcoach-score", rates_one_take, **singing)
    page = vocaleval.report(results, tmp_path / "page.html", audio=False).read_text()
    assert set(re.findall(r'data-outcome="(\w+)"', page)) == {"answered", "unparsed"}
    assert "Coverage is the share of triplets" in page


def test_no_other_file_is_written_over(three_runs):
    journal = three_runs / "twin/vocalgrad/responses.jsonl"
    for flag, message in (("--out", "is not a page"), ("--figures", "is a file")):
        refused = cli("report", three_runs, flag, journal)
        assert refused.exit_code == 2
        assert message in refused.stderr
