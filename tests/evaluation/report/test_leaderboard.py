"""Which runs are ranked together, in what order, and with which numbers."""

import csv
import io
import json
import re
import shlex
import shutil

import pandas
import pytest
import soundfile

import vocaleval
from support import cli, coaching, read_rows, scripted
from support.calls import hears_mood, write_calls
from support.other_releases import affect_release, coach, empath, hertz_of
from support.releases import listener, ramp, release_rows, write_release
from support.scripted import stop, stored_result
from vocaleval.evaluation.api.reports import leaderboards
from vocaleval.evaluation.report.boards.board import BoardEntry, BoardScore
from vocaleval.evaluation.report.boards.ranking import ranked


def run_rows(*arguments, **options):
    frame = vocaleval.leaderboard(*arguments, **options)
    return frame[frame.kind == "run"].set_index("name")


def test_every_number_is_the_stored_one(three_runs):
    rows = run_rows(three_runs, by_category=True)
    assert set(rows.index) == {"strong", "twin", "weaker"}
    for name, row in rows.iterrows():
        stored = stored_result(three_runs / name / "vocalgrad")
        assert row.score == stored["metrics"]["accuracy"]
        assert [row.score_low, row.score_high] == stored["intervals"]["accuracy"]
        assert row["accuracy/echo"] == stored["breakdowns"]["by_category"]["echo"]["accuracy"]
        assert row.signature == stored["signature"]
        assert row.coverage == 1


def test_the_verdicts_are_those_of_compare(three_runs):
    rows = run_rows([three_runs / "strong", three_runs / "weaker"])
    (test,) = vocaleval.compare(three_runs / "strong", three_runs / "weaker").comparisons
    assert rows.score_low["strong"] < rows.score_high["weaker"]  # The whiskers overlap.
    assert test.verdict == "worse"
    assert rows["rank"].to_dict() == {"strong": 1, "weaker": 2}
    p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    assert rows.verdict["weaker"] == f"worse than strong ({p})"
    assert rows.verdict["strong"] == f"better than weaker ({p})"


def test_runs_that_cannot_be_told_apart_are_tied(three_runs):
    runs = [three_runs / "strong", three_runs / "twin"]
    (test,) = vocaleval.compare(*runs).comparisons
    assert test.verdict == "no clear difference"
    assert test.difference != 0
    rows = run_rows(runs)
    assert rows["rank"].tolist() == [1, 1]
    assert rows.verdict["twin"].startswith("tied with strong (no clear difference, p = ")
    assert cli("leaderboard", *runs).stdout.count("=1 ") == 2


def test_an_interval_over_clips_is_kept(three_runs, tmp_path):
    data = three_runs.parent / "set"
    vocaleval.run("vocalgrad", scripted.strong, data=data, interval="clip", out=tmp_path / "a")
    (row,) = run_rows(tmp_path / "a").itertuples()
    ends = stored_result(tmp_path / "a/vocalgrad")["intervals"]["accuracy"]
    assert ends != stored_result(three_runs / "strong/vocalgrad")["intervals"]["accuracy"]
    assert [row.score_low, row.score_high] == ends
    assert row.marks == "interval: clip"


def test_an_unfinished_run_has_no_rank_and_its_command_resumes_it(three_runs, tmp_path):
    runs = shutil.copytree(three_runs, tmp_path / "my runs")
    stop(runs / "strong/vocalgrad", 287)
    rows = run_rows(runs)
    assert rows.index[-1] == "strong"
    stopped = rows.loc["strong"]
    assert stopped.status == "unfinished"
    assert pandas.isna(stopped["rank"])
    assert pandas.isna(stopped.score)
    assert "It stopped with replies to 287 of 576 clips." in stopped.note
    assert "strong" not in "".join(rows.verdict.dropna())

    assert cli(*shlex.split(stopped.note.partition("To resume it: vocaleval")[2])).exit_code == 0
    resumed, whole = (stored_result(home / "strong/vocalgrad") for home in (runs, three_runs))
    assert resumed["metrics"] == whole["metrics"]


def test_a_result_that_outlives_its_rows_gives_no_coverage(three_runs, tmp_path):
    run = shutil.copytree(three_runs / "strong", tmp_path / "run")
    journal = run / "vocalgrad/responses.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[:144]))
    row = run_rows(run).loc["strong"]
    assert (row.status, row.coverage) == ("unfinished", 144 / 576)


@pytest.mark.parametrize("partial", [False, True])
def test_the_coverage_of_an_unfinished_own_task_counts_what_was_not_asked(tmp_path, partial):
    task = write_calls(tmp_path)
    (result,) = vocaleval.run(task, hears_mood, out=tmp_path / "run", partial=partial).values()
    stop(tmp_path / "run/complaints", 2)
    (row,) = run_rows(tmp_path / "run").itertuples()
    assert row.status == "unfinished"
    assert row.coverage == 2 / len(result.to_pandas())


@pytest.mark.parametrize("task", ["top3", "segment", "pairwise", "score", "claims"])
def test_an_unfinished_coaching_run_has_no_full_coverage(singing, tmp_path, task):
    coaching.add_claims(singing["data"])
    model = coaching.oracle if task == "claims" else coach
    vocaleval.run(f"vocalcoach-{task}", model, out=tmp_path / "run", **singing)
    stop(tmp_path / f"run/vocalcoach-{task}", 2)
    assert run_rows(tmp_path / "run").coverage.fillna(0).item() < 1


def test_a_run_with_no_row_yet_is_skipped_with_a_note(three_runs, tmp_path, report):
    run = shutil.copytree(three_runs / "strong", tmp_path / "run")
    stop(run / "vocalgrad", 0)
    assert run_rows([run, three_runs / "twin"]).index.tolist() == ["twin"]
    assert f"{run}/vocalgrad is skipped" in report(run, three_runs / "twin", "--no-audio")


def hears_the_first_emotions(request):
    clip = request.audio[0]
    return empath(request) if hertz_of(clip.samples, clip.sample_rate) <= 400 else "angry"


def answers_only_when_sure(request):
    clip = request.audio[0]
    return empath(request) if hertz_of(clip.samples, clip.sample_rate) == 100 else "I cannot say."


def test_a_few_answers_cannot_win(tmp_path):
    data = affect_release(tmp_path / "data", (1.0, 1.1, 1.2, 1.3))
    models = {"fair": hears_the_first_emotions, "shy": answers_only_when_sure, "stopped": empath}
    for name, model in models.items():
        vocaleval.run("vocalaffect", model, name=name, data=data, out=tmp_path / "runs" / name)
    stop(tmp_path / "runs/stopped/vocalaffect", 4)
    rows = run_rows(tmp_path / "runs")
    assert rows.index[0] == "fair"
    assert rows["rank"].dropna().to_dict() == {"fair": 1}
    assert rows.coverage.to_dict() == {"fair": 1, "shy": 4 / 28, "stopped": 4 / 28}
    assert rows.accuracy["shy"] == 1
    assert rows.score["shy"] == 4 / 28
    assert rows.status.dropna().to_dict() == {"shy": "too few answers", "stopped": "unfinished"}
    by_class = cli("leaderboard", tmp_path / "runs", "--by-category", "--format", "markdown").stdout
    assert re.search(r"\| recall by class, among answered clips \|.*\| +coverage \|", by_class)
    assert re.search(r"\| shy \(too few answers\) +\| +100\.0% .*\| +14\.3% \|", by_class)


def test_runs_that_were_asked_otherwise_get_their_own_boards(release, tmp_path):
    other_data = write_release(tmp_path / "other", release_rows(sources=[("c_01", "c_001")]))
    settings = {
        "whole": {},
        "again": {},
        "other data": {"data": other_data},
        "echo": {"category": "echo"},
        "volume": {"category": "volume"},
        "sample": {"limit": 48},
        "protocol": {"variant": "order-swap"},
    }
    for name, options in settings.items():
        options = {"data": release, "out": tmp_path / "runs" / name} | options
        vocaleval.run("vocalgrad", "baseline:majority", **options)
    rows = run_rows(tmp_path / "runs")
    assert rows.index.is_unique
    boards = {row.folder.split("/")[-2]: row.board for row in rows.itertuples()}
    assert boards["again"] == boards["whole"]
    assert len(set(boards.values())) == 6
    assert "custom data 'other'" in boards["other data"]
    assert "48 clips of echo" in boards["echo"]
    assert "a sample of 48 clips" in boards["sample"]
    assert "order-swap protocol" in boards["protocol"]


def test_equal_labels_with_other_audio_are_kept_apart(release, tmp_path):
    louder = shutil.copytree(release, tmp_path / "louder/release")
    soundfile.write(next(louder.rglob("*.wav")), ramp(1.0, seed=999), 8000)
    for name, data in {"a": release, "b": louder}.items():
        vocaleval.run("vocalgrad", listener, name=name, data=data, out=tmp_path / "runs" / name)
    assert run_rows(tmp_path / "runs").board.nunique() == 2


def test_each_judge_has_a_board(singing, tmp_path):
    coaching.add_claims(singing["data"])
    for name, judge in {"a": coaching.judge, "b": coaching.harsh_judge, "c": None}.items():
        options = {"name": name, "judge": judge, "out": tmp_path / "runs" / name}
        vocaleval.run("vocalcoach-claims", coaching.oracle, **options, **singing)
    rows = run_rows(tmp_path / "runs")
    assert "judged by python:support.coaching:judge" in rows.board["a"]
    assert "judged by python:support.coaching:harsh_judge" in rows.board["b"]
    assert rows.status["c"] == "not judged"


def test_two_results_of_one_folder_are_both_listed(singing, tmp_path):
    coaching.add_claims(singing["data"])
    run = tmp_path / "run"
    vocaleval.run("vocalcoach-claims", coaching.oracle, out=run, **singing)
    judges = (coaching.judge, coaching.harsh_judge)
    results = [vocaleval.score("vocalcoach-claims", run, judge=judge) for judge in judges]
    rows = run_rows([*results, run, run])
    assert rows.index.is_unique
    assert rows.dx_hit.tolist() == [result.metrics["dx_hit"] for result in results]

    (run / "vocalcoach-claims/results.json").unlink()
    assert run_rows(run).note.item().startswith("It stopped before its judge had finished.")


def test_an_unfinished_own_task_asks_for_its_task_file(tmp_path):
    vocaleval.run(write_calls(tmp_path), hears_mood, out=tmp_path / "run")
    stop(tmp_path / "run/complaints", 2)
    assert (
        "with your task file in place of complaints.yaml" in run_rows(tmp_path / "run").note.item()
    )


def test_other_clusters_are_named_in_the_title(tmp_path):
    task = write_calls(tmp_path)
    vocaleval.run(task, hears_mood, name="a", out=tmp_path / "runs/a")
    task.write_text(re.sub("cluster_by.*", "cluster_by: none", task.read_text()))
    vocaleval.run(task, hears_mood, name="b", out=tmp_path / "runs/b")
    boards = run_rows(tmp_path / "runs").board
    assert "caller" in boards["a"]
    assert "unit:recordings" in boards["b"]


def test_runs_are_ranked_and_tested_without_their_data(release, tmp_path):
    for name in ("strong", "twin"):
        vocaleval.run("vocalgrad", getattr(scripted, name), data=release, out=tmp_path / "r" / name)
    shown = cli("leaderboard", tmp_path / "r").stdout
    assert "fewer than five clusters" in shown
    assert "too little data to tell" in " ".join(shown.split())
    shutil.rmtree(release)
    assert cli("leaderboard", tmp_path / "r").stdout == shown


def test_a_run_that_cannot_be_tested_ties_with_every_other(three_runs, tmp_path):
    runs = shutil.copytree(three_runs, tmp_path / "runs")
    shutil.rmtree(runs / "twin")
    (runs / "weaker/vocalgrad/responses.jsonl").unlink()
    rows = run_rows(runs)
    assert rows.marks["weaker"] == "not tested"
    assert rows["rank"].tolist() == [1, 1]


def test_a_published_score_between_two_tied_runs_settles_neither(three_runs):
    runs = [three_runs / "strong", three_runs / "twin"]
    scores = [stored_result(run / "vocalgrad")["metrics"]["accuracy"] for run in runs]
    (board,) = leaderboards(runs, None, False)
    between = BoardEntry("paper", "published", {"accuracy": BoardScore(sum(scores) / 2)})
    entries = ranked([board.entries[0], between, board.entries[1]], "accuracy", board.comparisons)
    assert [(entry.rank, entry.rank_worst) for entry in entries] == [(1, 2), (2, 2), (2, 3)]
    assert entries[2].verdict.startswith("tied with strong")


def test_published_figures_stay_apart_from_custom_data(three_runs):
    assert "published" not in set(vocaleval.leaderboard(three_runs).kind)
    frame = vocaleval.leaderboard(three_runs, published=True).set_index("name")
    kimi = frame.loc["Kimi-Audio 7B"]
    assert kimi.board == "vocalgrad: published figures"
    assert pandas.isna(kimi["rank"])
    assert kimi.score == pytest.approx(0.518, abs=5e-4)
    assert "Ryu and Yanaka" in kimi.credit


def test_an_edited_run_is_marked_and_not_ranked(three_runs, tmp_path):
    runs = shutil.copytree(three_runs, tmp_path / "runs")
    journal = runs / "twin/vocalgrad/responses.jsonl"
    journal.write_text(journal.read_text().replace("It decreases.", "It increases."))
    assert {row["response"] for row in read_rows(journal)} == {"It increases."}
    row = run_rows(runs).loc["twin"]
    assert row.status == "out of date"
    assert "now score 50.0% in accuracy" in row.note


def test_every_format_has_the_same_figures(three_runs):
    stored = stored_result(three_runs / "strong/vocalgrad")
    accuracy = stored["metrics"]["accuracy"]
    for name in ("table", "markdown", "latex"):
        printed = cli("leaderboard", three_runs, "--format", name).stdout
        (line,) = (line for line in printed.splitlines() if f"{100 * accuracy:.1f}" in line[:45])
        assert "strong" in line
        assert stored["signature"] in printed
    table = cli("leaderboard", three_runs, "--format", "csv").stdout
    for rows in (
        csv.DictReader(io.StringIO(table)),
        json.loads(cli("leaderboard", three_runs, "--json").stdout)["leaderboard"],
    ):
        assert [float(row["score"]) for row in rows if row["name"] == "strong"] == [accuracy]


def test_a_name_stays_text_in_a_spreadsheet_and_in_markdown(release, tmp_path):
    vocaleval.run("vocalgrad", listener, name="=1+1|<b>", data=release, out=tmp_path / "run")
    table = cli("leaderboard", tmp_path / "run", "--format", "csv").stdout
    assert next(csv.DictReader(io.StringIO(table)))["name"] == "'=1+1|<b>"
    assert r"=1+1\|\<b\>" in cli("leaderboard", tmp_path / "run", "--format", "markdown").stdout


def test_what_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, message in (
        ([tmp_path / "absent"], "absent is not a folder"),
        ([tmp_path / "empty"], "holds no run"),
        ([tmp_path / "empty", "--format", "docx"], "latex"),
    ):
        done = cli("leaderboard", *arguments)
        assert done.exit_code == 2
        assert message in done.stderr
