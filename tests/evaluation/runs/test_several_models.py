"""Several models in one command, their curves, and their trackers."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

import vocaleval
from support import coaching, read_rows, scripted, tiny_models
from support.releases import listener
from support.tiny_models import saved
from vocaleval import InputError, RunError
from vocaleval.evaluation.cli import app
from vocaleval.evaluation.core.steps import training_of
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint

ADAPTERS = {
    "plain": {"target_modules": ["q_proj"]},
    "head": {"target_modules": ["v_proj", "lm_head"]},
    "saved": {
        "target_modules": ["k_proj"],
        "modules_to_save": ["lm_head", "linear", "embed_tokens"],
    },
    "biases": {"target_modules": ["q_proj"], "bias": "all"},
    "olora": {"target_modules": ["q_proj"], "init_lora_weights": "olora"},
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tiny_models.no_vision_libraries(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.fixture
def base(tmp_path):
    saved.save("qwen2_audio", tmp_path / "base")
    return tmp_path / "base"


@pytest.fixture
def loads(monkeypatch):
    """Each time that weights were read from disk."""
    calls, load = [], Checkpoint._load_model
    monkeypatch.setattr(Checkpoint, "_load_model", lambda self: calls.append(1) or load(self))
    return calls


def adapt(base, folder, step=None, **settings):
    """Save an adapter with random weights, and return it in memory."""
    model, processor = Checkpoint(str(base)).load()
    adapted = peft.get_peft_model(model, peft.LoraConfig(**(settings or ADAPTERS["plain"])))
    for name, weight in adapted.named_parameters():
        if weight.requires_grad or "lm_head.base_layer" in name:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(
        folder, save_embedding_layers="lm_head" in settings.get("target_modules", ())
    )
    if step is not None:
        Path(folder, "trainer_state.json").write_text(json.dumps({"global_step": step}))
    return adapted.eval(), processor


def checkpoints(base, home, *steps):
    for step in steps:
        adapt(base, f"{home}/checkpoint-{step}", step)


def run(model, data, out="runs", **options):
    options = {"limit": 2, "answer": "choices"} | options
    return vocaleval.run("vocalgrad", model, data=data, out=out, **options)


@pytest.mark.parametrize(("is_tied", "order"), [(False, 1), (True, -1)])
def test_adapters_on_a_shared_base_score_as_peft_does(base, loads, is_tied, order):
    if is_tied:
        saved.save("gemma3n", base := base.with_name("tied"))
        model, _ = Checkpoint(str(base)).load()
        assert model.lm_head.weight is model.get_input_embeddings().weight
    expected = {
        name: saved.library_scores(*adapt(base, name, **settings), saved.REQUEST)
        for name, settings in ADAPTERS.items()
    }
    loads.clear()
    kept = {}

    for name in [*list(ADAPTERS)[::order], "plain"]:
        model = get_model(name)
        model.reuse(kept)
        model.start(saved.REQUEST)
        (reply,) = model.generate([saved.REQUEST])
        model.release()
        assert reply.choice_scores == pytest.approx(expected[name], abs=1e-4), name

    assert len(loads) == (3 if order == 1 else 2)  # OLoRA rewrites its base, so it loads its own.


def test_a_pattern_runs_in_step_order_and_later_runs_only_what_is_new(base, release, loads):
    checkpoints(base, "out", 20)
    first = run("out/checkpoint-*", release)
    (folder,) = Path("runs").iterdir()
    launches = (folder / "vocalgrad@choices/run.json").read_text()
    checkpoints(base, "out", 100, 3)
    loads.clear()

    found = run("out/checkpoint-*", release)

    assert list(found) == [f"out/checkpoint-{step}" for step in (3, 20, 100)]
    assert found["out/checkpoint-20"] == first["out/checkpoint-20"]
    assert (folder / "vocalgrad@choices/run.json").read_text() == launches
    assert json.loads(launches)["training"]["step"] == 20
    assert len(loads) == 1
    alone, _ = saved.run("out/checkpoint-100", release, Path("alone"))
    (shared,) = Path("runs").glob("*-100/*/responses.jsonl")
    assert [row["choice_scores"] for row in read_rows(shared)] == [
        r["choice_scores"] for r in alone
    ]


def test_bad_checkpoints_lose_no_other_work(base, release, caplog):
    checkpoints(base, "out", 1)
    run("out/checkpoint-*", release)
    checkpoints(base, "out", 1, 2, 3)  # Step 1 now has other weights.
    Path("out/checkpoint-2/adapter_model.safetensors").write_bytes(b"cut")
    adapt(base, "out/checkpoint-4")

    with pytest.raises(InputError, match=r"1 of 3 models are done.*checkpoint-1.*checkpoint-2"):
        run("out/checkpoint-*", release)

    assert "holds another run" in caplog.text
    assert "checkpoint-4 is left out" in caplog.text
    assert len(list(Path("runs").glob("*-3/*/results.json"))) == 1


def test_a_checkpoint_that_changes_before_it_loads_is_refused(base):
    adapt(base, "adapter")
    model = get_model("adapter")
    Path("adapter/chat_template.jinja").write_text("late")

    with pytest.raises(InputError, match="changed while it was read"):
        model.start(saved.REQUEST)


@pytest.mark.parametrize(
    ("folder", "name", "step"),
    [
        ("out/checkpoint-100", "out", 100),
        ("out/global_step7", "out", 7),
        ("out/lr3-step_20", "lr3", 20),
        ("out/qwen2-7", None, None),
        ("out/footstep5", None, None),
    ],
)
def test_the_step_is_read_from_a_name(folder, name, step):
    Path(folder).mkdir(parents=True)

    found = training_of(Path(folder)) or {}

    assert (found.get("name"), found.get("step")) == (name, step)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("out/checkpoint-*", {}, "No saved model matches"),
        ([], {}, "empty list"),
        (["baseline:random", "baseline:nope"], {}, "nope"),
        (["baseline:random"] * 2, {}, "Two of the models"),
        (["baseline:random"], {"name": "x"}, "one name"),
        ("baseline:random", {"log_with": "mlflow"}, "pip install mlflow"),
        ("baseline:random", {"log_with": "tensorbord"}, "tensorboard"),
    ],
)
def test_bad_input_is_refused_before_any_work(release, model, options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)

    with pytest.raises(InputError, match=message):
        run(model, release, answer=None, **options)

    assert not Path("runs").exists()


def test_the_command_takes_several_models_and_explains_an_expanded_pattern(base, release):
    def command(*words):
        return CliRunner().invoke(app, ["run", "vocalgrad", "--data", str(release), *words])

    two = "--model", "baseline:majority", "--model", "baseline:random", "--json"

    scores, counts = (json.loads(command(*two, *more).stdout) for more in ((), ("--dry-run",)))

    assert scores["baseline:majority"]["vocalgrad"]["metrics"]["accuracy"] == 0.5
    assert counts["baseline:random"]["vocalgrad"]["requests"] == 96
    assert "quote it" in command("--model", str(base), str(base)).stderr


def test_one_limit_covers_every_model(release):
    asked = []

    def first(request):
        asked.append(1)
        return vocaleval.Reply(
            "increase", usage={"input_tokens": 9, "audio_tokens": 5, "output_tokens": 10**6}
        )

    def second(request):
        return first(request)

    price = {"input": 0, "audio": 0, "output": 1}

    with pytest.raises(RunError, match=r"1 of 2 models are done.*Stopped at"):
        run([first, second], release, answer=None, limit=4, price=price, max_cost=6)

    assert len(asked) == 6


def test_ranks_go_on_together_after_a_bad_checkpoint(base, release):
    checkpoints(base, "out", 1, 2, 3)
    Path("out/checkpoint-2/adapter_model.safetensors").write_bytes(b"cut")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    words = f"-m vocaleval run vocalgrad --data {release} --limit 2 --answer choices --out runs"
    words += " --model out/checkpoint-* --log-with tensorboard"
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared["PYTHONPATH"] = os.pathsep.join(sys.path)
    ranks = [
        subprocess.Popen([sys.executable, *words.split()], env=os.environ | shared | {"RANK": rank})
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [2, 2]
    finally:
        for rank in ranks:
            rank.kill()

    records = [
        json.loads(p.with_name("run.json").read_text())
        for p in Path("runs").glob("*/*/results.json")
    ]
    assert {r["training"]["step"]: r["invocations"][0]["num_processes"] for r in records} == {
        1: 2,
        3: 2,
    }
    (events,) = Path("runs/tensorboard").iterdir()
    assert [step for step, _ in logged(events, "vocalgrad_choices/accuracy")] == [1, 3]


def logged(folder, tag):
    return [(e.step, e.value) for e in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def test_tensorboard_gets_each_step_once_and_other_samples_apart(base, release):
    checkpoints(base, "out", 5)
    run("out/checkpoint-*", release, log_with="tensorboard", system_prompt="Hush")
    checkpoints(base, "out", 10)

    found = run("out/checkpoint-*", release, log_with="tensorboard", system_prompt="Hush")

    (line,) = Path("runs/tensorboard").iterdir()
    scores = [results["vocalgrad"].metrics["ece"] for results in found.values()]
    assert logged(line, "vocalgrad_choices/ece") == [
        (step, pytest.approx(score)) for step, score in zip((5, 10), scores, strict=True)
    ]
    assert not any(b"Hush" in file.read_bytes() for file in line.iterdir())
    run("out/checkpoint-5*", release, log_with="tensorboard", system_prompt="Hush", limit=4)
    assert len(list(Path("runs/tensorboard").iterdir())) == 2


def test_two_trainings_of_one_name_keep_their_folders_and_lines(base, release):
    for home in ("a/out", "b/out"):
        checkpoints(base, home, 1, 2)

    found = run("*/out/checkpoint-*", release, category="volume")

    assert len(list(Path("runs").glob("*/*/results.json"))) == 4
    vocaleval.report(found, figures="figures")
    (numbers,) = Path("figures").glob("*against-step.csv")
    rows = [row for row in csv.DictReader(numbers.read_text().splitlines()) if row["x"]]
    assert len({row["series"] for row in rows}) == 2
    assert len({(row["series"], row["label"][0]) for row in rows}) == 2


def test_the_report_joins_only_comparable_steps(speakers):
    scores = {}
    for step, model in (
        (10, scripted.weaker),
        (20, scripted.strong),
        (30, listener),
        (40, listener),
    ):
        limit = 48 if step == 40 else None
        (result,) = run(model, speakers, f"runs/{step}", answer=None, limit=limit).values()
        scores[step] = [result.metrics["accuracy"], *result.intervals["accuracy"]]
        training = {"name": "out", "id": "abc", "step": step}
        saved.edit_json(Path(f"runs/{step}/vocalgrad/run.json"), training=training)
    shutil.copytree("runs/10", "runs/copy")

    page = vocaleval.report("runs", "page.html", audio=False, figures="figures").read_text()

    (numbers,) = Path("figures").glob("*against-step.csv")
    rows = [row for row in csv.DictReader(numbers.read_text().splitlines()) if row["x"]]
    drawn = {int(row["x"]): [float(row[k]) for k in ("value", "low", "high")] for row in rows}
    assert drawn == {step: scores[step] for step in (10, 20, 30)}
    assert page.count('<section id="run-') == 3  # Steps 30 and 40, and the copy.


def test_one_judge_reads_every_model(singing):
    coaching.add_claims(singing["data"])
    options = singing | {"judge": coaching.judge}
    models = [coaching.template, coaching.oracle]

    found = vocaleval.run("vocalcoach-claims", models, out="runs", **options)

    alone = [vocaleval.run("vocalcoach-claims", model, **options) for model in models]
    assert list(found.values()) == alone
