"""The collator, the callback, adapters, and the example that uses them all."""

import json
import socket

import accelerate
import peft
import pytest
import torch
import transformers

import vocaleval
from support import ROOT, python, read_rows, tiny_models
from support.adapters import inputs_of
from support.calls import write_calls
from vocaleval import InputError
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.loaders.audio import Clip


@pytest.mark.parametrize("name", tiny_models.FAMILIES)
def test_the_loss_is_the_answers_likelihood_after_the_evaluations_prompt(name, release, tmp_path):
    model, processor = tiny_models.build(name, tmp_path)
    rows = list(vocaleval.load_dataset("vocalgrad", release, limit=2))
    batch, losses = vocaleval.AnswerCollator(processor)(rows), []
    for row, tokens, labels in zip(rows, batch["input_ids"], batch["labels"], strict=True):
        request = Request(
            (row["prompt"], Clip(vocaleval.read_audio(row["audio"]), 8000)), Decoding(1)
        )
        (prompt,) = inputs_of(model, processor, request)["input_ids"]
        answer = labels[labels != -100]
        assert torch.equal(tokens[: len(prompt) + len(answer)], torch.cat([prompt, answer]))
        assert processor.tokenizer.decode(answer[:-1]) == row["label"]
        assert answer[-1] == processor.tokenizer.eos_token_id
        losses.append(model(**vocaleval.AnswerCollator(processor)([row])).loss)
    torch.testing.assert_close(model(**batch).loss, sum(losses) / 2, atol=1e-4, rtol=0)


def trainer_of(folder, speech, **arguments):
    model, processor = tiny_models.build("qwen2_audio", folder)
    transformers.set_seed(0)
    lora = peft.LoraConfig(
        target_modules=["q_proj"], lora_dropout=0.3, modules_to_save=["multi_modal_projector"]
    )
    examples = vocaleval.training_data(speech, category="volume")
    settings = {
        "max_steps": 4,
        "eval_strategy": "steps",
        "eval_steps": 2,
        "logging_steps": 1,
        "save_strategy": "no",
    }
    settings |= {
        "per_device_train_batch_size": 2,
        "learning_rate": 0.02,
        "remove_unused_columns": False,
    }
    return transformers.Trainer(
        peft.get_peft_model(model, lora),
        transformers.TrainingArguments(
            folder, report_to="none", use_cpu=True, **settings | arguments
        ),
        data_collator=vocaleval.AnswerCollator(processor),
        train_dataset=examples,
        eval_dataset=list(examples.take(2)),
        processing_class=processor,
    )


def test_the_callback_logs_its_figures_and_changes_nothing(speech, release, tmp_path):
    class Tracker(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            seen.update(logs)

    best = {"metric_for_best_model": "vocalgrad_auc", "save_strategy": "steps", "save_steps": 2}
    plain, seen = trainer_of(tmp_path / "a", speech), {}
    plain.train()
    watched = trainer_of(tmp_path / "b", speech, **best)
    watched.add_callback(Tracker())
    watched.add_callback(
        vocaleval.EvaluationCallback(watched, data=release, limit=8, answer="choices")
    )
    watched.train()

    curves = [[e["loss"] for e in t.state.log_history if "loss" in e] for t in (plain, watched)]
    assert curves[0] == curves[1]
    assert len(set(curves[0])) == 4
    logged = [
        entry["eval_vocalgrad_auc"]
        for entry in watched.state.log_history
        if "eval_vocalgrad_auc" in entry
    ]
    assert (len(logged), watched.state.best_metric) == (2, max(logged))
    options = {
        "processor": watched.processing_class,
        "data": release,
        "limit": 8,
        "answer": "choices",
    }
    result = vocaleval.run("vocalgrad", watched.model, **options)["vocalgrad"]
    for key in ("accuracy", "auc", "ece"):
        assert seen[f"eval_vocalgrad_{key}"] == pytest.approx(result.metrics[key])
    assert "eval_vocalgrad_echo_accuracy" in seen


def test_the_callback_keeps_the_fast_path_under_autocast(speech, release, tmp_path, caplog):
    trainer = trainer_of(tmp_path, speech, bf16=True, max_steps=2)
    callback = vocaleval.EvaluationCallback(trainer, data=release, limit=4, answer="choices")
    trainer.add_callback(callback)
    try:
        trainer.train()
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    assert "slower path" not in caplog.text
    assert callback.result.details["precision"] == "float32, autocast to bfloat16"

    options = {"processor": trainer.processing_class, "data": release, "answer": "choices"}
    with torch.autocast("cpu", torch.bfloat16):
        result = vocaleval.run("vocalgrad", trainer.model, limit=4, **options)["vocalgrad"]
    expected = pytest.approx(result.metrics["mean_confidence"], abs=1e-12)
    assert callback.result.metrics["mean_confidence"] == expected


def test_the_callback_takes_a_task_file(speech, tmp_path):
    task, trainer = write_calls(tmp_path / "project"), trainer_of(tmp_path, speech)
    options = {"limit": 9, "answer": "choices"}
    trainer.add_callback(vocaleval.EvaluationCallback(trainer, task, **options))
    logged = trainer.evaluate()
    results = vocaleval.run(task, trainer.model, processor=trainer.processing_class, **options)
    for key in ("accuracy", "macro_f1", "auc"):
        assert logged[f"eval_complaints_{key}"] == pytest.approx(results["complaints"].metrics[key])


ON_TWO = """
import json, os, pathlib, sys, vocaleval
sys.path.insert(0, sys.argv[1] + "/evaluation/training")
from test_training import trainer_of
options = {"accelerator_config": {"dispatch_batches": False}, "ddp_backend": "gloo", "max_steps": 2}
trainer = trainer_of(pathlib.Path("out"), sys.argv[2], **options)
callback = vocaleval.EvaluationCallback(trainer, data=sys.argv[3], limit=7, answer="choices")
trainer.add_callback(callback)
trainer.train()
options = {"processor": trainer.processing_class, "data": sys.argv[3], "answer": "choices"}
alone = vocaleval.run("vocalgrad", trainer.model, limit=7, **options)["vocalgrad"]
figures = [[r.metrics["n_rows"], r.metrics["mean_confidence"]] for r in (callback.result, alone)]
pathlib.Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(figures))
"""


def test_the_callback_on_two_processes(speech, release, tmp_path):
    (tmp_path / "script.py").write_text(ON_TWO)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ("--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1])
    job = ("script.py", ROOT / "tests", speech, release)
    env = {"PYTHONPATH": str(ROOT / "tests"), "GLOO_SOCKET_IFNAME": "lo"}
    done = python(
        "-m", "torch.distributed.run", *address, "--nproc-per-node", 2, *job, cwd=tmp_path, env=env
    )
    assert done.returncode == 0, done.stderr[-3000:]
    first, second = (json.loads((tmp_path / f"rank{n}.json").read_text()) for n in (0, 1))
    assert first[0] == second[0] == pytest.approx(first[1])
    assert first[0][0] == 7


def test_an_adapter_from_a_folder_or_the_hub(qwen, release, hub, tmp_path):
    for part in qwen:
        part.save_pretrained(tmp_path / "base")
    base = transformers.AutoModelForMultimodalLM.from_pretrained(tmp_path / "base")
    adapted = peft.get_peft_model(
        base, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    )
    adapted.save_pretrained(tmp_path / "adapter")
    hub.serve("lab/adapter", tmp_path / "adapter")

    def replies(model, out, **more):
        vocaleval.run(
            "vocalgrad", model, data=release, limit=4, max_new_tokens=6, out=tmp_path / out, **more
        )
        return [row["response"] for row in read_rows(tmp_path / out / "vocalgrad/responses.jsonl")]

    expected = replies(adapted, "memory", processor=qwen[1], fast_path=False)
    assert replies(tmp_path / "adapter", "folder") == replies("lab/adapter", "hub") == expected
    assert replies(tmp_path / "base", "plain") != expected

    config = json.loads((path := tmp_path / "adapter/adapter_config.json").read_text())
    path.write_text(json.dumps(config | {"target_modules": ["v_proj", "k_proj"]}))
    with pytest.raises(InputError, match="the model's fingerprint"):
        replies(tmp_path / "adapter", "folder")
    with pytest.raises(InputError, match="missing adapter keys"):
        replies(tmp_path / "adapter", "other")
    path.write_text(json.dumps(config | {"base_model_name_or_path": "lab/gone"}))
    with pytest.raises(InputError, match="cannot be used on its base model, lab/gone"):
        replies(tmp_path / "adapter", "other")
