"""Models that the caller has loaded: their fingerprints, offloading and the cache."""

import accelerate
import peft
import pytest
import transformers
from tokenizers.normalizers import Lowercase

import vocaleval
from support import tiny_models
from support.tiny_models import parts, saved
from vocaleval import InputError
from vocaleval.evaluation.models.registry import get_model

TOWERS = ("audio_tower", "audio_embed")


def fingerprint(model, processor):
    return get_model(model, processor=processor).fingerprint()["content"]


def lora(**settings):
    return peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False, **settings)


def offload(model, folder, *names):
    """Keep these modules' weights on disk, as ``device_map`` does with those that do not fit."""
    owners = {
        leaf.rpartition(".")[0] for leaf in (*model.state_dict(), *dict(model.named_buffers()))
    }
    kept = {owner: "cpu" for owner in owners if not owner.startswith(names)}
    return accelerate.dispatch_model(model, kept | dict.fromkeys(names, "disk"), offload_dir=folder)


def test_replies_with_the_adapter_on_are_not_reused_with_it_off(qwen, release, tmp_path):
    model, processor = qwen
    options = {"processor": processor, "limit": 1}
    (base,), _ = saved.run(model, release, tmp_path / "base", **options)
    adapted = peft.get_peft_model(model, lora(modules_to_save=["multi_modal_projector"]))
    (on,), _ = saved.run(adapted, release, tmp_path / "on", **options)
    with adapted.disable_adapter():
        with pytest.raises(InputError, match="the model's fingerprint"):
            saved.run(adapted, release, tmp_path / "on", **options)
        (off,), _ = saved.run(adapted, release, tmp_path / "off", **options)
    assert off["choice_scores"] == pytest.approx(base["choice_scores"], abs=1e-3)
    assert on["choice_scores"] != pytest.approx(base["choice_scores"], abs=1e-3)
    assert saved.run(adapted, release, tmp_path / "on", **options)[0] == [on]


def test_each_state_of_the_adapters_has_its_own_fingerprint(qwen):
    model, processor = qwen
    found = {"base": fingerprint(model, processor)}
    adapted = peft.get_peft_model(model, lora())
    adapted.add_adapter("other", lora())
    found["first"] = fingerprint(adapted, processor)
    with adapted.disable_adapter():
        found["disabled"] = fingerprint(adapted, processor)
    with peft.helpers.rescale_adapter_scale(adapted, 0.5):
        found["halved"] = fingerprint(adapted, processor)
    adapted.set_adapter("other")
    found["other"] = fingerprint(adapted, processor)
    adapted.base_model.set_adapter(["default", "other"])
    found["both"] = fingerprint(adapted, processor)
    adapted.set_adapter("default")
    assert fingerprint(adapted, processor) == found["first"]
    adapted.merge_adapter()
    found["merged"] = fingerprint(adapted, processor)
    adapted.unmerge_adapter()
    found["unloaded"] = fingerprint(adapted.merge_and_unload(), processor)
    assert len(set(found.values())) == len(found), found


def test_disabling_an_adapter_that_transformers_added_changes_the_fingerprint(qwen):
    qwen[0].add_adapter(lora())
    before = fingerprint(*qwen)
    qwen[0].disable_adapters()
    assert fingerprint(*qwen) != before


def test_granite_does_not_switch_a_disabled_adapter_on(release, tmp_path):
    model, processor = tiny_models.build("granite_speech", tmp_path)
    options = {"processor": processor, "limit": 1}
    (base,), _ = saved.run(model, release, tmp_path / "base", **options)
    model.add_adapter(lora())
    model.disable_adapters()
    before = fingerprint(model, processor)
    (off,), _ = saved.run(model, release, tmp_path / "off", **options)
    assert off["choice_scores"] == pytest.approx(base["choice_scores"], abs=1e-4)
    assert fingerprint(model, processor) == before


CHANGES = {
    "config": lambda model, _: setattr(model.config.text_config, "rms_norm_eps", 0.1),
    "end of reply": lambda model, _: setattr(model.generation_config, "eos_token_id", [5]),
    "suppressed": lambda model, _: setattr(model.generation_config, "suppress_tokens", [5]),
    "vocabulary": lambda _, p: p.tokenizer.add_tokens(["increase"]),
    "end token": lambda _, p: setattr(p.tokenizer, "eos_token", "<|audio_eos|>"),
    "normaliser": lambda _, p: setattr(p.tokenizer.backend_tokenizer, "normalizer", Lowercase()),
    "special tokens": lambda _, p: setattr(p.tokenizer, "split_special_tokens", True),
    "padding value": lambda _, p: setattr(p.feature_extractor, "padding_value", 0.5),
    "template": lambda _, p: setattr(p, "chat_template", "Listen. " + p.chat_template),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_setting_is_in_the_fingerprint(change, qwen):
    before = fingerprint(*qwen)
    CHANGES[change](*qwen)
    assert fingerprint(*qwen) != before


@pytest.mark.parametrize("change", ["suppressed", "vocabulary", "padding value"])
def test_the_same_weights_with_other_settings_get_no_old_replies(change, qwen, release, tmp_path):
    options = {"processor": qwen[1], "limit": 1}
    saved.run(qwen[0], release, tmp_path / "run", **options)
    CHANGES[change](*qwen)
    with pytest.raises(InputError, match="holds another run: the model's fingerprint"):
        saved.run(qwen[0], release, tmp_path / "run", accept_changes=True, **options)


@pytest.mark.parametrize("family", [*tiny_models.FAMILIES, "granite_speech"])
def test_running_or_saving_a_model_keeps_its_fingerprint(family, release, tmp_path):
    model, processor = tiny_models.build(family, tmp_path)
    before = fingerprint(model, processor)
    options = {"processor": processor, "answer": None, "max_new_tokens": 1}
    saved.run(model, release, tmp_path / "run", **options)
    assert fingerprint(model, processor) == before
    model.save_pretrained(tmp_path / "checkpoint")
    processor.save_pretrained(tmp_path / "checkpoint")
    assert fingerprint(model, processor) == before


def test_granites_audio_processor_is_in_the_fingerprint(tmp_path):
    model, processor = tiny_models.build("granite_speech", tmp_path)
    before = fingerprint(model, processor)
    processor.audio_processor.sampling_rate = 8000
    assert fingerprint(model, processor) != before


def test_a_classifiers_extractor_is_in_the_fingerprint():
    config = transformers.WhisperConfig(**parts.WHISPER_LIKE, id2label={0: "happy", 1: "sad"})
    model = transformers.WhisperForAudioClassification(config)
    first, same, other = (
        fingerprint(model, transformers.WhisperFeatureExtractor(padding_value=value))
        for value in (0.0, 0.0, 0.5)
    )
    assert first == same
    assert first != other


def test_offloaded_weights_are_hashed_as_if_they_were_loaded(qwen, tmp_path):
    before = fingerprint(*qwen)
    offload(qwen[0], tmp_path / "disk", "model.audio_tower", "lm_head")
    assert qwen[0].lm_head.weight.is_meta
    assert fingerprint(*qwen) == before


def test_a_model_without_weights_is_refused(qwen):
    qwen[0].lm_head.to("meta")
    with pytest.raises(InputError, match=r"lm_head\.weight .* is on the meta device"):
        fingerprint(*qwen)


@pytest.mark.parametrize("family", [*tiny_models.FAMILIES, "phi4_multimodal"])
def test_an_offloaded_audio_tower_runs(family, release, tmp_path):
    model, processor = tiny_models.build(family, tmp_path)
    reference, _ = tiny_models.build(family, tmp_path)
    tower = next(name for name, _ in model.named_modules() if name.endswith(TOWERS))
    offload(model, tmp_path / "disk", tower)
    (row,), _ = saved.run(model, release, tmp_path / "run", processor=processor, limit=1)
    expected = saved.library_scores(reference, processor, saved.request_of(row, release))
    assert row["choice_scores"] == pytest.approx(expected, abs=1e-3)


def test_a_float32_encoder_in_a_bfloat16_model_is_recorded(qwen, release, tmp_path):
    model, processor = qwen
    model.model.language_model.bfloat16()
    model.lm_head.bfloat16()
    _, record = saved.run(model, release, tmp_path / "run", processor=processor, limit=1)
    assert record["precision"] == "bfloat16+float32"


@pytest.mark.parametrize("family", ["phi4_multimodal", "granite_speech"])
def test_a_model_without_its_audio_adapter_is_signed_as_doubtful(family, release, tmp_path):
    model, processor = tiny_models.build(family, tmp_path)
    if family == "granite_speech":
        model.config.has_lora_adapter = True

    def run():
        options = {"data": release, "processor": processor, "limit": 2, "max_new_tokens": 1}
        return vocaleval.run("vocalgrad", model, **options)["vocalgrad"]

    result = run()
    assert "|doubtful:2|" in result.signature
    assert "has no active adapter" in result.warnings[0]
    model.add_adapter(peft.LoraConfig(target_modules=["o_proj"]))
    assert "doubtful" not in run().signature
