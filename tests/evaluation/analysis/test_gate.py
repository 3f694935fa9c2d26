"""The regression gate. A clean sweep of n clusters has the sign test's p-value, 2 / 2**n."""

import json

import numpy as np
import pytest

import vocaleval
from support import cli
from support.calls import hears_mood, write_calls
from support.other_releases import empath
from support.releases import listener, release_rows, row_id, write_release
from support.scripted import stop
from vocaleval import InputError
from vocaleval.evaluation.analysis.gate import gate_failures
from vocaleval.evaluation.analysis.paired import Comparison, Pairing
from vocaleval.evaluation.analysis.paired import tested as with_verdicts
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ratios

TOO_LITTLE = "too little data to tell"
OPPOSITE = {"increase": "decrease", "decrease": "increase"}
CATEGORIES = ("volume", "echo", "voice_pitch")
ROWS = release_rows(CATEGORIES, [(f"s{n}_01", f"s{n}_001") for n in range(12)])


def contrarian(request):
    return "decrease" if "increase" in listener(request) else "increase"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A perfect run and one that is always wrong, on eight speakers."""
    top = tmp_path_factory.mktemp("gate")
    rows = release_rows(("volume",), [(f"s{n}_01", f"s{n}_001") for n in range(8)])
    rows = [row for row in rows if (row["tier"], row["curve"]) == ("low", "jump")]
    data = write_release(top / "data", rows)
    for name, model in (("right", listener), ("wrong", contrarian)):
        vocaleval.run("vocalgrad", model, data=data, out=top / name)
    return top / "right", top / "wrong"


@pytest.fixture(scope="module")
def wrong_on(tmp_path_factory):
    """Score replies to three categories and twelve speakers, wrong on the rows that are chosen."""
    data = write_release(tmp_path_factory.mktemp("index"), ROWS, audio=False)

    def score(is_wrong=lambda row: False, rows=ROWS, **options):
        replies = [
            {"id": row_id(r), "response": OPPOSITE[r["label"]] if is_wrong(r) else r["label"]}
            for r in rows
        ]
        return vocaleval.score("vocalgrad", replies, data, **options)

    return score


def up(row):
    return row["direction"] == "up"


def failures(*runs, **options):
    return vocaleval.compare(*runs, gate=True, **options).failures


@pytest.mark.parametrize(
    ("candidates", "verdict"), [(6, "worse"), (7, TOO_LITTLE), (9, TOO_LITTLE)]
)
def test_the_correction_can_put_significance_out_of_reach(runs, candidates, verdict):
    right, wrong = runs
    found = vocaleval.compare(right, *[wrong] * candidates)
    assert {c.verdict for c in found.comparisons} == {verdict}
    assert found.comparisons[0].p_value == pytest.approx(candidates * 2 / 2**8)


def test_the_gate_fails_with_the_reason(runs):
    right, wrong = runs
    done = cli("compare", right, *[wrong] * 9, "--fail-on-regression", "--by", "none")
    assert done.exit_code == 1
    assert "0.0% against 100.0%, with too little data to tell" in done.stderr
    assert "among 9 comparisons. That takes 9 speakers, and there are 8" in done.stderr
    assert cli("compare", right, *[wrong] * 9).exit_code == 0


def test_data_that_could_show_no_regression_passes_no_candidate(runs):
    right, _ = runs
    assert TOO_LITTLE in failures(right, *[right] * 9)[0]


def test_a_better_candidate_passes(runs):
    right, wrong = runs
    assert cli("compare", wrong, right, "--fail-on-regression").exit_code == 0


def test_the_json_has_failures_only_if_the_gate_was_asked_for(runs):
    assert json.loads(cli("compare", *runs, "--json").stdout)["failures"] is None
    done = cli("compare", *runs, "--json", "--fail-on-regression")
    assert done.exit_code == 1
    assert json.loads(done.stdout)["failures"][0].startswith("Regression: ")


def test_equal_runs_on_enough_data_pass(wrong_on):
    found = vocaleval.compare(wrong_on(), wrong_on(), gate=True)
    assert [c.group for c in found.comparisons] == [None, *CATEGORIES]
    assert {c.verdict for c in found.comparisons} == {"no clear difference"}
    assert found.failures == []


def test_a_collapsed_category_fails_although_the_whole_improves(wrong_on):
    baseline = wrong_on(lambda row: row["direction"] == "up" and row["curve"] != "jump")
    candidate = wrong_on(lambda row: row["category"] == "echo")
    found = vocaleval.compare(baseline, candidate, gate=True)
    assert found.comparisons[0].verdict == "better"
    (failure,) = found.failures
    assert failure.startswith("Regression: ")
    assert failure.endswith("category echo, 0.0% against 62.5%.")
    assert failures(baseline, candidate, by="none") == []


def test_by_names_the_groups_to_test(wrong_on):
    baseline = wrong_on(lambda row: row["curve"] == "jump" and row["tier"] != "low")
    candidate = wrong_on(lambda row: row["curve"] != "jump" and row["tier"] == "low" and up(row))
    assert failures(baseline, candidate) == []
    (failure,) = failures(baseline, candidate, by="Tier")
    assert failure.endswith("tier low, 62.5% against 100.0%.")


def test_groups_are_corrected_together_with_the_whole(wrong_on):
    found = vocaleval.compare(wrong_on(), wrong_on(up), by=["category", "tier"])
    assert [c.p_value for c in found.comparisons] == [7 * 2 / 2**12] * 7


def test_an_own_tasks_breakdowns_are_its_groups(tmp_path):
    task = write_calls(tmp_path)
    task.write_text(task.read_text() + "breakdowns: region\n")
    result = vocaleval.run(task, hears_mood)
    found = vocaleval.compare(result, result, gate=True)
    assert [c.group for c in found.comparisons] == [None, "North", "South"]


def test_a_large_drop_that_is_not_significant_fails(wrong_on):
    candidate = wrong_on(lambda row: row["speaker_id"] in ("s0", "s1", "s2", "s3"))
    found = vocaleval.compare(wrong_on(), candidate, gate=True, by="none")
    assert found.comparisons[0].p_value == 2 / 2**4
    (failure,) = found.failures
    assert failure.startswith("Not settled: ")
    assert "66.7% against 100.0%" in failure
    assert failures(wrong_on(), candidate, by="none", margin=100) == []


def test_a_large_drop_in_one_category_that_is_not_significant_fails(wrong_on):
    speakers = ("s0", "s1", "s2")
    candidate = wrong_on(lambda row: row["speaker_id"] in speakers and row["category"] == "echo")
    assert "category echo, 75.0% against 100.0%" in failures(wrong_on(), candidate)[-1]


@pytest.mark.parametrize(("margin", "passes"), [(None, False), (0, False), (4, False), (8, True)])
def test_a_significant_drop_passes_only_within_the_margin(wrong_on, margin, passes):
    """Every speaker loses one clip in 24, which is 4.2 points."""
    candidate = wrong_on(lambda row: up(row) and (row["tier"], row["curve"]) == ("low", "jump"))
    found = vocaleval.compare(wrong_on(), candidate, gate=True, margin=margin)
    assert found.comparisons[0].verdict == "worse"
    assert (found.failures == []) == passes


def test_the_command_takes_a_margin(runs):
    assert cli("compare", *runs, "--fail-on-regression", "--margin", 99).exit_code == 1
    assert cli("compare", *runs, "--fail-on-regression", "--margin", 100).exit_code == 0


def test_a_margin_alone_turns_the_gate_on(runs):
    assert vocaleval.compare(*runs, margin=5).failures
    assert cli("compare", *runs, "--margin", 5).exit_code == 1


def test_a_missing_category_fails(wrong_on):
    candidate = wrong_on(rows=[row for row in ROWS if row["category"] != "echo"])
    (failure,) = failures(wrong_on(), candidate)
    assert failure.endswith("has no vocalgrad items of echo.")


def test_a_missing_task_fails(wrong_on, affect):
    both = {"vocalgrad": wrong_on(), **vocaleval.run("vocalaffect", empath, data=affect)}
    (failure,) = failures(both, wrong_on())
    assert failure.endswith("has no vocalaffect.")
    assert failures(wrong_on(), both) == []


def test_an_incomplete_candidate_has_no_verdict_and_fails(wrong_on):
    found = vocaleval.compare(wrong_on(), wrong_on(rows=ROWS[1:]), gate=True)
    (comparison,) = found.comparisons
    assert (comparison.verdict, comparison.p_value) == ("incomplete", None)
    assert found.failures[0].startswith("Not settled: ")


def test_a_partial_candidate_fails(wrong_on):
    (failure,) = failures(wrong_on(), wrong_on(rows=ROWS[1:], partial=True))
    assert "is partial" in failure


def test_a_run_that_was_killed_fails(runs, tmp_path):
    right, _ = runs
    vocaleval.run("vocalgrad", listener, data=right.parent / "data", out=tmp_path)
    stop(tmp_path / "vocalgrad", 15)
    done = cli("compare", right, tmp_path, "--fail-on-regression")
    assert done.exit_code == 1
    assert "since a run is unfinished" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "teir"}, "Did you mean 'tier'"),
        ({"by": "benchmark_clip_id"}, "has 288 values, and at most 100"),
        ({"margin": -1}, "from 0 to 100"),
        ({"margin": float("nan")}, "from 0 to 100"),
    ],
)
def test_bad_options(wrong_on, options, message):
    with pytest.raises(InputError, match=message):
        vocaleval.compare(wrong_on(), wrong_on(), **options)


def test_equal_models_pass_at_vocalgrads_size():
    """Fifty speakers with 48 clips in each of nine categories, and a skill that varies by speaker.

    At the promised 95%, more than 5 of 30 trials would fail three times in a thousand.
    """
    random, members, failed = np.random.default_rng(0), [(str(n),) for n in range(50)], 0

    def pair(right, clips, **group):
        sides = (ClusteredStatistics(ratios(side, clips), members, "speakers") for side in right)
        return Comparison("vocalgrad", "accuracy", "a", "b", **group), tuple(sides)

    for _ in range(30):
        right = random.binomial(48, random.uniform(0.5, 0.9, (2, 1, 50)), (2, 9, 50))
        pairs = [pair(right[:, n], 48, by="category", group=str(n)) for n in range(9)]
        found = with_verdicts([Pairing([pair(right.sum(axis=1), 9 * 48), *pairs])])
        failed += bool(gate_failures(found.comparisons, None))
    assert failed <= 5
