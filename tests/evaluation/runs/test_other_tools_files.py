"""Files from other tools: what counts as no reply, and what keeps two results apart."""

import pandas as pd
import pytest

import vocaleval
from support import write_rows
from support.calls import write_calls
from support.releases import release_rows, row_id

SAVERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture
def score(release, tmp_path):
    """Score a perfect model on 96 clips, whose first 24 rows are changed."""

    def score(changed, column="response", kind="jsonl", template="{}"):
        rows = [{"id": row_id(r), column: template.format(r["label"])} for r in release_rows()]
        frame = pd.DataFrame([row | changed for row in rows[:24]] + rows[24:])
        SAVERS[kind](frame, path := tmp_path / f"replies.{kind}")
        return vocaleval.score("vocalgrad", path, release)

    return score


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("column", ["response", "raw_response", "reply", "prediction"])
def test_a_null_is_no_reply_in_any_column_and_format(score, column, kind):
    result = score({column: None}, column, kind)
    assert "|replies:incomplete-72-of-96|" in result.signature
    assert result.metrics["accuracy"] == 72 / 96  # The authors count it as wrong.


@pytest.mark.parametrize("sign", [{"status": "Failed"}, {"error_message": "timeout"}])
def test_an_empty_reply_beside_a_failure_is_no_reply(score, sign):
    assert "|replies:incomplete-72-of-96|" in score({"response": "", **sign}).signature


@pytest.mark.parametrize(
    ("kind", "sign"), [("jsonl", {}), ("csv", {"error": ""}), ("csv", {"finish_reason": "stop"})]
)
def test_a_reply_that_is_shown_to_be_empty_is_the_models_own(score, kind, sign):
    result = score({"response": "", **sign}, kind=kind)
    assert "replies:" not in result.signature
    assert result.metrics["accuracy"] == 72 / 96


class TestReasoningThatATemplateOpened:
    @pytest.fixture
    def score_cut(self, score):
        cut = {"response": "If it were to increase, then"}
        return lambda **sign: score(cut | sign, template="It may do either.</think>{}")

    def test_a_cut_reply_with_no_marker_has_no_answer(self, score_cut):
        result = score_cut(finish_reason="length")
        assert result.metrics["accuracy"] == 72 / 96
        assert result.details["n_only_reasoned"] == 24

    def test_without_a_finish_reason_it_is_doubtful(self, score_cut):
        assert "|doubtful:24|" in score_cut().signature

    def test_a_reply_that_ended_is_an_answer(self, score_cut):
        assert score_cut(finish_reason="stop").metrics["accuracy"] == (72 + 12) / 96


@pytest.mark.parametrize(
    ("settings", "boards"),
    [
        ({"temperature": 0}, 1),
        ({"temperature": 0.7}, 2),
        ({"prompt": "Is the caller angry? Say yes if unsure."}, 2),
        ({"system_prompt": "You are an expert."}, 2),
    ],
)
def test_files_of_an_own_task_share_a_board_only_if_they_were_asked_alike(
    tmp_path, settings, boards
):
    task = write_calls(tmp_path)
    ids = vocaleval.load_dataset(task)["id"]
    results = []
    for model, own in (("a", {}), ("b", settings)):
        row = {"model": model, "response": "angry", "prompt": "How do they sound?"} | own
        file = write_rows(tmp_path / f"{model}.jsonl", [{"id": name, **row} for name in ids])
        results.append(vocaleval.score(task, file))
    assert vocaleval.leaderboard(results).query("kind == 'run'").board.nunique() == boards
