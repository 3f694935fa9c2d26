"""Four accumulated steps of a plain ``Trainer`` must equal one batch of four."""

import copy

import numpy as np
import peft
import pytest
import torch
import transformers

import vocaleval
from support import tiny_models

# Two return a plain mean, one divides by the step's tokens, and one declines that count.
FAMILIES = ("qwen2_audio", "granite_speech", "audioflamingo3", "gemma3n")


def rows():
    """Clips of one length, which need no padding, and answers of four lengths."""
    noise = np.random.default_rng(0).normal(0, 0.1, (4, 16_000)).astype(np.float32)
    return [
        {"prompt": "Louder?", "audio": {"array": samples, "sampling_rate": 16_000}, "label": label}
        for samples, label in zip(noise, ("a", "increase", "no", "it is much lower"), strict=True)
    ]


def one_step(model, processor, out, batch, kind=transformers.Trainer):
    arguments = transformers.TrainingArguments(
        out,
        max_steps=1,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=4 // batch,
        logging_steps=1,
        save_strategy="no",
        remove_unused_columns=False,
        use_cpu=True,
        report_to="none",
    )
    collator = vocaleval.AnswerCollator(processor)
    trainer = kind(copy.deepcopy(model), arguments, data_collator=collator, train_dataset=rows())
    trainer.train()
    return [trainer.state.log_history[0][key] for key in ("loss", "grad_norm")]


def by_hand(model, processor):
    """The mean over all four answers' tokens, and the norm of its gradient."""
    batch = vocaleval.AnswerCollator(processor)(rows())
    labels = batch.pop("labels")[:, 1:]
    loss = torch.nn.functional.cross_entropy(model(**batch).logits[:, :-1].mT, labels)
    loss.backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    return [loss.item(), torch.cat(gradients).norm().item()]


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_four_steps_equal_one_batch(family, lora, tmp_path):
    model, processor = tiny_models.build(family, tmp_path)
    # It stays in evaluation mode, since Granite has dropout and batch statistics.
    model.train = lambda mode=True: model
    if lora:
        config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, config)
    found = [one_step(model, processor, tmp_path, batch) for batch in (1, 4)]
    expected = by_hand(model, processor)
    assert found[0] == pytest.approx(expected, rel=1e-3)
    assert found[1] == pytest.approx(expected, rel=1e-3)


def test_a_trainer_with_a_mean_loss_of_its_own_is_left_alone(tmp_path):
    class Own(transformers.Trainer):
        def compute_loss(self, model, inputs, **_):
            return model(**inputs).loss * 0 + 1

    model, processor = tiny_models.build("gemma3n", tmp_path)
    assert one_step(model, processor, tmp_path, 1, Own)[0] == 1
