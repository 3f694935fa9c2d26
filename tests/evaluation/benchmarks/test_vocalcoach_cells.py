"""VocalCoachBench's files as people save them, with scores worked out by hand."""

import json

import pytest

import vocaleval
from support import read_rows, write_rows
from support.other_releases import EXPERTS, TAKES
from support.releases import write_csv
from vocaleval import InputError

TOP3, SEGMENT, PAIRS, SCORE = (f"vocalcoach-{t}" for t in ("top3", "segment", "pairwise", "score"))
GOLD = {"e1": "BREATH", "e2": "PITCH", "e3": "PHONATION"}
# The higher tone is the better take.
WINNERS = {"t1_pair_1": "B", "t1_pair_2": "B", "t1_pair_3": "B"}
WINNERS |= {"t2_pair_1": "A", "t2_pair_2": "A", "t2_pair_3": "B"}
# For each task: rows with the gold under the task's key, a metric, and what the replies earn.
BESIDE_GOLD = {
    SEGMENT: (
        [{"id": name, "category": gold, "response": "BREATH"} for name, gold in GOLD.items()],
        ("match", 1 / 3),
    ),
    TOP3: (
        [
            {"id": name, "top3_issues": EXPERTS[0], "response": "TECHNIQUE, EXPRESSION, PITCH"}
            for name in TAKES
        ],
        ("f1_at_3", 1 / 6),
    ),
    PAIRS: (
        [{"id": name, "winner": gold, "response": "A"} for name, gold in WINNERS.items()],
        ("direct_pairwise_accuracy", 1 / 3),
    ),
    SCORE: (
        [
            {"id": name, "quality_score_0_5": hertz / 200, "response": '{"quality_score_0_5": 3}'}
            for name, hertz in TAKES.items()
        ],
        ("score_pairwise_accuracy", 0),
    ),
}


@pytest.fixture
def score(singing, tmp_path):
    def score(task, rows, write=write_csv, **options):
        return vocaleval.score(task, write(tmp_path / "file", rows), singing["data"], **options)

    return score


@pytest.mark.parametrize(
    "cell",
    [
        "[BREATH, PHONATION, PITCH]",
        "(BREATH; PHONATION; PITCH)",
        "BREATH, PHONATION, and PITCH",
        "BREATH, PHONATION & PITCH",
        "{BREATH,PHONATION,PITCH}",
        "['BREATH' 'PHONATION' 'PITCH']",
        "('BREATH', 'PHONATION', 'PITCH')",
        '["BREATH", "PHONATION", "PITCH"]',
        "[\u201cBREATH\u201d, \u201cPHONATION\u201d, \u201cPITCH\u201d]",
        "breath phonation pitch",
        "BREATH / PHONATION / pitch accuracy",
        "1. BREATH\n2. PHONATION\n3. PITCH",
    ],
)
def test_a_list_in_a_csv_cell(score, cell):
    metrics = score(TOP3, [{"audio_id": name, "top3_issues": cell} for name in TAKES]).metrics
    assert metrics["f1_at_3"] == pytest.approx((1 + 1 / 3) / 2)
    assert metrics["top1"] == 1 / 2


@pytest.mark.parametrize("write", [write_csv, write_rows])
@pytest.mark.parametrize("task", BESIDE_GOLD)
def test_gold_beside_the_replies_is_not_scored(score, task, write):
    rows, (metric, expected) = BESIDE_GOLD[task]
    result = score(task, rows, write)
    assert result.metrics[metric] == pytest.approx(expected)
    assert "so the replies were scored" in " ".join(result.warnings)
    assert score(task, rows, write, format="predictions").metrics[metric] > 0.6


@pytest.mark.parametrize("format", [None, "raw"])
def test_gold_does_not_stand_in_for_a_missing_reply(score, format):
    rows = [{"id": name, "category": gold} for name, gold in GOLD.items()]
    rows[0]["response"] = "BREATH"
    assert score(SEGMENT, rows, write_rows, format=format).metrics["match"] == 1 / 3


@pytest.mark.parametrize("rival", ["prediction", "segment_category"])
def test_gold_beside_parsed_predictions_is_refused(score, rival):
    rows = [{"id": name, "category": gold, rival: "BREATH"} for name, gold in GOLD.items()]
    with pytest.raises(InputError, match=f"line 3: category and {rival} differ"):
        score(SEGMENT, rows)


def test_two_columns_of_ratings_are_warned_of(score):
    rows = [{"id": name, "quality_score_0_5": 3, "prediction": 2} for name in TAKES]
    assert "quality_score_0_5 and prediction differ" in " ".join(score(SCORE, rows).warnings)


def test_gold_beside_a_column_of_unknown_name_is_refused(score):
    rows = [{"id": name, "category": gold, "model_output": "BREATH"} for name, gold in GOLD.items()]
    with pytest.raises(InputError, match="category and model_output differ, and category looks"):
        score(SEGMENT, rows)


def test_predictions_beside_a_gold_column_of_unknown_name_are_scored(score):
    rows = [{"id": name, "category": "BREATH", "truth": gold} for name, gold in GOLD.items()]
    alone = [{"id": name, "category": "BREATH"} for name in GOLD]
    assert score(SEGMENT, rows).metrics == score(SEGMENT, alone).metrics


def test_perfect_predictions_are_scored_with_a_warning(score):
    rows = [{"id": name, "category": gold, "truth": gold} for name, gold in GOLD.items()]
    assert "If it holds gold labels" in " ".join(score(SEGMENT, rows).warnings)


def test_another_parsers_answers_are_scored_as_the_official_scorer_does(score):
    rows = [{"id": name, "winner": "B", "response_text": "B is it"} for name in WINNERS]
    result = score(PAIRS, rows, write_rows)
    assert result.metrics["direct_pairwise_accuracy"] == pytest.approx(2 / 3)
    assert "The column was scored" in " ".join(result.warnings)


def test_the_authors_parsed_file_is_trusted(score):
    rows = [row | {"normalization_protocol": "main"} for row in BESIDE_GOLD[SEGMENT][0]]
    assert score(SEGMENT, rows, write_rows).metrics["match"] == 1


def triplets(singing, flag):
    path = singing["data"] / "annotations/triplet_ranking_eval_units.jsonl"
    first, second = read_rows(path)
    write_rows(path, [first, second | {"benchmark_included": json.loads(flag)}])
    return vocaleval.run(PAIRS, "baseline:majority", **singing)[PAIRS].metrics["triplet_n"]


@pytest.mark.parametrize("flag", ["1", "1.0", '"true"', '" TRUE "', '"1"', '"yes"'])
def test_an_included_triplet(singing, flag):
    assert triplets(singing, flag) == 2


@pytest.mark.parametrize("flag", ["false", "0", '"False"', '"0"', '"no"', "null"])
def test_an_excluded_triplet(singing, flag):
    assert triplets(singing, flag) == 1


@pytest.mark.parametrize("flag", ['"WAHR"', "2", "[]"])
def test_a_flag_that_is_neither(singing, flag):
    with pytest.raises(InputError, match=r"line 2: benchmark_included is .* Give true or false"):
        triplets(singing, flag)
