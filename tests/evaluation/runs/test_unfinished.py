"""A request that got no reply says nothing about the model, so its run has no score."""

import json
import sys

import pytest

import vocaleval
from support import cli, read_rows
from support.calls import hears_mood, write_calls
from support.other_releases import coach
from support.releases import listener, release_rows
from vocaleval import InputError, RunError
from vocaleval.evaluation.core.signature import Signature


def deaf_to_echo(request):
    if "echo" in request.text:
        raise ConnectionError("connection lost")
    return listener(request)


@pytest.fixture
def unfinished(run, flaky, out):
    """The folder of a perfect model that lost its connection after 60 of 96 clips."""
    flaky.fail_after(60)
    with pytest.raises(RunError):
        run(flaky)
    flaky.mend()
    return out


@pytest.fixture
def whole(run, tmp_path):
    run(listener, out=tmp_path / "whole")
    return tmp_path / "whole"


def test_the_error_says_how_many_failed_and_why(run, flaky):
    flaky.fail_after(60)
    with pytest.raises(RunError, match=r"36 of 96 clips got no reply.*connection lost.*partial="):
        run(flaky)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_the_command_exits_with_1_and_prints_no_score(release, out, flags):
    (release / release_rows()[0]["file_name"]).unlink()
    job = ("--model", "baseline:majority", "--data", release, "--out", out)
    done = cli("run", "vocalgrad", *job, *flags)
    assert done.exit_code == 1
    assert done.stdout == ""
    assert "1 of 96 clips got no reply" in done.stderr
    assert "--partial" in done.stderr


def test_replies_and_failures_are_stored_but_no_result(unfinished, journal):
    errors = [row["error"] for row in read_rows(journal)]
    assert errors.count(None) == 60
    assert errors.count("ConnectionError: connection lost") == 36
    assert not journal.with_name("results.json").exists()
    with pytest.raises(InputError, match="is unfinished"):
        vocaleval.load_results(unfinished)


def test_it_has_no_rank(unfinished, whole):
    runs = vocaleval.leaderboard([unfinished, whole]).query("kind == 'run'")
    (row,) = runs[runs.status == "unfinished"].to_dict("records")
    assert row["rank"] is None
    assert runs.score.dropna().tolist() == [1]


def test_it_has_no_verdict(unfinished, whole):
    (comparison,) = vocaleval.compare(whole, unfinished).comparisons
    assert comparison.difference is None
    assert comparison.p_value is None


@pytest.mark.parametrize("order", [1, -1])
def test_it_does_not_pass_the_gate(unfinished, whole, order):
    done = cli("compare", *(whole, unfinished)[::order], "--fail-on-regression", "--margin", 100)
    assert done.exit_code == 1
    assert "a run is unfinished" in done.stderr


def test_scoring_its_folder_gives_an_incomplete_result(unfinished):
    result = vocaleval.score("vocalgrad", unfinished)
    assert "|replies:incomplete-60-of-96|" in result.signature
    assert result.metrics["accuracy"] == 60 / 96  # The authors count a failure as wrong.


def test_lacking_replies_are_not_held_against_the_model(run, flaky, out):
    flaky.fail_after(30)
    with pytest.raises(RunError):
        run(flaky)
    result = vocaleval.score("vocalgrad", out)
    assert result.metrics["accuracy"] == 30 / 96
    assert "majority" not in " ".join(result.warnings)


def test_it_resumes_to_the_result_of_an_unbroken_run(unfinished, whole, run, flaky, journal):
    result = run(flaky)
    assert flaky.calls == 20 + 36  # The spot check, and the failures.
    assert len(read_rows(journal)) == 96
    assert result.metrics["accuracy"] == 1
    assert result.signature == vocaleval.load_results(whole)["vocalgrad"].signature


def test_failing_again_gives_no_score_either(run):
    for _ in range(2):
        with pytest.raises(RunError, match="48 of 96 clips got no reply"):
            run(deaf_to_echo)


def test_a_failed_extension_withdraws_the_earlier_result(run, flaky, journal):
    run(flaky, limit=4)
    flaky.fail_after(4 + 4)  # The spot check succeeds.
    with pytest.raises(RunError, match="2 of 6 clips got no reply"):
        run(flaky, limit=6)
    assert not journal.with_name("results.json").exists()


def test_the_other_tasks_are_still_asked_and_scored(singing, out):
    def fails_on_pairs(request):
        if len(request.audio) == 2 and request.audio[0].samples[1] > 0.08:
            raise ConnectionError("connection lost")
        return coach(request)

    tasks = ["vocalcoach-pairwise", "vocalcoach-top3"]
    with pytest.raises(RunError, match="vocalcoach-pairwise has no score"):
        vocaleval.run(tasks, fails_on_pairs, out=out, **singing)
    assert list(vocaleval.load_results(out)) == ["vocalcoach-top3"]


def test_missing_audio_is_no_reply(singing):
    with pytest.raises(RunError, match=r"4 of 6 .* got no reply: 4 have missing audio"):
        vocaleval.run("vocalcoach-top3", coach, data=singing["data"])


@pytest.mark.parametrize("reply", ["", "I cannot help with that."])
def test_a_useless_reply_is_the_models_own_and_is_scored(run, reply):
    result = run(lambda request: reply, limit=4)
    assert result.metrics["accuracy"] == 0
    assert "replies:" not in result.signature


class TestPartial:
    def test_it_scores_the_replies_as_a_sample(self, run):
        result = run(deaf_to_echo, partial=True)
        assert result.metrics["accuracy"] == 1
        assert result.metrics["n_rows"] == 48
        assert result.details["n_failed"] == 48
        assert "|replies:partial-48-of-96|" in result.signature

    def test_it_scores_a_run_that_was_left_unfinished(self, run):
        with pytest.raises(RunError):
            run(deaf_to_echo)
        assert run(deaf_to_echo, partial=True).metrics["n_rows"] == 48

    def test_the_command_exits_with_0(self, release):
        (release / release_rows()[0]["file_name"]).unlink()
        job = ("--model", "baseline:majority", "--data", release, "--json")
        done = cli("run", "vocalgrad", *job, "--partial")
        assert done.exit_code == 0
        assert "|replies:partial-95-of-96|" in json.loads(done.stdout)["vocalgrad"]["signature"]

    def test_its_folder_gives_the_same_result(self, run, out):
        result = run(deaf_to_echo, partial=True)
        assert vocaleval.load_results(out)["vocalgrad"] == result
        assert vocaleval.score("vocalgrad", out) == result

    def test_it_changes_nothing_if_every_request_is_answered(self, run):
        assert run(listener, partial=True, out=None) == run(listener, out=None)

    def test_it_needs_some_reply(self, run, flaky):
        flaky.fail_after(0)
        with pytest.raises(RunError, match="connection lost"):
            run(flaky, partial=True, limit=4)

    def test_it_scores_a_run_that_stopped_early(self, run, flaky, out):
        flaky.fails = lambda request: flaky.calls > 3 and sys.exit("No licence.")
        result = run(flaky, partial=True)
        assert "|replies:partial-3-of-96|" in result.signature
        assert vocaleval.score("vocalgrad", out) == result

    def test_a_later_launch_completes_it(self, run, flaky):
        flaky.fail_after(60)
        run(flaky, partial=True)
        flaky.mend()
        result = run(flaky)
        assert result.metrics["n_rows"] == 96
        assert "replies:" not in result.signature

    def test_a_later_launch_without_it_has_no_score(self, run, journal):
        run(deaf_to_echo, partial=True)
        with pytest.raises(RunError):
            run(deaf_to_echo)
        assert not journal.with_name("results.json").exists()
        assert Signature.parse(vocaleval.score("vocalgrad", journal).signature).is_incomplete

    def test_it_shares_a_board_only_with_runs_on_the_same_items(self, run):
        def deaf_to_volume(request):
            return listener(request) if "echo" in request.text else None

        models = {"a": deaf_to_echo, "b": deaf_to_echo, "c": deaf_to_volume, "d": listener}
        results = [run(model, name=name, partial=True, out=None) for name, model in models.items()]
        boards = vocaleval.leaderboard(results).query("kind == 'run'").set_index("name").board
        assert boards["a"] == boards["b"]
        assert len({boards["a"], boards["c"], boards["d"]}) == 3

    def test_it_does_not_pass_the_gate(self, speakers, run):
        options = {"data": speakers, "out": None, "limit": 48, "partial": True}
        whole = run(listener, **options)
        assert vocaleval.compare(whole, whole, margin=100).failures == []
        failures = iter([True])
        partial = run(lambda r: None if next(failures, False) else listener(r), **options)
        assert vocaleval.compare(whole, partial, margin=100).failures

    def test_a_triplet_that_lacks_a_pair_is_left_out(self, singing):
        failures = iter([True])
        (result,) = vocaleval.run(
            "vocalcoach-pairwise",
            lambda request: None if next(failures, False) else coach(request),
            partial=True,
            **singing,
        ).values()
        assert "|replies:partial-5-of-6|" in result.signature
        assert result.to_pandas().correct.tolist() == [True] * 3

    def test_your_own_task_takes_it(self, tmp_path):
        task = write_calls(tmp_path)
        (tmp_path / "calls/audio/0_0.wav").write_bytes(b"RIFF")
        result = vocaleval.run(task, hears_mood, partial=True)["complaints"]
        assert result.metrics["accuracy"] == 1
        assert "|replies:partial-31-of-32|" in result.signature
