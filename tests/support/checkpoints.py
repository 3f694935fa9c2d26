"""Writing a ``Trainer``'s checkpoint, and seeing what resuming restores from it."""

import peft
import pytest
import torch
import transformers


class _Stop(transformers.TrainerCallback):
    def on_train_begin(self, *_, **__):
        raise InterruptedError


def restore(trainer, folder):
    """Resume from a checkpoint, and stop before the first step changes any weight."""
    trainer.add_callback(_Stop)
    with pytest.raises(InterruptedError):
        trainer.train(resume_from_checkpoint=folder)
    trainer.remove_callback(_Stop)


def checkpoint_of(model, folder, **options):
    """Write a checkpoint with the library alone."""
    model.save_pretrained(folder, **options)
    state = transformers.TrainerState(global_step=2, train_batch_size=3)
    state.save_to_json(folder / "trainer_state.json")
    return str(folder)


def with_lora(model):
    targets = [
        name
        for name, module in model.named_modules()
        if type(module) is torch.nn.Linear and "layers" in name
    ]
    torch.manual_seed(0)
    return peft.get_peft_model(model, peft.LoraConfig(target_modules=targets, lora_dropout=0.3))


def differing(first, second):
    assert first.keys() == second.keys()
    return [name for name in first if not torch.equal(first[name], second[name])]
