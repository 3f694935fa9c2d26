"""Resuming, and loading the best model, restore the weights."""

import copy
import functools

import pytest
import safetensors.torch
import torch
import transformers

import vocaleval
from support import tiny_models
from support.checkpoints import checkpoint_of, differing, restore, with_lora
from support.tiny_models import saved
from vocaleval import InputError
from vocaleval.evaluation.training import checkpoints


@pytest.fixture(autouse=True)
def unpatched():
    """Start each test with the library's own methods, as a new process does.

    They are not put back, since a later test would then wrap them a second time.
    """
    for name in ("train", "compute_loss", "_load_from_checkpoint", "_load_best_model"):
        method = getattr(transformers.Trainer, name)
        setattr(transformers.Trainer, name, getattr(method, "__wrapped__", method))
    checkpoints.patch_trainer.cache_clear()
    with tiny_models.no_vision_libraries():
        yield


class FirstIsBest(transformers.TrainerCallback):
    """Makes the first checkpoint the best, and keeps the weights of each."""

    def __init__(self):
        self.weights = {}

    def on_evaluate(self, args, state, control, metrics, model, **_):
        metrics["eval_merit"] = -state.global_step
        self.weights[state.global_step] = copy.deepcopy(model.state_dict())


def trainer_of(model, processor, speech, out, collator=None, **arguments):
    transformers.set_seed(0)
    examples = vocaleval.training_data(
        speech, category="volume", max_seconds=1.2, vary_wording=True, vary_order=True
    )
    settings = {
        "max_steps": 2,
        "save_steps": 1,
        "per_device_train_batch_size": 3,  # So that a checkpoint falls between twins.
        "learning_rate": 0.01,
        "remove_unused_columns": False,
        "label_names": ["labels"],
    }
    return transformers.Trainer(
        model,
        transformers.TrainingArguments(out, report_to="none", use_cpu=True, **settings | arguments),
        data_collator=collator or vocaleval.AnswerCollator(processor),
        train_dataset=examples,
        eval_dataset=list(examples.take(1)),
        processing_class=processor,
    )


@pytest.mark.parametrize(("family", "lora"), [("qwen2_audio", False), ("granite_speech", True)])
def test_with_only_the_collator_no_weights_are_lost(family, lora, speech, tmp_path):
    """Granite Speech has batch norms. test_families.py restores every family, with no step."""
    original, processor = saved.save(family, tmp_path / "base")

    def fresh():
        model = type(original).from_pretrained(tmp_path / "base")
        return with_lora(model) if lora else model

    best = {"load_best_model_at_end": True, "metric_for_best_model": "merit"}
    whole = trainer_of(
        fresh(), processor, speech, tmp_path / "whole", eval_strategy="steps", eval_steps=1, **best
    )
    whole.add_callback(seen := FirstIsBest())
    whole.train()
    assert differing(seen.weights[1], seen.weights[2])
    assert not differing(whole.model.state_dict(), seen.weights[1])

    resumed = trainer_of(fresh(), processor, speech, tmp_path / "resumed")
    resumed.train(resume_from_checkpoint=str(tmp_path / "whole/checkpoint-1"))
    assert not differing(resumed.model.state_dict(), seen.weights[2])

    if not lora:
        last = type(original).from_pretrained(tmp_path / "resumed/checkpoint-2")
        assert not differing(last.state_dict(), seen.weights[2])


@pytest.fixture
def parts(tmp_path):
    return tiny_models.build("qwen2_audio", tmp_path)


@pytest.mark.parametrize("shard", ["1GB", "50KB"])
def test_a_late_callback_restores_a_checkpoint_with_older_names(
    shard, parts, speech, release, tmp_path
):
    trained, _ = tiny_models.build("qwen2_audio", tmp_path, seed=1)
    folder = checkpoint_of(trained, tmp_path / "checkpoint", max_shard_size=shard)
    trainer = trainer_of(*parts, speech, tmp_path / "out", collator=list)
    restore(trainer, folder)
    assert differing(trainer.model.state_dict(), trained.state_dict()), "the library is fixed"

    trainer.add_callback(vocaleval.EvaluationCallback(trainer, data=release, limit=2))
    restore(trainer, folder)
    assert not differing(trainer.model.state_dict(), trained.state_dict())


def test_a_wrapped_collator_mixed_precision_and_an_added_head(parts, speech, tmp_path):
    def adapted(model):
        model.bfloat16().model.multi_modal_projector.float()
        torch.nn.init.normal_(model.model.multi_modal_projector.linear.weight)
        model.extra = torch.nn.Linear(2, 2)
        return model

    trained = adapted(tiny_models.build("qwen2_audio", tmp_path, seed=1)[0])
    folder = checkpoint_of(trained, tmp_path / "checkpoint")
    wrapped = functools.partial(vocaleval.AnswerCollator(parts[1]))
    trainer = trainer_of(adapted(parts[0]), parts[1], speech, tmp_path / "out", collator=wrapped)
    restore(trainer, folder)
    assert not differing(trainer.model.state_dict(), trained.state_dict())


@pytest.mark.parametrize(
    ("lora", "message"), [(False, "no weights for 2 of the param"), (True, "restore the adapter")]
)
def test_names_that_nothing_can_match_are_an_error(lora, message, parts, speech, tmp_path):
    model = with_lora(parts[0]) if lora else parts[0]
    folder = checkpoint_of(model, tmp_path / "checkpoint")
    (path,) = (tmp_path / "checkpoint").glob("*.safetensors")
    part = "q_proj" if lora else "multi_modal_projector"
    weights = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file({k.replace(part, "other"): v for k, v in weights.items()}, path)
    with pytest.raises(InputError, match=message):
        trainer_of(model, parts[1], speech, tmp_path / "out").train(resume_from_checkpoint=folder)


def test_a_model_without_audio_is_left_to_the_library(parts, speech, tmp_path):
    config = parts[0].config.text_config
    model = transformers.AutoModelForCausalLM.from_config(config)
    folder = checkpoint_of(model, tmp_path / "checkpoint")
    safetensors.torch.save_file({"other": torch.ones(1)}, f"{folder}/model.safetensors")
    trainer = trainer_of(model, parts[1], speech, tmp_path / "out")
    restore(trainer, folder)
    assert trainer.state.global_step == 2
