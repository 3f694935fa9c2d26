"""Scoring people's answers from tables, and setting them beside models."""

import json
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

import vocaleval
from support import cli, read_rows, write_rows
from support.calls import call_rows, hears_mood, write_calls
from support.releases import CATEGORIES, official_rows, row_id, write_csv, write_release
from vocaleval import InputError

OTHER = {"increase": "decrease", "decrease": "increase"}


@pytest.fixture
def calls(tmp_path):
    return write_calls(tmp_path)


@pytest.fixture
def answers():
    """Listeners who answer different numbers of calls, so that pooling gives another score."""
    rng, rows = np.random.default_rng(1), []
    for listener, (count, skill) in enumerate([(32, 0.95), (10, 0.4), (20, 0.7), (16, 0.8)]):
        for call in rng.choice(call_rows(), count, replace=False):
            said = call["mood"] if rng.random() < skill else rng.choice(["calm", "angry"])
            rows.append({"listener": f"L{listener}", **call, "response": str(said)})
    return pd.DataFrame(rows)


def mean_of_listeners(frame, metric):
    return fmean(metric(own.mood, own.response) for _, own in frame.groupby("listener"))


def accuracy(labels, answers):
    return (labels == answers).mean()


def test_the_metrics_are_the_mean_listeners(calls, answers):
    result = vocaleval.score(calls, answers)
    assert result.metrics["accuracy"] == pytest.approx(mean_of_listeners(answers, accuracy))
    assert result.metrics["accuracy"] != pytest.approx(accuracy(answers.mood, answers.response))
    expected = mean_of_listeners(answers, lambda a, b: f1_score(a, b, average="macro"))
    assert result.metrics["macro_f1"] == pytest.approx(expected)
    assert result.metrics["n_listeners"] == 4
    assert result.metrics["n_rows"] == len(answers)
    assert "|listeners:4|" in result.signature


def test_listeners_who_lack_a_class_gain_nothing_in_macro_f1(calls):
    rows = pd.DataFrame(call_rows()).assign(response="calm", listener=np.arange(32) % 4)
    rows = rows.iloc[:-5]  # Each listener meets one mood, and now they differ in their counts.
    rows.loc[[1, 3, 5], "response"] = "angry"
    result, weights = (
        vocaleval.score(calls, rows),
        1 / rows.groupby("listener").file.transform("size"),
    )
    expected = f1_score(rows.mood, rows.response, average="macro", sample_weight=weights)
    assert result.metrics["macro_f1"] == pytest.approx(expected)
    low, high = result.intervals["macro_f1"]
    assert low < expected < high


def test_each_answer_is_a_row_and_the_rows_score_the_same(calls, answers):
    result = vocaleval.score(calls, answers)
    rows = result.to_pandas()
    assert rows.groupby("listener").size().tolist() == [32, 10, 20, 16]
    assert vocaleval.score(calls, rows).metrics == result.metrics


def test_a_spreadsheet_gives_the_clean_tables_result(calls, answers, tmp_path):
    table = answers[["listener", "file", "response"]].rename(columns=str.title)
    table.loc[len(table)] = ["L1", "audio/none.wav", ""]
    table.iloc[-1, 1] = next(
        f for f in answers.file if f not in set(answers.query("listener == 'L1'").file)
    )
    table.loc[0, "Listener"] = "l0 "
    (tmp_path / "answers.csv").write_text("Our study\n\n" + table.to_csv(sep=";", index=False))
    found = vocaleval.score(calls, tmp_path / "answers.csv")
    assert found.metrics == vocaleval.score(calls, answers).metrics


def test_a_row_without_its_listener_is_named(calls, answers, tmp_path):
    answers.loc[3, "listener"] = ""
    answers.to_csv(tmp_path / "answers.csv", index=False)
    with pytest.raises(InputError, match=r"answers\.csv, line 5: listener is empty"):
        vocaleval.score(calls, tmp_path / "answers.csv")


def test_too_many_listeners_are_refused(calls):
    rows = [{"listener": at, "file": "audio/0_0.wav", "response": "calm"} for at in range(5001)]
    with pytest.raises(InputError, match="names 5,001 listeners, and the limit is 5,000"):
        vocaleval.score(calls, rows)


def test_the_datas_own_listener_column_does_not_make_a_model_people(tmp_path):
    rows = [row | {"listener": f"rater {at % 3}"} for at, row in enumerate(call_rows())]
    calls = write_calls(tmp_path, rows)
    result = vocaleval.run(calls, "baseline:random")["complaints"]
    assert vocaleval.score(calls, result.to_pandas()).metrics == result.metrics


def test_ratings_as_numbers(calls):
    rng = np.random.default_rng(2)
    clips = pd.DataFrame(call_rows()).assign(label=rng.integers(1, 6, 32))
    clips.to_csv(calls.parent / "calls/ratings.csv", index=False)
    task = vocaleval.rating_task(
        "mos", calls.parent / "calls/ratings.csv", prompt="?", scale=(1, 5)
    )
    rows = pd.concat(
        clips.assign(listener=at, response=(clips.label + rng.integers(-1, 2, 32)).clip(1, 5))[
            :size
        ]
        for at, size in enumerate((32, 20, 12, 1))
    )
    metrics, each = (
        vocaleval.score(task, rows).metrics,
        [own for _, own in rows.groupby("listener")],
    )
    assert metrics["mae"] == pytest.approx(fmean((o.response - o.label).abs().mean() for o in each))
    # One rating correlates with nothing, so its listener has no part in that mean.
    expected = fmean(stats.pearsonr(own.response, own.label)[0] for own in each[:3])
    assert metrics["pearson"] == pytest.approx(expected)
    paired = rows[rows.duplicated("file", keep=False)]
    spread = paired.groupby("file").response.transform("var").mean()
    assert metrics["krippendorff_alpha"] == pytest.approx(1 - spread / paired.response.var())


@pytest.fixture
def by_system(calls):
    """A rating task with four systems, and its table."""
    clips = pd.DataFrame(call_rows()).assign(system=np.arange(32) // 8)
    clips["label"] = 1.125 + clips.system + np.arange(32) % 2 / 8
    clips.to_csv(table := calls.parent / "calls/ratings.csv", index=False)
    return vocaleval.rating_task("mos", table, prompt="?", scale=(1, 5)), clips


def test_a_correlation_leaves_out_listeners_for_whom_it_is_undefined(by_system):
    task, clips = by_system
    parts = (clips, clips[clips.system == 0], clips[clips.label == 2.125])
    rows = pd.concat(own.assign(listener=at, response=own.label) for at, own in enumerate(parts))
    metrics = vocaleval.score(task, rows).metrics
    assert metrics["system_pearson"] == pytest.approx(1)
    assert metrics["pearson"] == pytest.approx(1)


@pytest.mark.parametrize("skipped", ["NA", " ", "NaN"])
def test_decimal_commas_and_marks_for_no_answer(by_system, tmp_path, skipped):
    task, clips = by_system
    rows = pd.concat(clips.assign(listener=name, response=clips.label) for name in "ab")
    rows.iloc[:3, -1] = np.nan
    path = tmp_path / "answers.csv"
    rows.drop(columns="label").to_csv(path, sep=";", decimal=",", na_rep=skipped, index=False)
    metrics = vocaleval.score(task, path).metrics
    assert metrics["mae"] == 0
    assert metrics["n_rows"] == 61


def test_people_and_a_model_share_a_board_on_the_items_that_they_share(calls, answers, tmp_path):
    half = answers[answers.file.str.contains("_[01].wav")]
    people = vocaleval.score(calls, half)
    model = vocaleval.run(calls, "baseline:majority", out=tmp_path / "model")
    rows = vocaleval.leaderboard([model, people]).query("kind == 'run'")
    shared = rows[rows.board.str.contains("the 16 clips that people and models both answered")]
    assert shared.model.tolist() == ["People", "baseline:majority"]
    assert shared.accuracy.tolist() == pytest.approx([mean_of_listeners(half, accuracy), 0.5])
    assert len(rows) == 3


def test_people_are_narrowed_to_a_models_sample(calls, answers):
    model = vocaleval.run(calls, hears_mood, limit=12)["complaints"]
    (found,) = vocaleval.compare(model, vocaleval.score(calls, answers)).comparisons
    shared = answers[answers.file.isin(model.to_pandas().file)]
    assert found.items == 12
    assert found.candidate_value == pytest.approx(mean_of_listeners(shared, accuracy))


def human_rows():
    """The design of the authors' study, written out from its description."""
    rows = official_rows()
    speakers = sorted({row["speaker_id"] for row in rows})
    tiers, curves = ("low", "mid", "high"), ("linear", "quad_first_flat", "quad_last_flat", "jump")
    design = {
        (f"{speaker}_01", tiers[at % 3], curves[at % 4], ("up", "down")[at % 2])
        for at, speaker in enumerate(speakers)
    }
    key = lambda row: (row["benchmark_clip_id"][:7], row["tier"], row["curve"], row["direction"])  # noqa: E731
    return [row for row in rows if key(row) in design]


def test_the_authors_files_are_averaged_over_listeners_and_then_categories(tmp_path):
    # By category, how many of the 50 clips each of its listeners got wrong.
    mistakes = {"volume": {"a1": 0, "a2": 5, "a3": 10}, "echo": {"a1": 20, "a4": 30}}
    for category, listeners in mistakes.items():
        clips = [row for row in human_rows() if row["category"] == category]
        folder = tmp_path / "results" / category / "shared_annotation_50"
        for listener, wrong in listeners.items():
            rows = [
                {"annotator_id": listener, "item_id": row["benchmark_clip_id"]}
                | {"clip_id": row["benchmark_clip_id"][:7], "category": category}
                | {"ground_truth_label": row["label"], "is_correct": at >= wrong}
                | {"annotated_label": OTHER[row["label"]] if at < wrong else row["label"]}
                for at, row in enumerate(clips)
            ]
            write_rows(folder / f"{listener}.jsonl", rows)
            (folder / f"{listener}.jsonl.lock").touch()
        (folder / "agreement_summary.json").write_text(json.dumps({"category": category}))
    result = vocaleval.score("vocalgrad", tmp_path / "results")
    assert result.metrics["accuracy"] == pytest.approx((0.9 + 0.5) / 2)
    assert result.metrics["accuracy_all"] == pytest.approx(0.7)
    assert result.breakdowns["by_category"]["echo"]["accuracy"] == pytest.approx(0.5)
    assert result.metrics["n_listeners"] == 4
    assert not result.official


class TestTheHumanSubset:
    def test_a_model_meets_the_published_figure_on_its_clips(self, hub, tmp_path):
        rows = [row | {"file_name": "one.wav", "duration_sec": 1.0} for row in official_rows()]
        write_release(tmp_path / "data", rows[:1])
        write_csv(tmp_path / "data/metadata.csv", rows)
        hub.serve("ynklab/vocalgrad", tmp_path / "data", "00e66e7aef76a453b3c98eeadd6c7ca7ced0cf78")
        out = tmp_path / "run"
        done = cli("run", "vocalgrad", "--model=baseline:majority", "--subset=human", "--out", out)
        assert "|items:human|" in done.stdout
        asked = {row["id"] for row in read_rows(out / "vocalgrad/responses.jsonl")}
        assert asked == set(map(row_id, human_rows()))
        assert len(asked) == 450
        # Three rows of the authors' own list.
        for clip in (
            "p374_01__p374_012__linear__low__up",
            "p247_01__p247_073__jump__mid__down",
            "p376_01__p376_133__quad_first_flat__mid__down",
        ):
            assert {f"{category}__{clip}" for category in CATEGORIES} <= asked
        board = cli("leaderboard", out).stdout.partition("published figures")[0]
        assert "the 450 clips of the human subset" in board
        assert "94.4%" in board
        assert "Kimi" not in board

    def test_a_file_is_scored_on_it(self):
        right = set(map(row_id, human_rows()))
        rows = [
            {"id": row_id(row), "response": row["label"] if row_id(row) in right else "?"}
            for row in official_rows()
        ]
        metrics = vocaleval.score("vocalgrad", rows, subset="human").metrics
        assert metrics["n_rows"] == 450
        assert metrics["accuracy"] == 1

    def test_other_data_is_refused(self, release):
        with pytest.raises(InputError, match="this data has none of them"):
            vocaleval.run("vocalgrad", "baseline:random", data=release, subset="human")


def test_the_experts_alpha_on_their_ratings(singing):
    def alpha():
        done = cli("data", "stats", "vocalcoach", "--data", singing["data"], "--json")
        return json.loads(done.stdout)["expert_krippendorff_alpha"]["rating_alpha"]

    path = singing["data"] / "annotations/top3_issue_annotations.jsonl"
    assert alpha() is None
    rows = pd.DataFrame(read_rows(path))
    rows["quality_score_0_5"] = np.random.default_rng(0).integers(0, 6, len(rows))
    rows.to_json(path, orient="records", lines=True)
    scores = rows[rows.duplicated("audio_id", keep=False)].set_index("audio_id").quality_score_0_5
    expected = 1 - scores.groupby("audio_id").transform("var").mean() / scores.var()
    assert alpha() == pytest.approx(expected)
