"""Files that a release wrote open in every later one. Never edit or regenerate these fixtures.

`v1` is from the first release. `v1_with_items` is from the last code that wrote format 1, which
had added own tasks, `items.json` and probes. `v2` is from 0.2.0. Paths in them read `/data`.
"""

import json
import shutil

import pytest
import transformers

import vocaleval
from support import ROOT, cli, coaching, read_rows
from support.other_releases import affect_release, coach_release, empath
from support.study import take_test
from vocaleval import InputError
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.listening import trials
from vocaleval.evaluation.storage import layout

FIXTURES = ROOT / "tests/fixtures"
EARLIER = ("v1/released", "v1_with_items")
FINISHED = [
    path.parent.relative_to(FIXTURES).as_posix()
    for top in (*EARLIER, "v2")
    for path in sorted((FIXTURES / top).glob("*/*/results.json"))
]


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / "copy")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def document(path):
    return json.loads(path.read_text())


def change(path, **fields):
    path.write_text(json.dumps(document(path) | fields))


def test_rows_that_are_now_read_differently_say_so(data, copy, caplog):
    (path,) = copy("v2/own").rglob("results.json")
    stored = document(path)["metrics"]
    change(path, metrics=stored | {"accuracy": 0.125})
    (loaded,) = vocaleval.load_results(path.parent).values()
    assert loaded.to_pandas().correct.mean() == stored["accuracy"]
    assert f"today's parser, and score {stored['accuracy']:.1%} in accuracy" in caplog.text


def test_rows_of_a_result_that_is_only_no_longer_official_say_nothing(data, copy, caplog):
    (path,) = copy("v2/own").rglob("results.json")
    change(path, official=True)
    (loaded,) = vocaleval.load_results(path.parent).values()
    assert loaded.official
    assert loaded.to_pandas().correct.mean() == loaded.metrics["accuracy"]
    assert "today's parser" not in caplog.text


def test_the_fixtures_are_found():
    assert len(FINISHED) == 9 + 4 + 5


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_opens_whole_and_is_left_as_it_was(name, data, copy, tmp_path):
    folder = copy(name)
    before, stored = contents(folder), document(folder / "results.json")
    (loaded,) = vocaleval.load_results(folder).values()
    assert loaded.metrics == stored["metrics"]
    assert loaded.intervals == stored["intervals"]
    replies = {row["response"] for row in read_rows(folder / "responses.jsonl")}
    assert set(loaded.to_pandas().response.dropna()) == replies - {None}

    scored = vocaleval.score(stored["task"], folder)
    assert {key: scored.metrics[key] for key in stored["metrics"]} == stored["metrics"]
    ours, migrated = Signature.parse(scored.signature), Signature.parse(loaded.signature)
    # Format 1 signed no unit, and the reader of replies has a new version.
    assert set(ours.differences(migrated)) <= {"version", "unit", "parser"}

    (row,) = vocaleval.leaderboard(folder).query("kind == 'run'").to_dict("records")
    assert row["status"] == ("incomplete" if migrated.is_incomplete else None)
    assert cli("compare", folder, folder).exit_code == 0
    assert cli("export", folder, "--out", tmp_path / "export").exit_code == 0
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("top", "shown"),
    [
        ("v1/released", ["Listening audit"]),
        (
            "v1/experiments/out",
            ["probes of whisper on 48 clips", "Thresholds of baseline:majority"],
        ),
        ("v1_with_items", ["probes of whisper on 12 clips"]),
        ("v2", ["Listening audit", "probes of whisper on 12", "Thresholds of baseline:majority"]),
    ],
)
def test_a_report_skips_nothing_and_changes_nothing(top, shown, data, copy, tmp_path, caplog):
    folder = copy(top)
    before = contents(folder)
    page = vocaleval.report(folder, tmp_path / "page.html", audio=False).read_text()
    assert [text for text in shown if text not in page] == []
    assert "skipped" not in caplog.text
    assert contents(folder) == before


class TestVersion1:
    def test_a_generated_set_and_its_run(self):
        data, out = FIXTURES / "v1/set", FIXTURES / "v1/run"
        assert len(vocaleval.load_dataset("vocalgrad", data)) == 24
        result = vocaleval.score("vocalgrad", out, data)
        assert result.metrics.items() >= document(out / "vocalgrad/results.json")["metrics"].items()
        rows = read_rows(out / "vocalgrad/responses.jsonl")
        assert result.metrics["n_correct"] == sum(row["id"].endswith("__up") for row in rows)

    def test_a_run_needs_its_data(self):
        with pytest.raises(InputError, match=r"is no longer at /data/set.*data="):
            vocaleval.score("vocalgrad", FIXTURES / "v1/run")

    @pytest.mark.parametrize("folder", ["vocalaffect", "vocalcoach-score@simple"])
    def test_the_other_benchmarks(self, folder, tmp_path):
        stored = document(FIXTURES / "v1/run" / folder / "results.json")
        data = coach_release(affect_release(tmp_path / "data"), tmp_path / "extra")
        result = vocaleval.score(stored["task"], FIXTURES / "v1/run" / folder, data)
        assert result.metrics.items() >= stored["metrics"].items()
        assert result.details["n_absent"] == 0

    def test_a_judges_verdicts(self, tmp_path):
        data = coaching.add_claims(coach_release(tmp_path / "data", tmp_path / "extra"))
        result = vocaleval.score("vocalcoach-claims", FIXTURES / "v1/run", data)
        # Each of two replies finds one of two issues, and has sound advice in one of five slots.
        assert (result.metrics["dx_strict"], result.metrics["rx_valid"]) == (2 / 4, 2 / 10)

    def test_an_export_and_an_audit(self, tmp_path):
        result = vocaleval.run("vocalaffect", empath, data=FIXTURES / "v1/export")["vocalaffect"]
        assert (result.metrics["n_correct"], result.metrics["n_rows"]) == (7, 7)
        assert cli("report", FIXTURES / "v1/run", "--out", tmp_path / "page.html").exit_code == 0
        page = (tmp_path / "page.html").read_text()
        assert "The audio changes nothing" in page
        assert page.count("To run it again") == 4

    def test_a_result_that_lacked_replies_is_incomplete(self):
        (result,) = vocaleval.load_results(FIXTURES / "v1/released/top3").values()
        assert "|replies:incomplete-2-of-6|" in result.signature

    def test_a_run_shares_a_board_with_the_same_run_of_today(self, data):
        today = vocaleval.run("vocalaffect", "baseline:majority", data=data)
        board = vocaleval.leaderboard([FIXTURES / "v1/released/emotion", today])
        assert board.query("kind == 'run'").board.value_counts().tolist() == [2]

    @pytest.mark.parametrize(
        ("location", "audio_dirs", "stays_official"),
        [
            ("besimple-ai/vocal-affect-bench", None, True),
            ("besimple-ai/vocal-affect-bench", ["/data/extra"], False),
            ("/data/copy", None, False),
        ],
    )
    def test_only_audio_from_the_hub_stays_official(
        self, copy, location, audio_dirs, stays_official
    ):
        folder = copy("v1/released/emotion/vocalaffect")
        where = {"location": location, "official": True, "audio_dirs": audio_dirs}
        change(folder / "run.json", data=document(folder / "run.json")["data"] | where)
        signature = document(folder / "results.json")["signature"].replace("custom-", "")
        change(folder / "results.json", official=True, signature=signature)
        (result,) = vocaleval.load_results(folder).values()
        assert result.official == stays_official
        assert ("|data:custom-" not in result.signature) == stays_official

    @pytest.mark.parametrize(
        ("name", "command"),
        [
            ("v1/released/random", "run vocalgrad --model baseline:random --seed 3"),
            ("v1/released/random", "run vocalgrad --model baseline:random --seed 3 --dry-run"),
            ("v1/released/audit", "audit vocalgrad --model baseline:random"),
            ("v1/released/judged", "run vocalcoach-claims --model baseline:majority --partial"),
            ("v1_with_items/stopped", "run vocalgrad --model baseline:random"),
            (
                "v1_with_items/function",
                "run vocalgrad --model python:support.releases:listener --accept-changes",
            ),
        ],
    )
    def test_it_does_not_resume_and_is_left_as_it_was(self, data, copy, name, command):
        before = contents(out := copy(name))
        done = cli(*command.split(), "--data", data, "--out", out)
        assert done.exit_code == 2
        assert "is from an earlier release" in done.stderr
        assert contents(out) == before

    def test_thresholds_do_not_resume(self, copy):
        before = contents(top := copy("v1/experiments"))
        options = {"category": "volume", "trials": 24, "out": top / "out"}
        with pytest.raises(InputError, match="is from an earlier release"):
            vocaleval.threshold("baseline:majority", top / "speech", **options)
        assert contents(top) == before

    def test_a_probe_does_not_resume(self, copy, speakers):
        before = contents(out := copy("v1_with_items/experiments"))
        sizes = {"d_model": 6, "encoder_layers": 1, "decoder_layers": 1}
        model = transformers.WhisperModel(transformers.WhisperConfig(**sizes))
        options = {"processor": transformers.WhisperFeatureExtractor(), "data": speakers}
        with pytest.raises(InputError, match="is from an earlier release"):
            vocaleval.probe("vocalgrad", model, segments=2, out=out, **options)
        assert contents(out) == before

    def test_an_unfinished_run_is_listed_without_a_command_to_resume_it(self, data):
        board = vocaleval.leaderboard(FIXTURES / "v1_with_items/stopped")
        (row,) = board.query("kind == 'run'").to_dict("records")
        assert row["status"] == "unfinished"
        assert "Run it into a new folder" in row["note"]


class TestVersion2:
    @pytest.mark.parametrize("name", layout.FORMAT_VERSIONS)
    def test_each_kind_of_file_has_a_fixture(self, name):
        paths = list((FIXTURES / "v2").rglob(name))
        versions = {layout.read_document(path)["format_version"] for path in paths}
        assert versions == {
            1 if name in ("results.json", "training_args.json", "study.json") else 2
        }

    def test_robustness_finetuning_and_transfer_are_reported(self, tmp_path):
        folders, page = [FIXTURES / "v2/lines", FIXTURES / "v2/tuned"], tmp_path / "report.html"
        assert cli("report", *folders, "--out", page, "--no-audio").exit_code == 0
        for shown in ("-36.1 to -13.9", "on 144 items", "91.7%"):
            assert shown in page.read_text()

    @pytest.mark.parametrize(
        ("name", "task", "metric", "expected"),
        [
            ("own", "complaints", "accuracy", 6 / 8),  # It takes "very angry" for "angry".
            ("function", "vocalgrad", "accuracy", 1),
            ("hosted", "vocalaffect", "accuracy", 1 / 7),  # It always says "angry".
            ("judged", "vocalcoach-claims", "dx_strict", 2 / 4),
        ],
    )
    def test_a_run_is_scored_without_its_data(self, name, task, metric, expected, hub):
        assert vocaleval.score(task, FIXTURES / "v2" / name).metrics[metric] == expected
        assert hub.requests == []

    def test_a_study_goes_on(self, data, copy, monkeypatch):
        monkeypatch.setattr(trials.Page, "seconds", 0)
        with vocaleval.listen(
            "vocalgrad", data=data, limit=4, out=copy("v2/study"), port=0
        ) as test:
            pages = take_test(test.link, "third")
            assert test.result().metrics["n_listeners"] == 3
        assert pages[0]["trial"] == 6
        assert pages[-1]["code"] == "C0DE"

    def test_a_stopped_run_resumes(self, data, copy):
        journal = copy("v2/stopped") / "vocalgrad/responses.jsonl"
        kept = read_rows(journal)
        vocaleval.run("vocalgrad", "baseline:random", data=data, out=journal.parents[1])
        assert read_rows(journal)[:2] == kept
        assert len(read_rows(journal)) == 4
