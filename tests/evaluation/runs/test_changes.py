"""A stored reply is reused only for the function or the server that gave it."""

import functools
import shlex
from contextlib import closing

import pytest
import soundfile

import vocaleval
from support import cli, python, read_rows
from support.coaching import add_claims, harsh_judge, judge, oracle
from support.providers import StandInProvider
from support.releases import listener, release_rows
from support.scripted import stop
from vocaleval import InputError, RunError

FINISHED = "already holds this work, finished"
OTHER_REPLY = "holds another run: .* answered .* and now answers .*accept_changes=True"
UNCHECKED = "--accept-changes kept replies"


def always(word):
    return lambda request: word


def repeated(request, word):
    return word


class Fixed:
    def __init__(self, word):
        self.word = word

    def __call__(self, request):
        return self.word


def in_a_notebook(cell):
    exec(compile(cell, "<cell>", "exec"), names := {"__name__": "notebook"})
    return names["model"]


def with_a_helper(word):
    return in_a_notebook(f"def helper(): return {word!r}\ndef model(request): return helper()")


def unchecked_notes(result):
    return " ".join(result.warnings).count(UNCHECKED)


class TestAFinishedFunction:
    def test_a_repeat_is_refused_and_asks_nothing(self, run, flaky, stored):
        run(flaky, limit=4)
        before = stored()
        with pytest.raises(InputError, match=FINISHED):
            run(flaky, limit=4)
        assert flaky.calls == 4
        assert stored() == before

    def test_a_smaller_sample_is_refused_too(self, run):
        run(listener, limit=4)
        with pytest.raises(InputError, match=FINISHED):
            run(listener, limit=2)

    def test_the_refusal_names_a_command_that_shows_the_result(self, release, tmp_path):
        job = ("--model", "python:support.releases:listener", "--data", release, "--limit", 4)
        first, second = (cli("run", "vocalgrad", *job, "--out", tmp_path / "a b") for _ in "12")
        assert second.exit_code == 2
        assert "choose another --out" in second.stderr
        _, *command = shlex.split(second.stderr.split("`")[1])
        assert cli(*command).stdout == first.stdout

    def test_accept_changes_gives_the_stored_result(self, run, flaky):
        first = run(flaky, limit=4)
        assert run(flaky, limit=4, accept_changes=True) == first
        assert flaky.calls == 4

    def test_a_baseline_is_known_and_may_be_repeated(self, run):
        assert run("baseline:random", limit=4) == run("baseline:random", limit=4)

    def test_adding_a_task_checks_the_finished_one(self, singing, out):
        tasks = ["vocalcoach-top3", "vocalcoach-score"]
        vocaleval.run(tasks[0], always("one"), out=out, **singing)
        with pytest.raises(InputError, match=OTHER_REPLY):
            vocaleval.run(tasks, always("two"), out=out, **singing)
        assert list(vocaleval.run(tasks, always("one"), out=out, **singing)) == tasks


class TestAnUnfinishedFunction:
    @pytest.mark.parametrize(("kept", "checked"), [(5, 5), (50, 20), (96, 20)])
    def test_it_resumes_after_a_spot_check(self, run, flaky, journal, kept, checked):
        first = run(flaky)
        stop(journal.parent, kept)
        flaky.mend()
        assert run(flaky) == first
        assert flaky.calls == checked + 96 - kept

    def test_another_weights_file_is_refused(self, run, journal, stored, tmp_path):
        def model(request):
            return weights.read_text()

        (weights := tmp_path / "weights.txt").write_text("increase")
        run(model, limit=8)
        stop(journal.parent, 4)
        before = stored()
        weights.write_text("decrease")
        with pytest.raises(InputError, match=OTHER_REPLY):
            run(model, limit=8)
        assert stored() == before

    @pytest.mark.parametrize(
        "make",
        [always, Fixed, lambda word: functools.partial(repeated, word=word), with_a_helper],
        ids=["closure", "attribute", "partial", "helper"],
    )
    def test_another_state_is_refused_and_the_same_resumes(self, run, make):
        run(make("increase"), limit=2)
        with pytest.raises(InputError, match=OTHER_REPLY):
            run(make("decrease"), limit=4)
        assert run(make("increase"), limit=4).metrics["n_rows"] == 4

    def test_a_change_in_a_rare_reply_is_noticed(self, run, release, journal):
        last, _ = soundfile.read(release / release_rows()[90]["file_name"], dtype="float32")

        def rarely(word):
            return lambda request: word if request.audio[0].samples[9] == last[9] else "increase"

        run(rarely("decrease"))
        stop(journal.parent, 95)
        with pytest.raises(InputError, match=OTHER_REPLY):
            run(rarely("increase"))

    def test_another_source_is_refused_though_its_replies_agree(self, run):
        run(in_a_notebook("def model(request): return 'increase'"), limit=2)
        with pytest.raises(InputError, match=r"code's source was .*accept_changes=True"):
            run(in_a_notebook("def model(request): return 'increase '.strip()"), limit=4)

    def test_a_spot_check_that_gets_no_reply_settles_nothing(self, run, flaky, stored):
        run(flaky, limit=2)
        before = stored()
        flaky.fail_after(0)
        with pytest.raises(RunError, match=r"could not be checked.*connection lost"):
            run(flaky, limit=4, partial=True)
        assert stored() == before

    @pytest.mark.parametrize("other", [always("decrease"), Fixed("decrease")])
    def test_accept_changes_mixes_the_replies_and_says_so(self, run, other):
        run(always("increase"), limit=2)
        result = run(other, limit=6, accept_changes=True)
        assert result.metrics["increase_ratio_all"] == 2 / 6
        assert unchecked_notes(result) == 1

    def test_an_accepted_change_stays_in_the_result(self, run, out):
        run(listener, limit=2)
        run(listener, limit=4, accept_changes=True)
        assert unchecked_notes(run(listener, limit=6)) == 1
        assert unchecked_notes(vocaleval.score("vocalgrad", out)) == 1

    def test_accept_changes_leaves_no_note_on_a_new_run(self, run):
        assert unchecked_notes(run(listener, limit=2, accept_changes=True)) == 0

    @pytest.mark.parametrize("change", [{"max_new_tokens": 5}, {"model": "baseline:majority"}])
    def test_accept_changes_does_not_cover_a_known_difference(self, run, change):
        run(listener, limit=2)
        with pytest.raises(InputError, match="holds another run") as raised:
            run(**{"model": listener, "limit": 4, "accept_changes": True} | change)
        assert "accept_changes=" not in str(raised.value)

    def test_a_script_may_raise_its_limit_but_not_change_its_model(self, release, tmp_path):
        def run(limit, word):
            (tmp_path / "script.py").write_text(
                "from vocaleval import run\n"
                f"run('vocalgrad', lambda _: max({{'a', 'b', {word!r}}} & {{'up', 'down', 'c'}}),\n"
                f"    data={str(release)!r}, out='run', limit={limit})\n"
            )
            return python("script.py", cwd=tmp_path, env={"PYTHONHASHSEED": str(limit)})

        assert [run(limit, "up").returncode for limit in (2, 4)] == [0, 0]
        assert "your code's source was" in run(6, "down").stderr


class TestAServer:
    @pytest.fixture
    def ask(self, run, provider):
        provider.say = lambda call: "increase"

        def ask(limit, server=provider, spec="openai:m", **options):
            return run(spec, limit=limit, base_url=f"{server.url}/v1", **options)

        return ask

    def test_a_repeat_is_refused_and_asks_nothing(self, ask, provider):
        first = ask(4)
        with pytest.raises(InputError, match=FINISHED):
            ask(4)
        assert ask(4, accept_changes=True) == first
        assert len(provider.calls) == 4

    @pytest.mark.parametrize(
        ("reply", "options"),
        [("increase", {"temperature": 0.7}), ("To my ear, the volume of this clip increases.", {})],
        ids=["sampled", "long"],
    )
    def test_it_resumes_though_such_replies_vary(self, ask, provider, reply, options):
        provider.say = lambda call: reply
        ask(4, **options)
        provider.say = lambda call: "decrease"
        assert ask(6, **options).metrics["increase_ratio_all"] == 4 / 6
        assert len(provider.calls) == 6 + 1  # One request is repeated, for the model's name.

    def test_a_few_close_calls_may_change(self, ask, provider):
        ask(12)
        changed = iter(["decrease"] * 3)
        provider.say = lambda call: next(changed, "increase")
        assert ask(14).metrics["increase_ratio_all"] == 1
        assert len(provider.calls) == 14 + 12

    def test_another_checkpoint_under_the_same_name_is_refused(self, ask, provider, journal):
        ask(12)
        changed = iter(["decrease"] * 4)
        provider.say = lambda call: next(changed, "increase")
        with pytest.raises(InputError, match=OTHER_REPLY):
            ask(14)
        assert len(read_rows(journal)) == 12

    @pytest.mark.parametrize("kept", [2, 4])
    def test_another_checkpoint_is_refused(self, ask, provider, journal, kept):
        provider.served = "step-100"
        ask(4)
        stop(journal.parent, kept)
        provider.served = "step-200"
        with pytest.raises(InputError, match="answered as 'step-100', and now answers as 'step-2"):
            ask(4)
        assert [row["served_model"] for row in read_rows(journal)] == ["step-100"] * kept

    def test_another_checkpoint_is_refused_if_the_rest_fails_again(self, ask, provider, release):
        (release / release_rows()[0]["file_name"]).write_bytes(b"RIFF")
        provider.served = "step-100"
        ask(None, category="volume", partial=True)
        provider.served = "step-200"
        with pytest.raises(InputError):
            ask(None, category="volume", partial=True)

    def test_an_accepted_checkpoint_is_named_in_the_result(self, ask, provider):
        provider.served = "step-100"
        ask(2)
        provider.served = "step-200"
        result = ask(4, accept_changes=True)
        assert result.details["served_models"] == ["step-100", "step-200"]
        assert "|resumed:unchecked|" in result.signature
        assert unchecked_notes(result) == 1

    def test_another_port_is_refused_until_it_is_accepted(self, ask):
        ask(2)
        with closing(StandInProvider(lambda call: "increase")) as other:
            with pytest.raises(InputError, match=r"server's address was .*accept_changes=True"):
                ask(6, other)
            assert other.calls == []
            assert unchecked_notes(ask(6, other, accept_changes=True)) == 1
            assert len(other.calls) == 4

    @pytest.mark.parametrize("spec", ["openai:other", "gemini:m"])
    def test_another_name_or_provider_is_refused_even_if_accepted(self, ask, spec):
        ask(2)
        with pytest.raises(InputError, match=f"was openai:m and is now {spec}"):
            ask(4, spec=spec, accept_changes=True)

    def test_its_replies_do_not_reach_another_servers_task(self, provider, singing, out):
        def run(server, task):
            vocaleval.run(task, "openai:m", out=out, base_url=f"{server.url}/v1", **singing)

        run(provider, "vocalcoach-top3")  # The score task makes the same requests.
        with closing(StandInProvider()) as other:
            run(other, "vocalcoach-score")
            assert len(other.calls) == len(read_rows(out / "vocalcoach-score/responses.jsonl"))


class TestAJudge:
    @pytest.fixture
    def hit_share(self, singing, out):
        add_claims(singing["data"])

        def hit_share(judge, **options):
            options |= {"out": out, "judge": judge, **singing}
            (result,) = vocaleval.run("vocalcoach-claims", oracle, **options).values()
            return result.metrics["dx_hit"]

        return hit_share

    def test_another_function_judges_the_stored_replies(self, hit_share):
        assert [hit_share(judge), hit_share(harsh_judge)] == [1, 0.5]

    def test_another_state_of_one_function_does_not_get_the_old_verdicts(self, hit_share):
        def wrapping(inner):
            return lambda request: inner(request)

        hit_share(wrapping(judge))
        with pytest.raises(InputError, match=FINISHED):
            hit_share(wrapping(harsh_judge))
