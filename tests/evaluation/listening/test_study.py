"""A study over HTTP, with scripted listeners."""

import json
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import vocaleval
from support import cli, read_rows
from support.calls import MOODS, call_rows, mood_of, write_calls
from support.releases import listener, release_rows, write_release
from support.study import answer_to, clips_of, direction, post, take_test
from vocaleval import InputError
from vocaleval.evaluation.listening import listeners, trials

SOURCES = [(f"s{n}_01", f"s{n}_001") for n in range(6)]


@pytest.fixture(autouse=True)
def no_waiting(request, monkeypatch):
    """Scripted listeners need no time to hear a clip."""
    if "played" not in request.node.name:
        monkeypatch.setattr(trials.Page, "seconds", 0)


@pytest.fixture
def data(tmp_path):
    return write_release(tmp_path / "set", release_rows(("volume",), SOURCES))


@pytest.fixture
def study(data, tmp_path):
    def start(**options):
        options = {"limit": 12, "per_item": 1, "trials": 6} | options
        return vocaleval.listen("vocalgrad", data=data, out=tmp_path / "people", **options)

    return start


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "people/vocalgrad"


def always_increase(shown):
    return [0]


def test_twenty_listeners_at_once(study, folder, data, tmp_path):
    with study(limit=None, per_item=4, trials=29) as test, ThreadPoolExecutor(20) as pool:
        ways = [direction] * 15 + [always_increase] * 5
        tests = list(pool.map(take_test, [test.link] * 20, map(str, range(20)), ways))
        assert post(test.link, key="late", join={})[1] == {"stage": "full"}
        assert test.progress == "Listeners: 20 of 20 accepted. The study is complete."
    assert all(pages[-1] == {"stage": "done", "code": test.completion_code} for pages in tests)

    rows = pd.DataFrame(read_rows(folder / "responses.jsonl"))
    assert rows.groupby("id").size().tolist() == [4] * 144
    assert (
        not rows.assign(pair=rows.id.str.rpartition("__")[0]).duplicated(["listener", "pair"]).any()
    )
    assert rows.groupby("listener").id.agg(tuple).nunique() == 20
    is_right = rows.id.str.endswith("__up") == (rows.response == "increase")
    each = is_right.groupby(rows.listener).mean()
    assert (each == 1).sum() == 15
    result = vocaleval.load_results(folder)["vocalgrad"]
    assert result.metrics["accuracy"] == pytest.approx(each.mean())
    assert result.metrics["n_listeners"] == 20
    cli("export", folder, "--out", tmp_path / "export")
    assert vocaleval.score("vocalgrad", tmp_path / "export", data).metrics == result.metrics


def test_practice_never_plays_the_other_half_of_a_pair(study, folder):
    with study(limit=None, trials=100) as test:
        post(test.link, key="a", join={})
    heard = {item for _, item, _ in read_rows(folder / "trials.jsonl")[0]["trials"] if item}
    assert len({item.rpartition("__")[0] for item in heard}) == len(heard) == 72


@pytest.mark.parametrize("column", ["minimal_pair", "pair_id"])
def test_a_column_marks_the_pairs_in_a_users_own_data(tmp_path, column):
    rows = [row | {column: at // 2} for at, row in enumerate(call_rows(2))]
    with vocaleval.listen(write_calls(tmp_path, rows), out=tmp_path / "out", per_item=1):
        lists = json.loads((tmp_path / "out/complaints/study.json").read_text())["lists"]
    pairs = {row["file"]: row[column] for row in rows}
    heard = [sorted(pairs[name] for name in own) for own in lists]
    assert heard == [sorted(set(pairs.values()))] * 2


def test_nothing_that_is_sent_gives_an_answer_away(study):
    with study() as test:
        pages = take_test(test.link, "a")
        source = urllib.request.urlopen(test.link).read().decode()
    assert {len(clips_of(page)[0][0]) for page in pages if page["stage"] == "catch"} == {39600}
    tests = [page for page in pages if page["stage"] == "test"]
    assert len({answer_to(page)[0] for page in tests}) == 2
    for page in tests:
        del page["trial"], page["parts"][1]
    assert all(page == tests[0] for page in tests)
    assert "__" not in source + json.dumps(tests)


def test_a_clip_must_be_played_before_it_is_answered(study, folder):
    with study() as test:
        _, shown = post(test.link, key="a", join={})
        assert post(test.link, key="a", trial=0, answer=answer_to(shown))[0] == 425
    assert len(read_rows(folder / "trials.jsonl")) == 1


def test_the_level_check_must_be_passed(study):
    with study() as test:
        _, shown = post(test.link, key="a", join={})
        _, shown = post(test.link, key="a", trial=0, answer=[(answer_to(shown)[0] + 1) % 5])
    assert shown["trial"] == 0
    assert "not the number of beeps" in shown["notice"]


@pytest.mark.parametrize(("failures", "status"), [(1, "accepted"), (2, "inattentive")])
def test_two_failed_catch_trials_leave_a_listener_out(study, folder, failures, status):
    prolific = {"PROLIFIC_PID": "5f1", "STUDY_ID": "=1+1", "SESSION_ID": "s9"}
    with study() as test:
        take_test(test.link, "5f1", miscounts=failures, join=prolific)
        assert (test.result() is not None) == (status == "accepted")
    (row,) = pd.read_csv(folder / "listeners.csv").to_dict("records")
    assert row["status"] == status
    assert row["catch_failures"] == failures
    assert row["PROLIFIC_PID"] == "5f1"
    assert row["STUDY_ID"] == "'=1+1"


def test_the_lists_of_inattentive_and_absent_listeners_go_to_others(study, monkeypatch):
    with study() as test:
        take_test(test.link, "careless", always_increase, miscounts=4)
        take_test(test.link, "absent", always_increase, stop_at=7)
        take_test(test.link, "first")
        assert post(test.link, key="second")[1] == {"stage": "full"}
        monkeypatch.setattr(listeners, "_IDLE_SECONDS", 0)
        take_test(test.link, "second")
        result = test.result()
        take_test(test.link, "absent")
        assert test.progress.startswith("Listeners: 3 of 3 accepted, 1 inattentive.")
    assert result.metrics["accuracy"] == 1
    assert result.metrics["n_rows"] == 12


def test_a_study_that_is_stopped_early_is_signed_as_a_part(study):
    with study() as test:
        take_test(test.link, "a")
        result = test.result()
    assert result.metrics["accuracy"] == 1
    assert "|replies:partial-6-of-12|" in result.signature


def test_a_restart_after_a_crash_loses_nothing(study, folder):
    with study() as first:
        before = take_test(first.link, "a", stop_at=6)[-1]
    with (folder / "trials.jsonl").open("a") as file:
        file.write('{"key": "half a li')
    with study() as second:
        assert second.link == first.link
        assert second.completion_code == first.completion_code
        assert take_test(second.link, "a")[0] == before
        assert second.result().metrics["n_rows"] == 6
    assert [row.get("trial") for row in read_rows(folder / "trials.jsonl")] == [None, *range(14)]


def test_an_answer_is_final_however_often_it_is_sent(study, folder):
    with study() as test:
        take_test(test.link, "a", stop_at=1)
        with ThreadPoolExecutor(4) as pool:
            sent = pool.map(lambda at: post(test.link, key="a", trial=1, answer=[at % 2]), range(4))
            assert [shown["trial"] for _, shown in sent] == [2] * 4
    assert Counter(row.get("trial") for row in read_rows(folder / "trials.jsonl"))[1] == 1


@pytest.mark.parametrize("answer", [[], [2], [-1], [0, 1], [True], "increase", 0, None])
def test_an_answer_that_was_not_offered_is_refused(study, answer):
    with study() as test:
        take_test(test.link, "a", stop_at=1)
        assert post(test.link, key="a", trial=1, answer=answer)[0] == 400


def test_it_is_private(study, folder, capfd, tmp_path):
    with study() as test:
        assert test.link.startswith("http://127.0.0.1:")
        assert post(test.link.rpartition("/")[0], key="a", join={})[0] == 404
        take_test(test.link, "5f1abc", join={"PROLIFIC_PID": "5f1abc"})
    stored = "".join(path.read_text() for path in folder.iterdir())
    assert "127.0.0.1" not in stored + "".join(capfd.readouterr())
    page = vocaleval.report(folder, tmp_path / "report.html", audio=False).read_text()
    assert "vocaleval listen vocalgrad" in page
    for secret in ("5f1abc", test.completion_code, test.link.rpartition("/")[2]):
        assert secret not in page


def test_a_folder_with_a_listener_keeps_its_study(study, data, folder):
    with study() as test:
        post(test.link, key="a", join={})
    with pytest.raises(InputError, match=r"per_item.* was 1 and is now 2"), study(per_item=2):
        pass
    with pytest.raises(InputError, match="holds another run"):
        vocaleval.run("vocalgrad", listener, data=data, out=folder.parent)
    for path in data.rglob("*.wav"):
        path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    with pytest.raises(InputError, match="the sample of audio was"), study():
        pass


def test_a_folder_without_its_private_files_opens_and_is_not_overwritten(study, folder):
    with study() as test:
        take_test(test.link, "a")
    for name in ("trials.jsonl", "listeners.csv", "study.json"):
        (folder / name).unlink()
    with pytest.raises(InputError, match=r"no trials\.jsonl to go on from"), study():
        pass
    assert vocaleval.load_results(folder)["vocalgrad"].metrics["n_rows"] == 6


def test_a_damaged_clip_is_found_before_anyone_listens(study, data):
    broken = next(data.rglob("*.wav"))
    broken.write_text("not audio")
    with pytest.raises(InputError, match=broken.name), study(limit=None):
        pass


@pytest.mark.parametrize("task", ["vocalcoach-claims", "vocalgrad --variant cross-attribute"])
def test_a_task_that_people_cannot_be_scored_on_is_refused(task, tmp_path):
    done = cli("listen", *task.split(), "--out", tmp_path / "out")
    assert done.exit_code == 2
    assert "has no listening test" in done.stderr


def finished(task, hear, out, **options):
    with vocaleval.listen(task, out=out, per_item=2, **options) as test:
        for key in range(20):
            take_test(test.link, str(key), hear)
        assert "complete" in test.progress
        return test.result()


def mood(shown):
    return mood_of(*clips_of(shown)[0])


def option_that_ends_with(shown, text):
    return [[option.split(". ")[-1] for option in shown["options"]].index(text)]


class TestTypesOfAnswer:
    @pytest.fixture
    def table(self, tmp_path):
        extra = {"calm": (1, ""), "angry": (3, "loud"), "very angry": (5, "loud; rude")}
        rows = [
            row | dict(zip(("level", "tags"), extra[row["mood"]], strict=True))
            | {"offered": "; ".join(sorted(MOODS, reverse=at % 2))}
            for at, row in enumerate(call_rows(2))
        ]  # fmt: skip
        return write_calls(tmp_path, rows).parent / "calls/labels.csv"

    @pytest.mark.parametrize(
        "keys",
        [
            {"prompt": "{choices}?"},
            {"prompt": "{lettered_choices}"},
            {"prompt": "?", "options": "offered"},
        ],
    )
    def test_labels_and_options(self, table, tmp_path, keys):
        task = vocaleval.choice_task("mood", table, label="mood", **keys)
        result = finished(task, lambda s: option_that_ends_with(s, mood(s)), tmp_path / "out")
        assert result.metrics["accuracy"] == 1
        assert result.metrics["krippendorff_alpha"] == 1

    def test_data_that_names_its_own_listeners_as_a_study_does(self, tmp_path):
        rows = [row | {"listener": f"listener-{at % 2 + 1}"} for at, row in enumerate(call_rows(2))]
        result = finished(write_calls(tmp_path, rows), always_increase, tmp_path / "out")
        assert result.metrics["n_listeners"] == 2

    @pytest.mark.parametrize(("scale", "offset"), [((1, 5), 0), ((0, 100), 0.5)])
    def test_ratings(self, table, tmp_path, scale, offset):
        def hear(shown):
            level = 1 + 2 * list(MOODS).index(mood(shown))
            return [level - 1] if shown["options"] else level + offset

        task = vocaleval.rating_task("anger", table, label="level", prompt="?", scale=scale)
        assert finished(task, hear, tmp_path / "out").metrics["mae"] == offset

    def test_several_labels(self, table, tmp_path):
        task = vocaleval.multilabel_task("tags", table, label="tags", prompt="{choices}?")
        hear = lambda shown: list(range(list(MOODS).index(mood(shown))))  # noqa: E731
        assert finished(task, hear, tmp_path / "out").metrics["exact_match"] == 1

    @pytest.mark.parametrize(
        ("task", "reply"),
        [
            ("vocalaffect", "angry"),
            ("vocalcoach-segment", "PITCH"),
            ("vocalcoach-pairwise", "A"),
            ("vocalcoach-score", '{"quality_score_0_5": 0}'),
        ],
    )
    def test_a_benchmarks_listeners_score_as_a_model_with_their_answer(
        self, affect, singing, tmp_path, task, reply
    ):
        data = {"data": affect} if task == "vocalaffect" else singing
        people = finished(task, always_increase, tmp_path / "out", **data)
        model = vocaleval.run(task, lambda _: reply, **data)[task]
        found = vocaleval.compare(model, people).comparisons[0]
        assert found.difference == pytest.approx(0)
        exported = cli("export", tmp_path / "out", "--out", tmp_path / "export").stdout.split()
        again = vocaleval.score(task, exported[0], data["data"])
        assert again.metrics[found.metric] == people.metrics[found.metric]
        assert again.metrics["n_listeners"] == people.metrics["n_listeners"]
        assert people.metrics[found.metric] == pytest.approx(model.metrics[found.metric])
