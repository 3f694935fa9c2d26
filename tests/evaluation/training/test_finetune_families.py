"""Every family that we run can be trained, and its adapter loads as it was in training."""

import numpy as np
import peft
import pytest
import safetensors.torch
import torch

import vocaleval
from support import tiny_models
from support.tiny_models import saved
from vocaleval import RunError, _compat
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.models.transformers.opening import open_checkpoint
from vocaleval.evaluation.training import adapter, lora
from vocaleval.evaluation.training.examples import Examples
from vocaleval.evaluation.training.recipe import Recipe
from vocaleval.loaders.audio import Clip

# These take no question, so `run` refuses them too.
REFUSED = ("vibevoice_asr", "qwen3_asr", "omniasr")
CLIP = Clip(np.random.default_rng(0).normal(0, 0.1, 19_000).astype(np.float32), 16_000)
REQUEST = Request(("Louder?", CLIP), Decoding(1))
RECIPE = Recipe(steps=1, clips_per_step=1, learning_rate=0.01, dropout=0)


@pytest.fixture(autouse=True, scope="module")
def stand_ins():
    with tiny_models.no_vision_libraries():
        yield


def publish(family, folder):
    """Save a checkpoint, with the audio adapter that two families come with."""
    model, processor = saved.save(family, folder)
    own = {"granite_speech": ("", "q_proj"), "phi4_multimodal": ("speech-lora", "qkv_proj")}
    if family in own:
        config = peft.LoraConfig(r=3, target_modules=[own[family][1]], init_lora_weights=False)
        peft.get_peft_model(model, config).save_pretrained(folder / own[family][0])
        saved.edit_json(folder / "config.json", has_lora_adapter=True)
    return model.eval(), processor


def train(folder, out, recipe=RECIPE):
    examples = Examples(lambda _: (REQUEST, "yes"), 1, {})
    adapter.train_adapter(adapter.Base(folder, {}), examples, recipe, out, Ranks())


def loss_of(model, processor):
    """Take the loss from the logits of the model's whole ``forward``."""
    batch = vocaleval.AnswerCollator(processor).encode(REQUEST, "yes")
    labels = batch.pop("labels")[0, 1:]
    with torch.no_grad():
        return torch.nn.functional.cross_entropy(model(**batch).logits[0, :-1], labels).item()


@pytest.mark.parametrize("family", [name for name in tiny_models.ALL if name not in REFUSED])
def test_a_family_trains_and_loads(family, tmp_path, monkeypatch):
    def as_on_a_gpu(model, *arguments):
        adapted = lora.with_lora(model, *arguments)
        kept.append(adapted)
        if model.supports_gradient_checkpointing:
            _compat.checkpoint_activations(model)
        return adapted

    kept = []
    monkeypatch.setattr(adapter, "with_lora", as_on_a_gpu)
    before, processor = publish(family, tmp_path / "base")
    train(tmp_path / "base", tmp_path / "out")
    expected = loss_of(kept[0].eval(), processor)
    assert expected != pytest.approx(loss_of(before, processor), abs=1e-4)

    ours = open_checkpoint(str(tmp_path / "out"), None).load()[0]
    assert loss_of(ours, processor) == pytest.approx(expected, abs=1e-5)
    kind = type(ours)
    plain = peft.PeftModel.from_pretrained(
        kind.from_pretrained(tmp_path / "base"), tmp_path / "out"
    )
    assert loss_of(plain.eval(), processor) == pytest.approx(expected, abs=1e-5)

    keys = safetensors.torch.load_file(tmp_path / "out/adapter_model.safetensors")
    assert [key for key in keys if "lora_" not in key or "vis" in key or "image" in key] == []
    assert any("lm_head" in key for key in keys)


@pytest.mark.parametrize("scope", ["all", "head"])
@pytest.mark.parametrize("family", ["qwen2_audio", "granite_speech", "gemma3n"])
def test_training_starts_from_the_bases_own_loss(family, scope, tmp_path):
    """Neither the short window, the short head nor taking over an audio adapter changes it."""
    model, processor = publish(family, tmp_path)
    expected = loss_of(model, processor)
    batch = vocaleval.AnswerCollator(processor).encode(REQUEST, "yes")
    loaded = adapter.Base(tmp_path, {}).weights.load()[0]
    adapted = lora.with_lora(loaded, batch, Recipe(scope), None).eval()
    assert lora.answer_loss(adapted, loaded, batch).item() == pytest.approx(expected, abs=1e-5)
    if scope == "head":
        assert sum(weight.requires_grad for weight in adapted.parameters()) == 2


def test_an_adapter_without_a_gradient_stops_the_training(tmp_path, monkeypatch):
    def cut_off(model, *arguments):
        adapted = lora.with_lora(model, *arguments)
        model.model.multi_modal_projector.register_forward_hook(lambda *call: call[2].detach())
        return adapted

    monkeypatch.setattr(adapter, "with_lora", cut_off)
    publish("qwen2_audio", tmp_path / "base")
    with pytest.raises(RunError, match=r"get no gradient, such as .*audio_tower"):
        train(tmp_path / "base", tmp_path / "out")
    assert not (tmp_path / "out/adapter_config.json").exists()
