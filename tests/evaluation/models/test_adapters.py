"""Saved PEFT adapters, against the same ``PeftModel`` in memory."""

import json
import re
import shutil

import huggingface_hub
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from support import saving, tiny_models
from support.hub import COMMIT
from support.tiny_models import parts, saved
from vocaleval import InputError, RunError
from vocaleval.evaluation.models.registry import get_model

WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
EXPERTS = {
    "target_modules": [],
    "target_parameters": [
        "thinker.model.language_model.layers.0.mlp.experts.down_proj",
        "gate_up_proj",
    ],
    "alpha_pattern": {"experts.gate_up_proj": 32},
}


@pytest.fixture(autouse=True)
def stand_ins():
    with tiny_models.no_vision_libraries(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def train(model, folder, base=None, **settings):
    """Save a LoRA adapter, all of whose weights differ from their initial values."""
    adapted = peft.get_peft_model(model, peft.LoraConfig(**settings))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    saved.edit_json(folder / CONFIG, base_model_name_or_path=base and str(base))
    return adapted.eval()


def edit_keys(folder, change):
    weights = load_file(folder / WEIGHTS)
    save_file({change(key): tensor.clone() for key, tensor in weights.items()}, folder / WEIGHTS)


def older_name(key):
    """Spell a key as Transformers 4 did, whose models had a whole language model inside."""
    for today, earlier in (
        ("model.language_model.", "language_model.model."),
        ("lm_head.", "language_model.lm_head."),
        ("model.", ""),
    ):
        if key.startswith(f"base_model.model.{today}"):
            return key.replace(f"base_model.model.{today}", f"base_model.model.{earlier}")
    raise AssertionError(key)


def assert_scores_of(spec, model, processor):
    adapter = get_model(spec, batch_size=1, fast_path=False)
    adapter.start(saved.REQUEST)
    (reply,) = adapter.generate([saved.REQUEST])
    expected = saved.library_scores(model, processor, saved.REQUEST)
    assert reply.choice_scores == pytest.approx(expected)


@pytest.fixture
def base(tmp_path):
    return saved.save("qwen2_audio", tmp_path / "base")


@pytest.fixture
def lora(base, tmp_path):
    """An adapter's folder, the model with that adapter in it, and its processor."""
    train(base[0], tmp_path / "lora", tmp_path / "base", target_modules=["q_proj"])
    return tmp_path / "lora", *base


def test_a_run_applies_the_adapter_in_bfloat16(release, tmp_path):
    built, processor = saved.save("qwen2_audio", tmp_path / "base", dtype=torch.bfloat16)
    model = type(built).from_pretrained(tmp_path / "base")
    train(model, tmp_path / "lora", tmp_path / "base", target_modules="all-linear")
    (row,), record = saved.run(tmp_path / "lora", release, tmp_path / "run", limit=1)
    expected = saved.library_scores(model, processor, saved.request_of(row, release))
    assert row["choice_scores"] == pytest.approx(expected, rel=0.005)
    assert record["precision"] == "bfloat16+float32"


@pytest.mark.parametrize(
    ("settings", "earlier"),
    [
        (
            {"target_modules": ["q_proj"], "modules_to_save": ["multi_modal_projector", "lm_head"]},
            {},
        ),
        (
            {
                "target_modules": r"model\.language_model\.layers\.\d+\..*(q|up)_proj",
                "rank_pattern": {"language_model.layers.1.mlp.up_proj": 2},
                "alpha_pattern": {"^model.language_model.layers.0.self_attn.q_proj": 32},
            },
            {
                "target_modules": r"language_model\.model\.layers\.\d+\..*(q|up)_proj",
                "rank_pattern": {"model.layers.1.mlp.up_proj": 2},
                "alpha_pattern": {"^language_model.model.layers.0.self_attn.q_proj": 32},
            },
        ),
        ({"target_modules": ["v_proj"], "use_dora": True, "bias": "lora_only"}, {}),
        ({"target_modules": ["v_proj"], "trainable_token_indices": [40, 77]}, {}),
    ],
    ids=["modules_to_save", "patterns", "dora", "tokens"],
)
@pytest.mark.parametrize("names", ["today's", "older"])
def test_qwen2_audio_under_either_names(settings, earlier, names, base, tmp_path):
    train(base[0], tmp_path / "lora", tmp_path / "base", **settings)
    if names == "older":
        edit_keys(tmp_path / "lora", older_name)
        saved.edit_json(tmp_path / "lora" / CONFIG, **earlier)
    assert_scores_of(tmp_path / "lora", *base)


@pytest.mark.parametrize(
    ("family", "part", "settings"),
    [
        ("qwen2_5_omni", "full", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}),
        ("qwen2_5_omni", "full", {"target_modules": r"thinker\..*layers\.1\..*v_proj"}),
        ("qwen2_5_omni", "thinker", {"target_modules": ["q_proj"]}),
        ("qwen3_omni", "full", {"target_modules": ["q_proj"]}),
        ("qwen3_omni", "full", EXPERTS),
    ],
    ids=["full", "regex", "thinker", "qwen3", "experts"],
)
def test_an_adapter_of_a_full_omni_model(family, part, settings, tmp_path):
    thinker, processor = tiny_models.build(family, tmp_path)
    full = saved.full_omni(thinker)
    for piece in (full, processor):
        piece.save_pretrained(tmp_path / "base")
    train(
        full if part == "full" else full.thinker, tmp_path / "lora", tmp_path / "base", **settings
    )
    if part == "full":
        talker = {"base_model.model.talker.model.layers.0.q_proj.lora_A.weight": torch.ones(1)}
        weights = {k: v.clone() for k, v in load_file(tmp_path / "lora" / WEIGHTS).items()}
        save_file(weights | talker, tmp_path / "lora" / WEIGHTS)
    assert_scores_of(tmp_path / "lora", full.thinker, processor)


@pytest.mark.parametrize("names", ["today's", "older"])
def test_keys_that_match_nothing_are_refused(names, lora):
    folder = lora[0]
    weights = {key: tensor.clone() for key, tensor in load_file(folder / WEIGHTS).items()}
    key = next(key for key in weights if "language_model.layers.1." in key)
    save_file(weights | {key.replace(".1.", ".7."): weights[key].clone()}, folder / WEIGHTS)
    if names == "older":
        edit_keys(folder, older_name)
    with pytest.raises(InputError, match=r"1 keys that match nothing .*layers\.7"):
        assert_scores_of(*lora)


def test_a_module_to_save_that_was_not_saved_is_refused(lora):
    saved.edit_json(lora[0] / CONFIG, modules_to_save=["multi_modal_projector"])
    with pytest.raises(InputError, match="multi_modal_projector"):
        assert_scores_of(*lora)


def test_an_adapter_beside_a_config_json_from_a_folder_the_hub_and_its_cache(
    lora, hub, tmp_path, monkeypatch
):
    folder, model, processor = lora
    model.config.save_pretrained(folder)
    assert_scores_of(folder, model, processor)

    saved.edit_json(folder / CONFIG, base_model_name_or_path="lab/base")
    hub.serve("lab/base", tmp_path / "base")
    hub.serve("lab/lora", folder)
    assert_scores_of("lab/lora", model, processor)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert_scores_of("lab/lora", model, processor)


def test_a_template_that_the_hub_fails_to_supply_is_not_taken_to_be_absent(lora, hub):
    folder, model, processor = lora
    processor.chat_template = "Listen. " + processor.chat_template
    (folder / "chat_template.jinja").write_text(processor.chat_template)
    hub.serve("lab/lora", folder)
    hub.refusals, hub.refusal_status, hub.refused_suffix = 1000, 403, "chat_template.jinja"
    with pytest.raises(RunError, match=r"lab/lora has a file chat_template\.jinja"):
        assert_scores_of("lab/lora", model, processor)
    hub.refusals = 0
    assert_scores_of("lab/lora", model, processor)


def test_an_adapter_that_the_hub_fails_to_supply_is_not_taken_to_be_absent(lora, hub, tmp_path):
    folder, model, processor = lora
    hub.serve("lab/both", shutil.copytree(tmp_path / "base", folder, dirs_exist_ok=True))
    hub.refusals, hub.refusal_status, hub.refused_suffix = 1, 403, CONFIG
    with pytest.raises(RunError, match=f"lab/both has a file {CONFIG}"):
        assert_scores_of("lab/both", model, processor)
    assert_scores_of("lab/both", model, processor)


def test_a_mirrors_plain_404_means_that_a_file_is_absent(base, hub, tmp_path):
    hub.serve("lab/base", tmp_path / "base")
    hub.refusals, hub.refusal_status, hub.refused_suffix = 1000, 404, CONFIG
    assert_scores_of("lab/base", *base)


def test_a_downloaded_model_needs_no_answer_from_the_hub(base, hub, tmp_path):
    hub.serve("lab/base", tmp_path / "base")
    huggingface_hub.snapshot_download("lab/base")
    hub.refusals, hub.refusal_status, hub.refused_suffix = 1000, 403, ".json"
    assert get_model("lab/base").fingerprint()["revision"] == COMMIT


def save_two_adapters(base, folder, name, **options):
    adapted = train(base[0], folder.parent / "first", target_modules=["q_proj"])
    adapted.add_adapter(name, peft.LoraConfig(target_modules=["o_proj"]))
    adapted.set_adapter(name)
    adapted.peft_config[name].base_model_name_or_path = str(folder.parent / "base")
    adapted.peft_config["default"].base_model_name_or_path = str(folder.parent / "base")
    saving.trained(adapted).save_pretrained(folder, save_embedding_layers=False, **options)
    saving.reword(base[1])
    base[1].save_pretrained(folder)
    return adapted


def test_one_of_several_adapters_must_be_named(base, tmp_path):
    folder = tmp_path / "two"
    adapted = save_two_adapters(base, folder, "b")
    with pytest.raises(
        InputError, match=re.escape(f"one of: {folder / 'default'}, {folder / 'b'}")
    ):
        get_model(folder)
    for name in ("b", "default"):
        adapted.set_adapter(name)
        assert_scores_of(folder / name, *base)
    before = get_model(folder / "b").fingerprint()
    (folder / "chat_template.jinja").write_text("Listen. " + base[1].chat_template)
    assert get_model(folder / "b").fingerprint() != before


def test_checkpoints_and_trls_reference_are_not_other_adapters(base, tmp_path):
    adapted = save_two_adapters(base, tmp_path / "out", "ref")
    adapted.set_adapter("default")
    adapted.save_pretrained(tmp_path / "out/checkpoint-2")
    assert_scores_of(tmp_path / "out", *base)


def test_a_folder_with_no_model_names_the_subfolders_that_have_one(base, tmp_path):
    folder = tmp_path / "out"
    save_two_adapters(base, folder, "b", selected_adapters=["b"])
    for step in (10, 2):
        base[0].config.save_pretrained(folder / f"checkpoint-{step}")
    with pytest.raises(
        InputError, match=r"holds a model: \S+b, \S+checkpoint-2, \S+checkpoint-10$"
    ):
        get_model(folder)
    assert_scores_of(folder / "b", *base)


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_relative_base_from_another_directory(is_offline, lora, hub, tmp_path, monkeypatch):
    saved.edit_json(lora[0] / CONFIG, base_model_name_or_path="base")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", is_offline)
    monkeypatch.chdir(lora[0])
    with pytest.raises(InputError, match=re.escape(f"run from {tmp_path},")):
        get_model(".")
    monkeypatch.chdir(tmp_path)
    assert_scores_of(*lora)


def test_a_template_beside_a_judges_adapter_is_used(base, tmp_path):
    model = transformers.AutoModelForCausalLM.from_config(base[0].config.text_config)
    for part in (model, base[1].tokenizer):
        part.save_pretrained(tmp_path / "text")
    train(model, tmp_path / "lora", tmp_path / "text", target_modules=["q_proj"])
    (tmp_path / "lora/chat_template.jinja").write_text("Judge.")
    assert get_model(tmp_path / "lora", judge=True)._weights.load()[1].chat_template == "Judge."


def test_a_tokenizers_own_template_for_text_does_not_replace_the_processors(lora, tmp_path):
    folder, _, processor = lora
    processor.tokenizer.chat_template = "Text alone."
    processor.tokenizer.save_pretrained(folder)
    # Older checkpoints keep the two templates apart.
    (tmp_path / "base/chat_template.jinja").unlink()
    template = {"chat_template": processor.chat_template}
    (tmp_path / "base/chat_template.json").write_text(json.dumps(template))
    saved.edit_json(tmp_path / "base/tokenizer_config.json", chat_template="Text alone.")
    assert_scores_of(*lora)


def test_a_template_beside_an_adapter_is_part_of_the_fingerprint(lora):
    folder, _, processor = lora
    before = get_model(folder).fingerprint()
    (folder / "chat_template.jinja").write_text("Listen. " + processor.chat_template)
    assert get_model(folder).fingerprint() != before


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        (peft.PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM"), "learns a prompt"),
        (
            peft.LoraConfig(
                target_modules=["q_proj"], alora_invocation_tokens=[1], task_type="CAUSAL_LM"
            ),
            "is activated by tokens",
        ),
        (peft.PolyConfig(target_modules=["q_proj"]), "mixes other adapters"),
    ],
)
def test_an_adapter_that_needs_pefts_wrapper_is_refused(config, kind, tmp_path):
    model, processor = saved.save("qwen2_audio", tmp_path / "base")
    adapted = peft.get_peft_model(model, config)
    adapted.save_pretrained(tmp_path / "adapter")
    saved.edit_json(tmp_path / "adapter" / CONFIG, base_model_name_or_path=str(tmp_path / "base"))
    with pytest.raises(InputError, match=kind):
        get_model(adapted, processor=processor)
    with pytest.raises(InputError, match=kind):
        get_model(tmp_path / "adapter").start(saved.REQUEST)


def test_a_classifiers_adapter_brings_its_own_labels(tmp_path):
    config = transformers.WhisperConfig(**parts.WHISPER_LIKE, id2label={0: "happy", 1: "sad"})
    model = transformers.WhisperForAudioClassification(config)
    for part in (model, transformers.WhisperFeatureExtractor()):
        part.save_pretrained(tmp_path / "base")
    train(model, tmp_path / "lora", tmp_path / "base", target_modules=["classifier"])
    config.id2label = {0: "angry", 1: "neutral"}
    config.save_pretrained(tmp_path / "lora")
    classifier = get_model(tmp_path / "lora")
    classifier.start(saved.REQUEST)
    assert list(classifier.generate([saved.REQUEST])[0].scores) == ["angry", "neutral"]


def test_adapters_whose_heads_differ_score_together_as_they_do_alone(tmp_path):
    def classifier(labels):
        config = transformers.WhisperConfig(**parts.WHISPER_LIKE, num_labels=labels)
        return transformers.WhisperForAudioClassification(config)

    def scores(labels, kept):
        model = get_model(tmp_path / f"lora-{labels}")
        model.reuse(kept)
        model.start(saved.REQUEST)
        return model.generate([saved.REQUEST])[0].scores

    for part in (classifier(2), transformers.WhisperFeatureExtractor()):
        part.save_pretrained(tmp_path / "base")
    settings = {"target_modules": ["q_proj"], "modules_to_save": ["classifier"]}
    for labels in (2, 3):
        train(classifier(labels), tmp_path / f"lora-{labels}", tmp_path / "base", **settings)
    kept = {}
    assert [scores(labels, kept) for labels in (2, 3)] == [scores(labels, {}) for labels in (2, 3)]


def test_an_adapter_without_its_weights_is_refused(lora):
    (lora[0] / WEIGHTS).unlink()
    with pytest.raises(InputError, match=f"has no {WEIGHTS}"):
        assert_scores_of(*lora)


def test_merged_weights_beside_their_adapter_on_the_hub(base, hub, tmp_path):
    folder = tmp_path / "both"
    merged = train(base[0], folder, "lab/base", target_modules=["q_proj"]).merge_and_unload()
    for part in (merged, base[1]):
        part.save_pretrained(folder)
    hub.serve("lab/base", tmp_path / "base")
    hub.serve("lab/both", folder)
    assert_scores_of("lab/both", merged, base[1])


def test_merged_weights_run_once_the_adapters_config_is_removed(base, tmp_path):
    """The refusal gives this remedy. The adapter's weights stay, and are not applied."""
    adapted = train(base[0], tmp_path / "base", tmp_path / "base", target_modules=["q_proj"])
    merged = adapted.merge_and_unload()
    merged.save_pretrained(tmp_path / "base")
    (tmp_path / "base" / CONFIG).unlink()
    assert_scores_of(tmp_path / "base", merged, base[1])


@pytest.fixture
def granite(tmp_path):
    """Granite Speech as it is published: the adapter lies beside the weights, in older names."""
    folder = tmp_path / "granite"
    model, processor = saved.save("granite_speech", folder)
    saved.edit_json(folder / "config.json", has_lora_adapter=True)
    train(model, tmp_path / "lora", "lab/text-only", target_modules=["q_proj", "v_proj"])
    edit_keys(tmp_path / "lora", older_name)
    return shutil.copytree(tmp_path / "lora", folder, dirs_exist_ok=True), model, processor


@pytest.fixture
def phi4(tmp_path):
    folder = tmp_path / "phi4"
    model, processor = saved.save("phi4_multimodal", folder)
    targets = r"model.layers.\d+.(self_attn.(qkv|o)_proj|mlp.(gate_up|down)_proj)"
    train(model, folder / "speech-lora", target_modules=targets, task_type="CAUSAL_LM")
    # Transformers' own `load_adapter` also takes keys without PEFT's prefix.
    edit_keys(folder / "speech-lora", lambda key: key.removeprefix("base_model.model."))
    return folder, model, processor


@pytest.mark.parametrize("name", ["granite", "phi4"])
def test_a_checkpoints_own_adapter_is_applied(name, hub, request, monkeypatch):
    folder, model, processor = request.getfixturevalue(name)
    assert_scores_of(folder, model, processor)
    hub.serve("lab/model", folder)
    assert_scores_of("lab/model", model, processor)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert_scores_of("lab/model", model, processor)


@pytest.mark.parametrize("name", ["granite", "phi4"])
def test_a_checkpoint_without_its_own_adapter_is_refused(name, request):
    folder, *_ = request.getfixturevalue(name)
    next(folder.rglob(CONFIG)).unlink()
    with pytest.raises(InputError, match="the adapter without which it mishears audio"):
        get_model(folder)


def test_the_speech_lora_is_part_of_the_fingerprint(phi4):
    folder = phi4[0]
    before = get_model(folder).fingerprint()
    saved.edit_json(folder / "speech-lora" / CONFIG, lora_alpha=99)
    assert get_model(folder).fingerprint() != before
