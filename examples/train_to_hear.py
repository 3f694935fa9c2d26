"""Teach an audio language model to hear volume and noise change, and check that it listens.

    python examples/train_to_hear.py --speech DIR --train p225 p227 p228 --out heard

It trains the projector and LoRA on some speakers and on synthetic voices, and tests on the other
speakers, with the options in both orders. By default the model is the small audio-LM. On a GPU,
try ``--model Qwen/Qwen2-Audio-7B-Instruct``.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

import vocaleval

CATEGORIES = ("volume", "background_noise")
ORDERS = ("main", "order-swap")
WINDOW_SECONDS = 4

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--speech", type=Path, required=True, help="files named SPEAKER_anything")
parser.add_argument("--train", nargs="+", required=True, help="the speakers to train on")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--model", help="a model of Qwen2-Audio's class")
parser.add_argument("--steps", type=int, default=340)
parser.add_argument("--limit", type=int, default=120, help="how many clips to test on")
arguments = parser.parse_args()
out, base = arguments.out, arguments.model or str(vocaleval.small_audio_lm())


def command(*words: object) -> None:
    """Run one of vocaleval's commands."""
    subprocess.run([sys.executable, "-m", "vocaleval", *map(str, words)], check=True)


for link in (*out.glob("seen/*"), *out.glob("unseen/*")):
    link.unlink()
for path in arguments.speech.resolve().glob("*_*.*"):
    link = out / ("seen" if path.name.split("_")[0] in arguments.train else "unseen") / path.name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(path)
categories = [f"--category={name}" for name in CATEGORIES]
command(
    "data", "generate", "vocalgrad", "--speech", out / "unseen", "--out", out / "test", *categories
)

transformers.set_seed(0)
on_gpu = torch.cuda.is_available()
model = transformers.AutoModelForMultimodalLM.from_pretrained(
    base, dtype="bfloat16" if on_gpu else "float32"
)
processor = transformers.AutoProcessor.from_pretrained(base)

# The encoder masks its padding, so a window that just holds our clips trains it alike, sooner.
short = transformers.AutoProcessor.from_pretrained(base)
extractor, tower, head = short.feature_extractor, model.model.audio_tower, model.lm_head
extractor.n_samples = WINDOW_SECONDS * extractor.sampling_rate
whole = tower.embed_positions.weight.data


def fit_window(tower: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Give the encoder as many positions as its input has, or all of them again."""
    tower.config.max_source_positions = inputs[0].shape[-1] // 2 if inputs else len(whole)
    tower.embed_positions.weight.data = whole[: tower.config.max_source_positions]


tower.register_forward_pre_hook(fit_window)
tower.register_forward_hook(lambda tower, *_: fit_window(tower, ()))


class Trainer(transformers.Trainer):
    """Runs the output head on the answer alone, and not on every token of the prompt."""

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **_: Any) -> Any:
        """Return the model's usual loss."""
        labels = inputs.pop("labels")[:, 1:]
        with head.register_forward_pre_hook(lambda _, given: given[0][:, :-1][labels >= 0]):
            outputs = model(**inputs)
        loss = torch.nn.functional.cross_entropy(outputs.logits.float(), labels[labels >= 0])
        return (loss, outputs) if return_outputs else loss


lora = peft.LoraConfig(
    r=16,
    lora_alpha=64,
    target_modules=r".*(audio_tower.*(_proj|fc1|fc2)|language_model.*(q_proj|v_proj))",
    modules_to_save=["multi_modal_projector"],
)
examples = vocaleval.training_data(
    out / "seen",
    category=CATEGORIES,
    synthetic_voices=4,
    max_seconds=3.2,
    vary_wording=True,
    vary_order=True,
)
trainer = Trainer(
    peft.get_peft_model(model, lora),
    transformers.TrainingArguments(
        out / "checkpoints",
        max_steps=arguments.steps,
        per_device_train_batch_size=4,
        learning_rate=3e-4,
        warmup_steps=10,
        eval_strategy="steps",
        eval_steps=max(1, arguments.steps // 4),
        logging_steps=20,
        save_strategy="no",
        remove_unused_columns=False,
        label_names=["labels"],
        prediction_loss_only=True,
        dataloader_pin_memory=on_gpu,
        accelerator_config={"dispatch_batches": False},  # Each process reads its own stream.
        report_to="none",
    ),
    data_collator=vocaleval.AnswerCollator(short),
    train_dataset=examples,
    eval_dataset=list(examples.take(2)),  # The Trainer evaluates only if it has something.
    processing_class=processor,
)
# This only watches. No checkpoint is chosen by it, so the test speakers stay unseen.
sample = {"data": out / "test", "limit": min(24, arguments.limit), "answer": "choices"}
for variant in ORDERS:
    trainer.add_callback(vocaleval.EvaluationCallback(trainer, variant=variant, **sample))
trainer.train()
trainer.save_model(out / "adapter")
model.cpu()

test = {"data": out / "test", "limit": arguments.limit, "max_new_tokens": 3}
vocaleval.run("vocalgrad", base, out=out / "untrained", **test)
for variant in ORDERS:
    vocaleval.run("vocalgrad", out / "adapter", variant=variant, out=out / variant, **test)
    command("score", "vocalgrad", out / variant, "--variant", variant)
command("compare", out / "untrained", out / "main")
audit = ("--data", out / "test", "--limit", min(48, arguments.limit), "--max-new-tokens", 3)
command("audit", "vocalgrad", "--model", out / "adapter", "--out", out / "main", *audit)
