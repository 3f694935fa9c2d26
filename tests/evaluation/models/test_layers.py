"""Each family's layers are found, and only their real frames are pooled."""

import numpy as np
import pytest
import torch
import transformers

from support import tiny_models
from vocaleval.evaluation.core.layers import Site
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.registry import get_model
from vocaleval.loaders.audio import Clip

REFUSED = ("omniasr", "qwen3_asr", "vibevoice_asr")
WITHOUT_ENCODER = ("apertus1p5", "gemma4_unified", "inkling_mm_model")
NOISE = np.random.default_rng(0).normal(0, 0.1, 51_200).astype(np.float32)  # 3.2 s


def request(samples=NOISE):
    return Request(("Which way?", Clip(samples, 16_000)), Decoding(1))


def reader_of(model, processor):
    return get_model(model, probed=True, processor=processor).layer_reader(request())


def assert_a_batch_changes_nothing(reader):
    """The clips are longer than those of the reader's own check, and two are equally long."""
    random = np.random.default_rng(1)
    requests = [request(random.normal(0, 0.1, n).astype("f4")) for n in (130_000, 20_000, 130_000)]
    for asked, together in zip(requests, reader.read(requests, 4), strict=True):
        (alone,) = reader.read([asked], 4)
        for site, values in alone.items():
            assert np.linalg.norm(together[site] - values) <= 1e-4 * np.linalg.norm(values), site


def segment_means(frames):
    edges = np.linspace(0, len(frames), 17).astype(int)
    return np.concatenate([part.mean(0) for part in np.split(frames.numpy(), edges[1:-1])])


@pytest.mark.parametrize("family", [name for name in tiny_models.ALL if name not in REFUSED])
def test_segments_cover_the_clip_and_no_padding(family, tmp_path):
    """Moving a tone from the seventh eighth of a clip to the last changes those two segments.

    Nor does the padding of a batch reach them.
    """
    model, processor = tiny_models.build(family, tmp_path)
    reader = reader_of(model, processor)
    early, late, tone = NOISE.copy(), NOISE.copy(), 0.14 * np.sin(np.arange(6400) * 0.4)
    early[-12_800:-6400] = late[-6400:] = tone
    plain, changed = (reader.read([request(samples)], 8)[0] for samples in (early, late))

    decoder = getattr(model, "thinker", model).config.get_text_config().num_hidden_layers
    answers = [site.layer for site in plain if site.feature == "decoder_answer"]
    assert answers == list(range(1, decoder + 1))
    assert (Site("encoder", 1) in plain) == (family not in WITHOUT_ENCODER)
    first = Site("projector") if family in WITHOUT_ENCODER else Site("encoder", 0)
    own, projected = (
        np.linalg.norm((changed[site] - plain[site]).reshape(8, -1), axis=1)
        for site in (first, Site("projector"))
    )
    assert set(own.argsort()[-2:]) == {6, 7}
    assert projected.argmax() in (6, 7)  # Attention has spread the change by now.
    assert_a_batch_changes_nothing(reader)


def test_a_long_clip_that_is_padded_to_whole_chunks(tmp_path):
    """Phi-4 pads 41 s, which is 513 frames, to 1,000. The last of eight segments must be real."""
    reader = reader_of(*tiny_models.build("phi4_multimodal", tmp_path))
    plain = np.random.default_rng(0).normal(0, 0.1, 41 * 16_000).astype(np.float32)
    toned = np.append(plain[:-64_000], 0.14 * np.sin(np.arange(64_000, dtype=np.float32)))
    one, other = (
        reader.read([request(samples)], 8)[0][Site("encoder", 0)] for samples in (plain, toned)
    )
    assert np.linalg.norm((one - other).reshape(8, -1), axis=1).argmax() == 7


def test_an_audio_lms_features_are_its_own_hidden_states(qwen):
    model, processor = qwen
    found = reader_of(model, processor).read([request()], 16)[0]
    content = [{"type": "text", "text": "Which way?"}, {"type": "audio", "audio": NOISE}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    kept = []
    model.model.audio_tower.layers[0].register_forward_hook(lambda *call: kept.append(call[2]))
    with torch.no_grad():
        embeddings, first, _ = model(**inputs, output_hidden_states=True).hidden_states
    audio = inputs["input_ids"][0] == processor.audio_token_id
    expected = {
        Site("encoder", 1): segment_means(kept[0][0, :160]),  # 50 frames a second.
        Site("projector"): segment_means(embeddings[0, audio]),
        Site("decoder_audio", 1): segment_means(first[0, audio]),
        Site("decoder_answer", 1): first[0, -1].numpy(),
    }
    for site, values in expected.items():
        np.testing.assert_allclose(found[site], values, atol=1e-4, err_msg=str(site))


def test_wav2vec2s_features_are_its_own_hidden_states():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Wav2Vec2Config(conv_dim=[8] * 7, intermediate_size=16, **sizes)
    model = transformers.Wav2Vec2ForCTC(config).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor()
    found = reader_of(model, extractor).read([request()], 16)[0]
    with torch.no_grad():
        inputs = extractor(NOISE, sampling_rate=16_000, return_tensors="pt")
        states = model(**inputs, output_hidden_states=True).hidden_states
    assert list(found) == [Site("encoder", layer) for layer in range(3)]
    for values, state in zip(found.values(), states, strict=True):
        np.testing.assert_allclose(values, segment_means(state[0]), atol=1e-4)
    assert_a_batch_changes_nothing(reader_of(model, extractor))


def test_whisper_is_run_on_the_real_frames_alone():
    """It equals an encoder whose whole window is as long as the clip."""
    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "init_std": 0.3}
    model = transformers.WhisperModel(transformers.WhisperConfig(**sizes)).eval()
    extractor = transformers.WhisperFeatureExtractor()
    found = reader_of(model, extractor).read([request()], 16)[0]

    short = type(model.encoder)(transformers.WhisperConfig(max_source_positions=160, **sizes))
    weights = model.encoder.state_dict()
    weights["embed_positions.weight"] = weights["embed_positions.weight"][:160]
    short.load_state_dict(weights)
    mel = extractor(NOISE, sampling_rate=16_000, return_tensors="pt").input_features[..., :320]
    with torch.no_grad():
        expected = segment_means(short.eval()(mel).last_hidden_state[0])
    # The convolutions see one frame of padding, which the last segment holds.
    np.testing.assert_allclose(found[Site("encoder", 2)][:-16], expected[:-16], atol=0.05)
    assert_a_batch_changes_nothing(reader_of(model, extractor))
