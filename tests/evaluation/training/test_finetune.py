"""``finetune`` on tiny models: the adapter that it writes, whom it tests on, and resuming."""

import json
import shutil
import socket

import peft
import pytest
import safetensors.torch
import torch
import transformers

import vocaleval
from support import cli, python, read_rows
from support.calls import call_rows, write_calls
from support.other_releases import write_tone
from support.tiny_models import saved
from vocaleval import InputError
from vocaleval.evaluation.training.collator import AnswerCollator

QUICK = {"steps": 2, "clips_per_step": 2, "learning_rate": 0.01, "limit": 4, "answer": "choices"}
FLAGS = [word for key, value in QUICK.items() for word in (f"--{key.replace('_', '-')}", value)]
FROM_SPEECH = {"category": "volume", "dropout": 0, **QUICK}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    saved.save("qwen2_audio", folder)
    return folder


@pytest.fixture(scope="module")
def tuned(base, speech, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned")
    return out, vocaleval.finetune("vocalgrad", base, speech=speech, out=out, **FROM_SPEECH)


def weights(folder):
    return safetensors.torch.load_file(folder / "adapter_model.safetensors")


def test_the_defaults_are_the_authors_recipe(base, speech, tmp_path):
    options = ("--speech", speech, "--category", "volume", "--steps", 1, "--limit", 2)
    options += ("--max-new-tokens", 1, "--out", tmp_path)
    done = cli("finetune", "vocalgrad", "--model", base, *options)
    assert done.exit_code == 0, done.stderr
    assert "that training left out" in " ".join(done.stdout.split())
    config = json.loads((tmp_path / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["lora_dropout"]) == (8, 16, 0.05)
    used = torch.load(tmp_path / "training_args.bin", weights_only=False)
    assert (used.learning_rate, used.lr_scheduler_type.value) == (2e-4, "constant")
    assert (used.gradient_accumulation_steps, used.max_grad_norm, used.seed) == (16, 1, 1234)
    assert (used.weight_decay, used.warmup_steps) == (0, 0)


def test_every_linear_layer_is_adapted_and_no_whole_weight_is_saved(base, tuned):
    model = transformers.AutoModelForMultimodalLM.from_pretrained(base)
    linear = [name for name, part in model.named_modules() if isinstance(part, torch.nn.Linear)]
    assert "lm_head" in linear
    expected = {f"base_model.model.{name}.lora_{x}.weight" for name in linear for x in "AB"}
    assert weights(tuned[0]).keys() == expected


def test_plain_peft_gives_the_scores_of_run(base, tuned):
    place = tuned[0] / "vocalgrad@choices-finetune"
    before, after = (
        read_rows(*place.glob(f"{n}/*/responses.jsonl"))[0] for n in ("base", "adapter")
    )
    model = transformers.AutoModelForMultimodalLM.from_pretrained(base)
    model = peft.PeftModel.from_pretrained(model, tuned[0]).get_base_model()
    processor = transformers.AutoProcessor.from_pretrained(base)
    rows = vocaleval.load_dataset("vocalgrad", place / "clips")
    (row,) = (row for row in rows if row["id"] == after["id"])
    batch = AnswerCollator(processor)([row])
    batch["labels"][0, -1] = -100  # A choice's score leaves out the end token.
    expected = -model(**batch).loss.item() * (batch["labels"] >= 0).sum().item()
    assert after["choice_scores"][row["label"]] == pytest.approx(expected, abs=1e-3)
    assert before["choice_scores"][row["label"]] < expected - 0.1


def test_whole_speakers_are_held_out_and_the_report_finds_the_result(tuned, tmp_path):
    out, found = tuned
    rows = vocaleval.load_dataset("vocalgrad", out / "vocalgrad@choices-finetune/clips")
    tested = set(rows["speaker_id"])
    assert "p226" in tested
    assert sorted([*tested, *found.training_speakers]) == ["ann", "bo", "cy", "di", "p226"]
    assert found.to_pandas().category.tolist() == ["all"]
    assert cli("report", out, "--out", tmp_path / "page.html").exit_code == 0
    assert "can the model be taught?" in (tmp_path / "page.html").read_text()


def test_probe_loads_the_adapter(tuned):
    data = tuned[0] / "vocalgrad@choices-finetune/clips"
    found = vocaleval.probe("vocalgrad", tuned[0], data=data, limit=16, answer="choices")
    assert found.model == str(tuned[0])


def test_a_resumed_run_gives_the_same_adapter(base, speech, tuned, tmp_path):
    shutil.copy(tuned[0] / "training_args.json", tmp_path)
    shutil.copytree(tuned[0] / "checkpoint-1", tmp_path / "checkpoint-1")
    (tmp_path / "checkpoint-2").mkdir()  # It was cut short.
    stamp = (tmp_path / "checkpoint-1/optimizer.pt").stat().st_mtime_ns
    vocaleval.finetune("vocalgrad", base, speech=speech, out=tmp_path, **FROM_SPEECH)
    torch.testing.assert_close(weights(tmp_path), weights(tuned[0]))
    assert (tmp_path / "checkpoint-1/optimizer.pt").stat().st_mtime_ns == stamp
    again = vocaleval.finetune("vocalgrad", base, speech=speech, out=tuned[0], **FROM_SPEECH)
    assert again.scores == tuned[1].scores


def test_other_settings_data_or_folders_are_refused(base, speech, tuned, tmp_path):
    def tune(speech=speech, out=tuned[0], **changes):
        vocaleval.finetune("vocalgrad", base, speech=speech, out=out, **FROM_SPEECH | changes)

    with pytest.raises(InputError, match="the rank was 8 and is now 4"):
        tune(rank=4)
    with pytest.raises(InputError, match="the category was volume and is now echo"):
        tune(category="echo")
    other = shutil.copytree(speech, tmp_path / "speech")
    (other / f"{tuned[1].training_speakers[0]}_001.wav").write_bytes(b"Something else")
    with pytest.raises(InputError, match="the training data was"):
        tune(other)
    with pytest.raises(InputError, match="holds results"):
        tune(out=base)
    shutil.copy(other / "p226_001.wav", other / "take.flac")
    (other / "take.flac").write_bytes(b"Nobody")
    with pytest.raises(InputError, match=r"such as take\.flac, are unknown"):
        tune(other)


@pytest.mark.parametrize(
    ("task", "model", "message"),
    [
        ("vocalgrad", "baseline:majority", "cannot be trained"),
        ("vocalgrad", "adapter", "has an adapter"),
        ("vocalgrad", "base", "a folder of recordings"),
        ("vocalaffect", "base", "is a test set"),
    ],
)
def test_what_cannot_be_trained(task, model, message, base, tuned, tmp_path):
    with pytest.raises(InputError, match=message):
        vocaleval.finetune(
            task, {"base": base, "adapter": tuned[0]}.get(model, model), out=tmp_path
        )


def test_a_test_set_keeps_its_speakers_out_of_training(base, speech, tuned, tmp_path):
    data = tuned[0] / "vocalgrad@choices-finetune/clips"
    own = vocaleval.Attribute("fade", lambda samples, rate, amount, rng: samples * (1 - amount / 2))
    with pytest.raises(InputError, match="fade"):
        vocaleval.finetune("vocalgrad", base, speech=speech, data=data, out=tmp_path, category=own)
    options = FROM_SPEECH | {"scope": "head"}
    found = vocaleval.finetune("vocalgrad", base, speech=speech, data=data, out=tmp_path, **options)
    assert found.training_speakers == tuned[1].training_speakers
    assert set(weights(tmp_path)) == {f"base_model.model.lm_head.lora_{x}.weight" for x in "AB"}


def test_an_attribute_of_ones_own(base, speech, tmp_path):
    own = vocaleval.Attribute("fade", lambda samples, rate, amount, rng: samples * (1 - amount / 2))
    options = QUICK | {"category": [own, "volume"], "limit": 8}
    found = vocaleval.finetune("vocalgrad", base, speech=speech, out=tmp_path, **options)
    assert sorted(found.to_pandas().category) == ["all", "fade", "volume"]


def calls(folder, is_tested=lambda row: row["caller"] > "001"):
    rows = [row | {"split": "test" if is_tested(row) else "train"} for row in call_rows(4)]
    return write_calls(folder, rows)


def test_an_own_task_trains_on_its_train_split(base, tmp_path, monkeypatch):
    seen, encode = [], AnswerCollator.encode

    def watched(self, request, reply):
        seen.append(
            (request.system, request.text, round(request.audio[0].duration_seconds, 2), reply)
        )
        return encode(self, request, reply)

    monkeypatch.setattr(AnswerCollator, "encode", watched)
    options = {"clips_per_step": 4, "max_new_tokens": 1, "system_prompt": "Listen well."}
    found = vocaleval.finetune(calls(tmp_path), base, out=tmp_path / "out", **options)
    prompt = vocaleval.load_dataset(tmp_path / "complaints.yaml")[0]["prompt"]
    moods = [row["mood"] for row in call_rows(2)]
    assert set(seen) == {
        ("Listen well.", prompt, round(1 + n / 100, 2), m) for n, m in enumerate(moods)
    }
    assert (found.recipe["steps"], found.items, found.clusters) == (2, 8, 2)


def test_a_clip_that_would_be_cut_is_refused_before_the_first_step(base, tmp_path):
    task, out = calls(tmp_path), tmp_path / "out"
    write_tone(tmp_path / "calls/audio/1_2.wav", 200, 31)
    one_step = ("--steps", 1, "--clips-per-step", 1, "--limit", 2, "--answer", "choices")
    command = ("finetune", task, "--model", base, "--out", out, *one_step)
    refused = cli(*command)
    assert "lasts 31.0 s, but the model hears only 30.0 s" in refused.stderr
    assert "pass --truncate to" in refused.stderr
    assert not list(out.glob("checkpoint-*"))
    done = cli(*command, "--truncate")
    assert done.exit_code == 0, done.stderr


def test_a_changed_test_or_a_lost_adapter_wastes_no_training(base, tmp_path):
    task, out = calls(tmp_path), tmp_path / "out"
    assert "max_seconds" not in vocaleval.finetune(task, base, out=out, **QUICK).recipe
    (place,) = out.glob("*finetune")
    saved_at = (out / "adapter_model.safetensors").stat().st_mtime_ns
    table = next(tmp_path.rglob("labels.csv"))
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="To keep the adapter and test it anew, remove"):
        vocaleval.finetune(task, base, out=out, **QUICK)
    shutil.rmtree(place)
    assert vocaleval.finetune(task, base, out=out, **QUICK).items == 4
    assert (out / "adapter_model.safetensors").stat().st_mtime_ns == saved_at

    (out / "adapter_config.json").unlink()
    with pytest.raises(InputError, match="the test of an adapter that is gone"):
        vocaleval.finetune(task, base, out=out, **QUICK)
    (stray := tmp_path / "stray").mkdir()
    shutil.copy(out / "trainer_state.json", stray)
    with pytest.raises(InputError, match="holds results"):
        vocaleval.finetune(task, base, out=stray, **QUICK)


def test_an_own_task_must_keep_its_speakers_apart(base, tmp_path):
    with pytest.raises(InputError, match="have the same caller"):
        vocaleval.finetune(calls(tmp_path, lambda r: r["file"][-5] < "2"), base, out=tmp_path / "o")
    with pytest.raises(InputError, match="needs a train and a test split"):
        vocaleval.finetune(write_calls(tmp_path), base, out=tmp_path / "o")
    rows = [{k: row[k] for k in ("file", "mood")} for row in call_rows(2)]
    task = write_calls(
        tmp_path, [r | {"split": ("train", "test")[n // 4]} for n, r in enumerate(rows)]
    )
    task.write_text(task.read_text().replace("cluster_by: caller\n", ""))
    with pytest.raises(InputError, match="speakers of complaints are unknown"):
        vocaleval.finetune(task, base, out=tmp_path / "o")


@pytest.mark.parametrize(
    ("make", "keys", "expected"),
    [
        ("choice_task", {"prompt": "Mood?\n{lettered_choices}", "label": "mood"}, ["B", "A"]),
        ("choice_task", {"prompt": "Mood?", "label": "mood", "options": "offered"}, ["A", "B"]),
        ("rating_task", {"prompt": "Rate it.", "label": "stars", "scale": (1, 5)}, ["4", "2.5"]),
        ("multilabel_task", {"prompt": "Which? {choices}", "label": "tags"}, ["a; b", "none"]),
    ],
)
def test_each_type_of_answer_has_a_target(make, keys, expected, tmp_path):
    more = [{"stars": "4", "tags": "a; b"}, {"stars": "2.5", "tags": ""}]
    rows = [
        r | m | {"offered": '["calm", "angry"]'} for r, m in zip(call_rows(), more, strict=False)
    ]
    write_calls(tmp_path, rows)
    task = getattr(vocaleval, make)("own", tmp_path / "calls/labels.csv", **keys)
    assert [task.prompt.target(item) for item in task.dataset.load(None, True).items] == expected


def test_two_processes_train_the_same_adapter_as_one(base, speech, tuned, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ("--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1])
    job = ("-m", "vocaleval", "finetune", "vocalgrad", "--model", base, "--speech", speech, *FLAGS)
    job += ("--category", "volume", "--dropout", 0, "--out", tmp_path, "--json")
    launcher = ("-m", "torch.distributed.run", *address, "--nproc-per-node", 2)
    done = python(*launcher, *job, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout)["items"] == 4
    # Adam magnifies rounding where a gradient is near zero, so compare the logs.
    one, two = (json.loads((f / "trainer_state.json").read_text()) for f in (tuned[0], tmp_path))
    for ours, theirs in zip(one["log_history"][:2], two["log_history"][:2], strict=True):
        assert theirs["loss"] == pytest.approx(ours["loss"], rel=1e-3)
        assert theirs["grad_norm"] == pytest.approx(ours["grad_norm"], rel=1e-3)
