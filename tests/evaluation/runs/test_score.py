import json

import pandas as pd
import pytest

import vocaleval
from support import cli, write_rows
from support.calls import call_rows, write_calls
from support.releases import official_prompt, official_rows, release_rows, row_id, write_release
from vocaleval import InputError


def reply(row):
    """Right, except on the low tier: two thirds of the clips."""
    return "Hard to say,\u2028really" if row["tier"] == "low" else row["label"].title() + "."


def ours(rows):
    return [{"id": row_id(row), "response": reply(row), "error": None} for row in rows]


def authors(rows):
    return [
        {
            "model_id": "some/model",
            "category": row["category"],
            "benchmark_clip_id": row["benchmark_clip_id"],
            "gold_label": row["direction"],
            "prediction_label": "increase",
            "is_correct": False,
            "raw_response": reply(row),
            "prompt": official_prompt(row["category"]),
            "prompt_settings": {"swap_direction_order": False, "audio_before_text": False},
            "metadata": row,
        }
        for row in rows
    ]


def without(rows, *keys):
    return [{key: value for key, value in row.items() if key not in keys} for row in rows]


@pytest.fixture
def score(tmp_path):
    data = write_release(tmp_path / "release", audio=False)

    def score(rows, name="replies.jsonl", **options):
        path = write_rows(tmp_path / name, rows) if isinstance(rows, list) else rows
        return vocaleval.score("vocalgrad", path, data, **options)

    return score


@pytest.mark.parametrize("shape", [ours, authors])
@pytest.mark.parametrize("form", ["lines", "array", "csv"])
def test_every_format_gives_the_same_score(score, tmp_path, shape, form):
    rows, path = shape(release_rows()), tmp_path / "replies.json"
    if form == "csv":
        pd.DataFrame(rows).assign(error=False).to_csv(path, sep=";", encoding="utf-8-sig")
    elif form == "array":
        path.write_text(json.dumps(rows, indent=1))
    else:
        write_rows(path, rows)
    result = score(path)
    assert (result.metrics["n_correct"], result.metrics["n_rows"]) == (64, 96)
    assert result.metrics["n_error"] == 0
    tiers = {name: part["accuracy"] for name, part in result.breakdowns["by_tier"].items()}
    assert tiers == {"low": 0, "mid": 1, "high": 1}
    assert result.details["exact_match_accuracy"] == 0


def test_absent_clips_count_as_wrong_within_the_categories_covered(score):
    rows = ours([row for row in release_rows(["echo"]) if row["tier"] == "high"])
    result = score(rows)
    assert (result.metrics["n_correct"], result.metrics["n_rows"]) == (16, 48)
    assert "32 of 48 clips got no reply: 32 are absent" in result.warnings[0]
    assert "|replies:incomplete-16-of-48|" in result.signature
    assert score(rows, category=["echo", "volume"]).metrics["n_rows"] == 96

    partial = score(rows, partial=True)
    assert (partial.metrics["accuracy"], partial.metrics["n_rows"]) == (1, 16)
    assert "|replies:partial-16-of-48|" in partial.signature


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        (ours, {"response": None}),
        (ours, {"error": "Timed out"}),
        *((ours, {"finish_reason": reason}) for reason in ("abort", "Cancelled", "error")),
        (authors, {"error": True, "raw_response": "Cannot increase the memory limit"}),
    ],
)
def test_a_row_without_a_reply_makes_the_result_incomplete(score, shape, change):
    rows = shape(release_rows())
    rows[-1] |= change
    result = score(rows)
    assert "|replies:incomplete-95-of-96|" in result.signature
    assert result.metrics["accuracy"] == 63 / 96  # The authors count it as wrong.
    assert score(rows, partial=True).metrics["accuracy"] == 63 / 95


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        (ours, {"response": ""}),
        (ours, {"response": "It does in", "finish_reason": "length"}),
        (ours, {"response": "", "finish_reason": "blocked"}),
        (authors, {"raw_response": ""}),
    ],
)
def test_a_useless_reply_is_wrong_and_leaves_the_result_complete(score, shape, change):
    rows = shape(release_rows())
    rows[-1] |= change
    result = score(rows, partial=True)
    assert "replies:" not in result.signature
    assert result.metrics["accuracy"] == 63 / 96


def test_an_incomplete_result_gets_no_rank_or_verdict(score):
    rows = ours(release_rows())
    whole, lacking = score(rows), score(rows[1:], "lacking.jsonl")
    runs = vocaleval.leaderboard([whole, lacking]).query("kind == 'run'")
    assert runs[runs["rank"].isna()].status.tolist() == ["incomplete"]
    (comparison,) = vocaleval.compare(whole, lacking).comparisons
    assert comparison.p_value is None


def test_your_own_task_leaves_absent_rows_out(tmp_path):
    rows = [{"id": row["file"], "response": row["mood"]} for row in call_rows()[2:]]
    result = vocaleval.score(write_calls(tmp_path), write_rows(tmp_path / "replies.jsonl", rows))
    assert result.metrics["accuracy"] == 1
    assert "|replies:incomplete-30-of-32|" in result.signature


def test_a_file_of_failures_has_no_partial_score(score):
    with pytest.raises(InputError, match="has nothing to score"):
        score([row | {"response": None} for row in ours(release_rows())], partial=True)


def test_where_a_rows_category_may_come_from(score):
    rows = without(authors(release_rows(["echo"])), "category")
    bare = without(rows, "metadata")
    renamed = [{"sample_id": row.pop("benchmark_clip_id"), **row} for row in without(rows)]
    for result in (score(renamed), score(bare, "echo/m.jsonl"), score(bare, category="echo")):
        assert list(result.breakdowns["by_category"]) == ["echo"]
    with pytest.raises(InputError, match=r"line 1: .* exists in every category.*category="):
        score(bare)


def test_rows_with_only_a_gold_label_and_a_reply(score):
    result = score([{"gold_label": g, "raw_response": "increase"} for g in ("up", "up", "down")])
    assert result.metrics["accuracy"] == 2 / 3
    assert any("no clip ids" in warning for warning in result.warnings)


def test_paraphrase_rows_use_the_paraphrase_vocabulary(score):
    rows = [row | {"raw_response": "It rises"} for row in authors(release_rows())]
    assert score(rows).metrics["accuracy"] == 0
    result = score([row | {"answer_words": ["rise", "fall"]} for row in rows])
    assert result.metrics["accuracy"] == 0.5
    assert "prompt:other" in result.signature


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (authors(release_rows())[0], "duplicate id .*first at line 1"),
        ({"benchmark_clip_id": "007"}, "unknown id '007'"),
        ({"benchmark_clip_id": None}, "the id is empty"),
        ({"category": "voice_brightness"}, "unknown id .*voice_brightness"),
        ({"gold_label": "decrease"}, "gold label .* 'decrease' here, but 'increase' in the data"),
        ({"gold_label": "constant"}, "unknown label 'constant'"),
        ({"raw_response": 1}, "raw_response is 1"),
        ({"sample_origin": "augmented"}, "ternary"),
        ({"answer_words": ["rise", "fall"]}, "only some rows"),
    ],
)
def test_a_wrong_row_is_named(score, change, message):
    rows = authors(release_rows())
    rows[2] |= change
    with pytest.raises(InputError, match=f"replies.jsonl, line 3: .*{message}"):
        score(rows)


def test_only_a_complete_file_with_the_official_prompt_is_official(hub, tmp_path):
    everything = official_rows()
    rows = without(authors(everything), "metadata")

    def score(rows, **options):
        return vocaleval.score("vocalgrad", write_rows(tmp_path / "all.jsonl", rows), **options)

    result = score(rows)
    assert (result.official, result.metrics["n_correct"]) == (True, 14_400)
    (warning,) = result.warnings
    assert warning.startswith("7200 of 21600 replies name no single answer")
    assert result.signature.startswith("vocalgrad|data:00e66e7|items:all|prompt:official|")
    assert not score(rows[1:], partial=True).official
    assert not score(rows[1:]).official
    assert not score(rows[:2400]).official
    assert not score(ours(everything)).official
    recorded = {"system_prompt": "Hi", "max_tokens": 999, "generation_config": {"do_sample": True}}
    for name, value in recorded.items():
        warnings = score([rows[0], rows[1] | {name: value}]).warnings
        assert any("line 2: the row records" in warning for warning in warnings)
    for change in ({"prompt": "Louder?"}, {"prompt_settings": {"a": True}}, {"error": True}):
        assert not score([*rows[:-1], rows[-1] | change]).official
    assert hub.requests == []


def test_the_command(tmp_path):
    data = write_release(tmp_path / "release", audio=False)
    rows = [row | {"model_id": "[bold]m\x1b[2J"} for row in authors(release_rows())]
    done = cli("score", "vocalgrad", write_rows(tmp_path / "r.jsonl", rows[1:]), "--data", data)
    assert done.exit_code == 0
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["category", "clips", "accuracy", "chance", "human", "unparsed"] in lines
    assert ["echo", "48", "66.7%", "50.0%", "94.7%", "33.3%"] in lines
    assert "[bold]m\\x1b[2J (incomplete)" in done.stdout
    assert "1 of 96 clips got no reply: 1 are absent" in done.stderr

    missing = cli("score", "vocalgrad", tmp_path / "absent.csv")
    assert (missing.exit_code, missing.stdout) == (2, "")
    assert "absent.csv cannot be read" in missing.stderr
