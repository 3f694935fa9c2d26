"""Loading a model by its folder or Hub id."""

import importlib.util
import json

import pytest
import transformers
from safetensors.torch import load_file, save_file

import vocaleval
from support import cli, read_rows, tiny_models
from support.hub import COMMIT
from support.tiny_models.saved import full_omni, save
from vocaleval import InputError


def run(model, data, **options):
    options = {"limit": 3, "max_new_tokens": 4} | options
    return vocaleval.run("vocalgrad", model, data=data, **options)["vocalgrad"]


def replies(out):
    return [row["response"] for row in read_rows(out / "vocalgrad/responses.jsonl")]


@pytest.fixture
def folder(tmp_path):
    save("qwen2_audio", tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("family", ["qwen2_5_omni", "qwen3_omni"])
def test_a_full_omni_model_keeps_the_budget_and_speaks_no_audio(
    family, release, tmp_path, monkeypatch
):
    thinker, processor = tiny_models.build(family, tmp_path)
    full = full_omni(thinker)
    full.save_pretrained(tmp_path / "model")
    monkeypatch.setattr(type(full), "generate", None)  # It is what would synthesise speech.

    if not importlib.util.find_spec("torchvision"):
        with pytest.raises(InputError, match="Run: pip install torchvision"):
            run(tmp_path / "model", release)
    monkeypatch.setattr(transformers.AutoProcessor, "from_pretrained", lambda *a, **k: processor)
    run(thinker, release, processor=processor, out=tmp_path / "thinker")
    run(full, release, processor=processor, out=tmp_path / "memory")
    run(tmp_path / "model", release, out=tmp_path / "folder")
    assert (
        replies(tmp_path / "folder")
        == replies(tmp_path / "memory")
        == replies(tmp_path / "thinker")
    )
    rows = read_rows(tmp_path / "folder/vocalgrad/responses.jsonl")
    assert max(row["usage"]["output_tokens"] for row in rows) == 4


def test_other_weights_or_precision_in_the_same_folder_are_refused(folder, release, tmp_path):
    out = tmp_path / "run"
    run(folder, release, out=out)
    assert run(folder, release, out=out, dtype="float32", limit=4).metrics["n_rows"] == 4
    with pytest.raises(InputError, match=r"precision \(dtype=\) was float32 and is now bfloat16"):
        run(folder, release, out=out, dtype="bf16")
    save("qwen2_audio", folder, seed=1)
    with pytest.raises(InputError, match="the model's fingerprint"):
        run(folder, release, out=out)


def test_dtype_and_device_map(folder, release, tmp_path):
    options = ("--dtype", "bfloat16", "--device-map", "auto", "--limit", 3, "--max-new-tokens", 2)
    done = cli(
        "run", "vocalgrad", "--model", folder, "--data", release, "--out", tmp_path, *options
    )
    assert done.exit_code == 0
    (invocation,) = json.loads((tmp_path / "vocalgrad/run.json").read_text())["invocations"]
    assert invocation["model"].items() >= {"dtype": "bfloat16", "batching_fault": None}.items()
    assert None not in replies(tmp_path)
    for wrong in ({"dtype": "int4"}, {"device_map": "all"}, {"revision": "v1"}):
        with pytest.raises(InputError, match=rf"(?<!-){next(iter(wrong))}\b"):
            run(folder, release, **wrong)


def test_a_hub_model_is_pinned_to_its_commit_and_then_loads_offline(
    hub, folder, release, tmp_path, monkeypatch
):
    hub.serve("lab/model", folder)
    run("lab/model", release, out=tmp_path / "online", revision="main")
    record = json.loads((tmp_path / "online/vocalgrad/run.json").read_text())
    assert (record["model"]["name"], record["model"]["revision"]) == ("lab/model", COMMIT)

    hub.requests.clear()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run("lab/model", release, out=tmp_path / "offline")
    assert replies(tmp_path / "offline") == replies(tmp_path / "online")
    with pytest.raises(InputError, match="hf download lab/other"):
        run("lab/other", release)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("lab/gated", {}, "is gated.*hf auth login"),
        ("lab/absent", {}, "neither a folder nor a model"),
        ("./no/such/folder", {}, "neither a folder nor a model"),
        ("lab/model", {"revision": "v9"}, "no revision 'v9'"),
    ],
)
def test_hub_errors_name_the_remedy(hub, folder, release, model, options, message):
    hub.serve("lab/model", folder)
    hub.gated.add("lab/gated")
    with pytest.raises(InputError, match=message):
        run(model, release, **options)


@pytest.mark.parametrize("config", ["LlamaConfig", "WhisperConfig"])
def test_a_model_that_takes_no_audio_with_a_prompt(config, release, tmp_path):
    getattr(transformers, config)().save_pretrained(tmp_path / "model")
    done = cli("run", "vocalgrad", "--model", tmp_path / "model", "--data", release)
    assert done.exit_code == 2
    assert "text-only" in done.stderr


def test_missing_weights_are_not_left_random(folder, release):
    weights = load_file(folder / "model.safetensors")
    kept = {name: tensor.clone() for name, tensor in weights.items() if "projector" not in name}
    save_file(kept, folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks 2 of its weights"):
        run(folder, release)


REMOTE_CODE = """
import pathlib
import transformers

pathlib.Path({marker!r}).touch()

class OwnConfig(transformers.Qwen2AudioConfig):
    model_type = "own"

class OwnModel(transformers.Qwen2AudioForConditionalGeneration):
    config_class = OwnConfig
"""


def test_a_checkpoints_code_runs_only_on_request(qwen_with_code, release):
    folder, marker = qwen_with_code
    with pytest.raises(InputError, match="pass trust_remote_code=True"):
        run(folder, release)
    assert not marker.exists()
    assert run(folder, release, trust_remote_code=True).metrics["n_error"] == 0
    assert marker.exists()


@pytest.fixture
def qwen_with_code(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    folder, marker = tmp_path / "model", tmp_path / "ran"
    model, _ = save("qwen2_audio", folder)
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "own.py").write_text(REMOTE_CODE.format(marker=str(marker)))
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": classes})
    )
    return folder, marker
