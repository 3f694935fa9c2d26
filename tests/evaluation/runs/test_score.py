import json

import pandas as pd
import pytest

import vocaleval
from support import cli, write_rows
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
    assert any(warning.startswith("32 of 48 clips are absent") for warning in result.warnings)
    assert score(rows, category=["echo", "volume"]).metrics["n_rows"] == 96

    partial = score(rows, partial=True)
    assert (partial.metrics["accuracy"], partial.metrics["n_rows"]) == (1, 16)
    assert any("--partial" in warning for warning in partial.warnings)


def test_failures_as_each_format_writes_them(score):
    theirs = authors(release_rows()[-2:])
    theirs[0] |= {"error": True, "raw_response": "Cannot increase the memory limit"}
    theirs[1] |= {"raw_response": None}
    metrics = score(theirs, partial=True).metrics
    assert (metrics["n_error"], metrics["n_unparsed"]) == (1, 2)
    mine = [row | {"response": None} for row in ours(release_rows()[:3])]
    assert score(mine, partial=True).metrics["n_error"] == 3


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
    assert not score(rows, partial=True).official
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
    assert "[bold]m\\x1b[2J (not official)" in done.stdout
    assert "1 of 96 clips are absent" in done.stderr

    missing = cli("score", "vocalgrad", tmp_path / "absent.csv")
    assert (missing.exit_code, missing.stdout) == (2, "")
    assert "absent.csv cannot be read" in missing.stderr
