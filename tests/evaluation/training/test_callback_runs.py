"""The runs that the callback stores."""

import json
from pathlib import Path

import pytest
import torch
import transformers

import vocaleval
from support import tiny_models


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trainer_of(release, *callbacks, steps=2, rate=0.01, **settings):
    model, processor = tiny_models.build("qwen2_audio", Path.cwd())
    rows = vocaleval.load_dataset("vocalgrad", release, limit=2)
    arguments = transformers.TrainingArguments(
        "out",
        **{"max_steps": steps, "learning_rate": rate, "lr_scheduler_type": "constant"},
        **{"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "disable_tqdm": True},
        **{"report_to": "none", "use_cpu": True, "remove_unused_columns": False},
        **settings,
    )
    collator = vocaleval.AnswerCollator(processor)
    trainer = transformers.Trainer(model, arguments, collator, rows, rows, processor)
    for options in callbacks:
        options = {"data": release, "limit": 2, "answer": "choices"} | options
        trainer.add_callback(vocaleval.EvaluationCallback(trainer, **options))
    return trainer


def lines():
    """Return the stored steps of each training run, the longest first."""
    found = {}
    for path in Path("runs").glob("*/*/results.json"):
        training = json.loads(path.with_name("run.json").read_text())["training"]
        found.setdefault(training["id"], []).append(training["step"])
    return sorted(map(sorted, found.values()), key=len, reverse=True)


def test_evaluations_open_as_runs_and_leave_training_alone(release):
    plain = trainer_of(release)
    plain.train()
    trainer = trainer_of(release, {"out": "runs"}, {"out": "runs", "category": "volume"})

    trainer.evaluate()
    trainer.train()

    assert all(map(torch.equal, plain.model.parameters(), trainer.model.parameters()))
    assert lines() == [[0, 0, 1, 1, 2, 2]]
    first, last = (next(Path("runs").glob(f"*-vocalgrad-step-{step}")) for step in (0, 2))
    logged = [
        e["eval_vocalgrad_ece"] for e in trainer.state.log_history if "eval_vocalgrad_ece" in e
    ]
    assert vocaleval.load_results(last)["vocalgrad"].metrics["ece"] == logged[-1]
    assert len(vocaleval.compare(first, last).comparisons) == 1
    assert (vocaleval.leaderboard("runs").kind == "run").sum() == 6
    assert "Training curves" in vocaleval.report("runs", "page.html", audio=False).read_text()


def test_resuming_extends_a_curve_and_starting_again_begins_another(release):
    trainer_of(release, {"out": "runs"}).train()
    trainer_of(release, {"out": "runs"}, steps=3).train(resume_from_checkpoint=True)
    assert lines() == [[1, 2, 3]]

    trainer_of(release, {"out": "runs"}, steps=1, rate=0.1).train()

    assert lines() == [[1, 2, 3], [1]]


def test_the_best_model_is_stored_under_its_own_step(release):
    best = {"load_best_model_at_end": True, "metric_for_best_model": "loss"}
    trainer = trainer_of(release, {"out": "runs"}, greater_is_better=True, **best)
    trainer.train()
    assert trainer.state.best_model_checkpoint.endswith("-1")

    trainer.evaluate()

    assert lines() == [[1, 2]]


def test_other_weights_at_one_step_never_share_replies(release):
    trainer = trainer_of(release, {"out": "runs"})
    trainer.evaluate()
    trainer.model.lm_head.weight.data *= 2

    trainer.evaluate()

    scores = {
        vocaleval.load_results(f)["vocalgrad"].metrics["ece"] for f in Path("runs").glob("out*")
    }
    assert len(scores) == 2


def test_a_run_opens_without_the_items_that_had_no_audio(release, singing):
    options = {"task": "vocalcoach-top3", "data": singing["data"], "limit": None, "answer": None}
    trainer = trainer_of(release, options | {"out": "runs", "max_new_tokens": 1})

    trainer.evaluate()

    (folder,) = Path("runs").glob("out*")
    (result,) = vocaleval.load_results(folder).values()
    assert result.details["scope"]["sample_size"] == len(result.to_pandas())
    assert result.details["n_absent"] == 0
