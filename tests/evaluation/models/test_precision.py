"""A run records the precision that its replies were made in, and never mixes two."""

import json

import pytest
import torch

import vocaleval
from vocaleval import InputError
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint


@pytest.fixture
def undeclared(qwen, tmp_path):
    """A bfloat16 checkpoint whose config.json names no dtype."""
    model, processor = qwen
    for part in (model.bfloat16(), processor):
        part.save_pretrained(tmp_path / "model")
    path = tmp_path / "model/config.json"
    without_dtype = lambda entries: {k: v for k, v in entries.items() if k != "dtype"}  # noqa: E731
    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=without_dtype)))
    return tmp_path / "model"


def record_of(folder):
    return json.loads((folder / "run.json").read_text())


def test_a_finished_run_keeps_its_precision_without_loading(
    undeclared, release, tmp_path, monkeypatch
):
    options = {"data": release, "out": tmp_path / "run", "limit": 2, "max_new_tokens": 1}
    vocaleval.run("vocalgrad", undeclared, **options)
    monkeypatch.delattr(Checkpoint, "load")
    again = vocaleval.run("vocalgrad", undeclared, **options)["vocalgrad"]
    record = record_of(tmp_path / "run/vocalgrad")
    assert (record["requested_precision"], record["precision"]) == ("auto", "bfloat16")
    assert again.details["precision"] == "bfloat16"
    assert vocaleval.score("vocalgrad", tmp_path / "run").details["precision"] == "bfloat16"


def test_resuming_needs_the_same_true_precision(undeclared, release, tmp_path, monkeypatch):
    def run(limit, **options):
        options |= {"data": release, "out": tmp_path / "run", "max_new_tokens": 1}
        return vocaleval.run("vocalgrad", undeclared, limit=limit, **options)["vocalgrad"]

    run(1)
    assert run(2, dtype="bfloat16").metrics["n_rows"] == 2
    with pytest.raises(InputError, match=r"the precision .* is now float32"):
        run(3, dtype="float32")

    monkeypatch.setattr(Checkpoint, "precision", lambda _: "bfloat16, dequantised from fp8")
    with pytest.raises(InputError, match="now computes in bfloat16, dequantised from fp8"):
        run(3)
    assert record_of(tmp_path / "run/vocalgrad")["precision"] == "bfloat16"


def test_replies_shared_with_another_task_bring_their_precision(undeclared, singing, tmp_path):
    tasks = ["vocalcoach-top3", "vocalcoach-score"]
    vocaleval.run(tasks, undeclared, out=tmp_path, max_new_tokens=1, **singing)
    record = record_of(tmp_path / "vocalcoach-score")
    assert "model" not in record["invocations"][0]  # The model was not started for this task.
    assert record["precision"] == "bfloat16"


def test_the_callers_autocast_is_recorded_and_is_another_run(qwen, release, tmp_path):
    options = {"processor": qwen[1], "data": release, "out": tmp_path, "max_new_tokens": 1}
    with torch.autocast("cpu", torch.bfloat16):
        vocaleval.run("vocalgrad", qwen[0], limit=2, **options)
    record = record_of(tmp_path / "vocalgrad")
    assert record["precision"] == "float32, autocast to bfloat16"
    assert record["invocations"][0]["model"]["fast_path"] is True
    with pytest.raises(InputError, match="autocast to bfloat16 and is now float32"):
        vocaleval.run("vocalgrad", qwen[0], limit=3, **options)
