"""The collator and the callback, used as other collators and callbacks are."""

import math

import datasets
import numpy as np
import pytest
import torch
import transformers

import vocaleval
from support.calls import call_rows, write_calls
from support.releases import release_rows, write_release
from vocaleval import InputError, read_audio


def test_the_collator_encodes_the_augmented_audio(qwen, release):
    collate = vocaleval.AnswerCollator(qwen[1])
    first, second = vocaleval.load_dataset("vocalgrad", release).select([0, 1])
    swapped = first["audio"] | {"array": read_audio(second["audio"]), "sampling_rate": 8000}
    features = collate([first | {"audio": swapped}])["input_features"]
    assert torch.equal(features, collate([second])["input_features"])


def test_a_clip_that_the_model_would_cut_is_refused_unless_that_is_chosen(qwen):
    noise = np.random.default_rng(0).normal(0, 0.1, 31 * 16_000).astype(np.float32)
    long, start = (
        {"id": "a17", "prompt": "Who?", "label": "Ann"}
        | {"audio": {"array": samples, "sampling_rate": 16_000}}
        for samples in (noise, noise[: 30 * 16_000])
    )
    collate = vocaleval.AnswerCollator(qwen[1])
    with pytest.raises(InputError, match=r"'a17' lasts 31.0 s.* only 30.0 s.*truncate=True"):
        collate([start, long])
    cut = vocaleval.AnswerCollator(qwen[1], truncate=True)([long])
    assert torch.equal(cut["input_features"], collate([start])["input_features"])


def test_the_collator_reads_a_class_label(qwen, release):
    rows = vocaleval.load_dataset("vocalgrad", release, limit=2)
    numbered = rows.cast_column("label", datasets.ClassLabel(names=["increase", "decrease"]))
    expected = vocaleval.AnswerCollator(qwen[1])(list(rows))["labels"]
    collate = vocaleval.AnswerCollator(qwen[1], label_names=numbered.features["label"])
    assert torch.equal(collate(list(numbered.with_format("torch")))["labels"], expected)
    with pytest.raises(InputError, match="label_names="):
        vocaleval.AnswerCollator(qwen[1])(list(numbered))
    with pytest.raises(InputError, match="the label -1"):
        collate([numbered[0] | {"label": -1}])


@pytest.fixture
def trainer(qwen, release, tmp_path):
    return transformers.Trainer(
        qwen[0],
        transformers.TrainingArguments(
            tmp_path, report_to="none", use_cpu=True, remove_unused_columns=False
        ),
        data_collator=vocaleval.AnswerCollator(qwen[1]),
        eval_dataset=vocaleval.load_dataset("vocalgrad", release, limit=2),
        processing_class=qwen[1],
    )


def watch(trainer, data, **options):
    callback = vocaleval.EvaluationCallback(
        trainer, data=data, limit=4, answer="choices", **options
    )
    trainer.add_callback(callback)
    return callback


def figures_of(logged, prefix="eval_vocalgrad_"):
    return {k.removeprefix(prefix): value for k, value in logged.items() if k.startswith(prefix)}


def test_callbacks_on_one_task_keep_their_own_keys(trainer, release):
    echo = vocaleval.load_dataset("vocalgrad", release, True).filter(
        lambda row: row["category"] == "echo"
    )
    callbacks = {
        "vocalgrad": watch(trainer, release, category="volume"),
        "vocalgrad_2": watch(trainer, echo),
        "vocalgrad_order_swap": watch(trainer, release, variant="order-swap"),
        "held_out": watch(trainer, release, name="held-out"),
    }
    logged = trainer.evaluate()
    for name, callback in callbacks.items():
        assert logged[f"eval_{name}_ece"] == callback.result.metrics["ece"]
    assert "eval_vocalgrad_2_echo_accuracy" in logged
    assert "eval_vocalgrad_echo_accuracy" not in logged
    trainer.log_metrics("eval", callbacks["vocalgrad"].result.to_flat_dict())


def test_a_prefix_and_a_dict_of_sets(trainer, release):
    watch(trainer, release)
    logged = trainer.evaluate(metric_key_prefix="test")
    assert "test_vocalgrad_accuracy" in logged
    assert not any(key.startswith("eval_") for key in logged)

    logged = trainer.evaluate({"a": trainer.eval_dataset, "b": trainer.eval_dataset})
    assert {"eval_a_loss", "eval_b_loss", "eval_vocalgrad_accuracy"} <= logged.keys()
    assert sum("eval_vocalgrad_accuracy" in entry for entry in trainer.state.log_history) == 1


def test_an_unfinished_evaluation_logs_nan_and_the_next_one_a_score(trainer, tmp_path):
    data = write_release(tmp_path / "validation", release_rows(("volume",))[:4])
    watch(trainer, data)
    clip = min(data.rglob("*.wav"))
    whole = clip.read_bytes()
    clip.write_bytes(b"Not audio")
    unfinished = figures_of(trainer.evaluate())
    assert unfinished.pop("failed") == 1
    assert {"accuracy", "auc", "volume_accuracy"} <= unfinished.keys()
    assert [key for key, value in unfinished.items() if not math.isnan(value)] == []

    clip.write_bytes(whole)
    finished = figures_of(trainer.evaluate())
    assert finished["failed"] == 0
    assert [key for key, value in finished.items() if math.isnan(value)] == []


def test_an_unfinished_evaluation_of_ones_own_task_logs_nan(trainer, tmp_path):
    """Such a task has no rule for a failed request, so the other items alone would give a score."""
    task = write_calls(tmp_path / "project", call_rows(callers=1))
    callback = watch(trainer, None, task=task)
    (tmp_path / "project/calls/audio/0_0.wav").write_bytes(b"Not audio")
    assert math.isnan(trainer.evaluate()["eval_complaints_accuracy"])
    assert "|replies:incomplete-3-of-4|" in callback.result.signature


def test_missing_audio_is_not_left_out_in_silence(trainer, singing, caplog):
    """One of the three segments is of a recording that the user must supply."""
    watch(trainer, singing["data"], task="vocalcoach-segment")
    assert "DAMP-S-AG" in caplog.text
