"""Cross-attribute runs go by the diagonal. Off it, ignoring the question earns the clip's label."""

import pytest
from scipy import stats

import vocaleval
from support import write_rows
from support.releases import CATEGORIES, release_rows, write_release

SOURCES = [(f"s{n}_01", f"s{n}_001") for n in range(8)]
ROWS = release_rows(("volume", "echo"), SOURCES)
OPPOSITE = {"increase": "decrease", "decrease": "increase"}


def perfect(row, asked):
    """Right where the question names what changes. Elsewhere there is nothing to hear."""
    return row["label"] if asked == row["category"] else "increase"


def ignores_the_question(row, asked):
    """Names the direction of whatever changes, and gets one curve of four wrong."""
    return OPPOSITE[row["label"]] if row["curve"] == "jump" else row["label"]


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cross")
    data = write_release(folder / "data", ROWS, audio=False)

    def score(model, questions=CATEGORIES, rows=ROWS, **options):
        replies = [
            {key: row[key] for key in ("category", "benchmark_clip_id")}
            | {"actual_attribute": row["category"], "prompt_attribute": asked}
            | {"model_id": model.__name__, "raw_response": model(row, asked)}
            for row in rows
            for asked in questions
        ]
        path = write_rows(folder / f"{model.__name__}.jsonl", replies)
        return vocaleval.score("vocalgrad", path, data, variant="cross-attribute", **options)

    return score


@pytest.fixture(scope="module")
def results(score):
    return [score(ignores_the_question), score(perfect)]


def test_plain_accuracy_favours_the_model_that_ignores_the_question(results):
    accuracies = [result.metrics["accuracy"] for result in results]
    assert accuracies == pytest.approx([0.75, (1 + 8 * 0.5) / 9])


def test_the_board_ranks_by_the_diagonal(results):
    board = vocaleval.leaderboard(results)
    shown = board[board.kind == "run"][["name", "metric", "score", "rank"]].values.tolist()
    assert shown == [
        ["perfect", "diagonal_mean", 1, 1],
        ["ignores_the_question", "diagonal_mean", 0.75, 2],
    ]


def test_compare_tests_the_diagonal(results):
    (test,) = vocaleval.compare(*results).comparisons
    assert test.difference == pytest.approx(0.25)
    assert test.verdict == "better"


def test_the_gate_passes_the_perfect_model_in_every_category(results):
    assert not vocaleval.compare(*results, gate=True).failures


def test_the_diagonal_weighs_attributes_equally(score):
    """All 192 clips of volume are right, and half of one speaker's 24 clips of echo."""

    def hears_volume(row, asked):
        return row["label"] if row["category"] == "volume" else "increase"

    rows = [row for row in ROWS if row["category"] == "volume" or row["speaker_id"] == "s0"]
    result = score(hears_volume, rows=rows, partial=True)
    assert result.metrics["diagonal_mean"] == 0.75


def test_replies_that_are_all_off_the_diagonal_get_no_rank(score):
    results = [score(model, ["voice_pitch"]) for model in (ignores_the_question, perfect)]
    assert results[0].metrics["diagonal_mean"] is None
    board = vocaleval.leaderboard(results)
    assert board[board.kind == "run"]["rank"].isna().tolist() == [True, True]


def test_the_binomial_interval_counts_only_the_diagonals_clips(score):
    expected = stats.binom.ppf([0.025, 0.975], 384, 0.75) / 384
    interval = score(ignores_the_question, interval="clip").intervals["diagonal_mean"]
    assert list(interval) == pytest.approx(expected, abs=0.003)  # One clip, as it is simulated.
