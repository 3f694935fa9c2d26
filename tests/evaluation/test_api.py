"""Analysis from Python, on folders and on what ``run`` returned."""

import copy
import dataclasses
import json
import pickle
import shutil
import typing

import pytest

import vocaleval
from support import ROOT, cli
from support.calls import call_rows, hears_mood, misses_degree, write_calls
from support.other_releases import coach
from support.releases import listener, release_rows, row_id, write_csv
from vocaleval import InputError

FIELDS = ["task", "model", "metrics", "breakdowns", "intervals", "details"]
FIELDS += ["signature", "official", "warnings"]


@pytest.fixture
def task(tmp_path):
    return write_calls(tmp_path / "project")


def test_a_row_for_each_item(task):
    def model(request):
        if request.audio[0].duration_seconds == 1:
            raise ConnectionError("refused")
        return (
            "calm or angry" if request.audio[0].duration_seconds == 1.01 else misses_degree(request)
        )

    result = vocaleval.run(task, model, partial=True)["complaints"]
    rows = result.to_pandas()
    assert list(rows.id) == [row["file"] for row in call_rows()[1:]]  # The first got no reply.
    assert list(rows.correct[:3]) == [False, True, False]
    assert list(rows.prediction.isna()[:3]) == [True, False, False]
    assert rows.response[0] == "calm or angry"
    assert (rows.prediction[2], rows.label[2], rows.caller[2]) == ("angry", "very angry", "000")
    assert rows.correct.mean() == result.metrics["accuracy"] == 22 / 31


def test_a_failure_that_a_benchmark_counts_has_its_row(release):
    rows = [{"id": row_id(row), "response": row["label"]} for row in release_rows()]
    rows[0]["error"] = "refused"
    first = vocaleval.score("vocalgrad", rows, release).to_pandas().iloc[0]
    assert first.error == "refused"
    assert not first.correct


def test_a_rating_is_neither_right_nor_wrong(singing):
    rows = vocaleval.run("vocalcoach-score", coach, **singing).to_pandas()
    assert rows.correct.isna().all()
    assert set(rows.task) == {"vocalcoach-score"}


def test_a_result_is_still_a_dataclass_of_nine_fields(release):
    results = vocaleval.run("vocalgrad", listener, data=release, limit=4)
    result = results["vocalgrad"]
    assert isinstance(results, dict)
    assert isinstance(result, vocaleval.Result)
    assert list(dataclasses.asdict(result)) == list(vars(result)) == FIELDS
    assert copy.deepcopy(result) == result
    assert dataclasses.replace(result, model="renamed").to_dict()["model"] == "renamed"
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.official = True


def test_a_pickle_holds_no_rows_and_finds_stored_ones(task, tmp_path):
    unstored = pickle.dumps(vocaleval.run(task, hears_mood))
    assert b"The caller sounds" not in unstored
    assert b"bill 71" not in unstored
    with pytest.raises(InputError, match="has no rows"):
        pickle.loads(unstored).to_pandas()

    stored = pickle.loads(
        pickle.dumps(vocaleval.run(task, hears_mood, limit=6, out=tmp_path / "a"))
    )
    assert len(stored.to_pandas()) == 6
    vocaleval.run(task, hears_mood, out=tmp_path / "a")
    with pytest.raises(InputError, match="now holds another result"):
        stored.to_pandas()


def test_a_misspelt_benchmark_in_data(release, tmp_path):
    out, data = tmp_path / "run", {"vocalgard": release}
    vocaleval.run("vocalgrad", listener, data=release, limit=4, out=out, trust_remote_code=0)
    calls = (
        lambda: vocaleval.compare(out, out, data=data),
        lambda: vocaleval.report(out, tmp_path / "page.html", data=data),
        lambda: vocaleval.load_results(out, data=data),
    )
    for call in calls:
        with pytest.raises(InputError, match="Did you mean 'vocalgrad'"):
            call()


def test_an_interrupted_run_has_its_rows_of_missing_audio(singing, tmp_path):
    def model(request, calls=[]):  # noqa: B006
        calls.append(request)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return coach(request)

    with pytest.raises(KeyboardInterrupt):
        vocaleval.run("vocalcoach-top3", model, data=singing["data"], out=tmp_path / "run")
    details = vocaleval.score("vocalcoach-top3", tmp_path / "run").details
    assert (details["n_absent"], details["n_missing_audio"]) == (1, 4)


def test_run_and_score_have_return_types():
    for function in (vocaleval.run, vocaleval.score):
        assert "Result" in str(typing.get_type_hints(function)["return"])


def test_compare_takes_every_form_of_a_run(task, tmp_path):
    stored = [
        vocaleval.run(task, model, out=tmp_path / name)
        for name, model in (("a", hears_mood), ("b", misses_degree))
    ]
    printed = json.loads(cli("compare", tmp_path / "a", tmp_path / "b", "--json").stdout)
    (expected,) = printed["comparisons"]
    assert (expected["difference"], expected["verdict"]) == (-0.25, "worse")
    for baseline in (tmp_path / "a", stored[0], vocaleval.load_results(tmp_path / "a")):
        found = vocaleval.compare(baseline, stored[1]["complaints"])
        assert found.to_dict() == printed
        assert found.to_pandas().to_dict("records") == [expected]

    unstored = [vocaleval.run(task, model) for model in (hears_mood, misses_degree, misses_degree)]
    rows = vocaleval.compare(*unstored).to_pandas()
    assert list(rows.p_unadjusted) == [expected["p_value"]] * 2
    assert list(rows.p_value) == [2 * expected["p_value"]] * 2
    assert rows.candidate.is_unique


def test_what_is_not_a_run(task, tmp_path):
    results = vocaleval.run(task, hears_mood, limit=3)
    with pytest.raises(InputError, match="Give two runs or more"):
        vocaleval.compare(results)
    with pytest.raises(InputError, match="is not a run"):
        vocaleval.compare(results, vocaleval.run(task, hears_mood, dry_run=True))
    with pytest.raises(InputError, match="has no rows"):
        dataclasses.replace(results["complaints"]).to_pandas()
    with pytest.raises(InputError, match="no run to report"):
        vocaleval.report([], tmp_path / "page.html")


def test_audit_is_the_commands_audit(task, tmp_path):
    printed = json.loads(cli("audit", task, "--model", "baseline:random", "--json").stdout)
    assert vocaleval.audit(task, "baseline:random").to_dict() == printed
    audit = vocaleval.audit(task, hears_mood, concurrency=2)
    assert audit.uses_audio
    rows = audit.to_pandas().set_index("condition")
    assert (rows.value["real"], rows.value["silence"], rows.value["other_order"]) == (1, 0, 1)
    page = vocaleval.report(audit, tmp_path / "page.html").read_text()
    assert "The model uses the audio" in page
    assert "<audio" in page


def test_load_results(release, tmp_path, caplog):
    out = tmp_path / "run"
    for variant in ("order-swap", "main"):
        vocaleval.run("vocalgrad", listener, data=release, limit=4, variant=variant, out=out)
        assert "vocalgrad" in vocaleval.load_results(out)
    assert list(vocaleval.load_results(out)) == ["vocalgrad", "vocalgrad@order-swap"]

    moved = shutil.move(release, tmp_path / "moved")
    result = vocaleval.load_results(out)["vocalgrad"]
    assert result.metrics["accuracy"] == 1
    assert len(result.to_pandas()) == 4
    assert len(vocaleval.load_results(out, data=moved)["vocalgrad"].to_pandas()) == 4

    (out / "vocalgrad/results.json").unlink()
    assert list(vocaleval.load_results(out)) == ["vocalgrad@order-swap"]
    assert "is unfinished, and is left out" in caplog.text
    with pytest.raises(InputError, match="is unfinished"):
        vocaleval.load_results(out / "vocalgrad")


def test_the_first_releases_results_load_and_show():
    results = vocaleval.load_results(ROOT / "tests/fixtures/v1/run")
    assert results["vocalgrad"].details["scope"] == {"data": "custom", "sample_size": 5}
    assert results._repr_html_().count("<h3>") == len(results) == 4


def test_a_stored_run_keeps_its_interval(speakers, tmp_path):
    options = {"data": speakers, "limit": 48, "out": tmp_path / "run", "interval": "clip"}
    result = vocaleval.run("vocalgrad", "baseline:random", **options)["vocalgrad"]
    assert vocaleval.score("vocalgrad", tmp_path / "run") == result
    clustered = vocaleval.score("vocalgrad", tmp_path / "run", interval="cluster")
    assert clustered.details["interval"]["unit"] == "speakers"


def test_a_notebook_shows_tables_in_which_text_stays_text(task):
    rows = [row | {"mood": row["mood"].replace("calm", "<b>calm")} for row in call_rows()]
    write_csv(task.parent / "calls/labels.csv", rows)
    runs = [vocaleval.run(task, model) for model in (lambda _: "<script>", "baseline:majority")]
    shown = [*runs, vocaleval.compare(*runs), vocaleval.audit(task, "baseline:majority", limit=6)]
    for result in shown:
        markup = result._repr_html_()
        assert "<table>" in markup
        assert "<b>" not in markup
        assert "<script>" not in markup
    assert "&lt;b&gt;calm" in runs[1]._repr_html_()
