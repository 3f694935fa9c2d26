"""``cascade:ASR+LLM``, with scripted parts, stand-in servers and tiny random models."""

import json
import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as tf

import vocaleval
from support import read_rows, shared, speaking
from support.providers import KEY, StandInProvider
from support.providers.running import pose_as
from support.speaking import RATE, spoken
from support.tiny_models import parts
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.registry import get_model
from vocaleval.loaders.audio import Clip

SCRIPTED = "cascade:python:theirs:asr+python:theirs:llm"
HOSTED = "cascade:openai:gpt-4o-transcribe+openai:m"


@pytest.fixture
def theirs(monkeypatch):
    """A module whose recogniser and text model note what they are given."""
    module = types.SimpleNamespace(heard=[], read=[])
    module.asr = lambda request: module.heard.append(request) or speaking.asr(request)
    module.llm = lambda request: module.read.append(request) or speaking.by_words(request)
    monkeypatch.setitem(sys.modules, "theirs", module)
    return module


@pytest.fixture
def task(tmp_path):
    return spoken(tmp_path / "data", speaking.AGREEING, rows=6)


@pytest.fixture
def server(provider):
    def say(call):
        if call.clips:
            return speaking.words_in(call.clips[0][0])
        return "angry" if "hate" in call.texts[0] else "sad"

    provider.say = say
    return provider


def uploads(provider):
    return [call for call in provider.calls if call.path.endswith("/audio/transcriptions")]


def test_the_text_model_reads_the_transcript_and_rows_keep_it(theirs, task):
    result = vocaleval.run(task, SCRIPTED)["feeling"]
    assert result.metrics["accuracy"] == 1
    assert not any(request.audio for request in theirs.read)
    assert list(result.to_pandas()["transcript"]) == ["I hate this", "I miss her"] * 3


def test_a_clip_is_transcribed_once_for_all_tasks(theirs, task, tmp_path):
    other = vocaleval.choice_task("other", tmp_path / "data/rows.csv", prompt="Mood? {choices}")
    vocaleval.run([task, other], SCRIPTED)
    assert (len(theirs.heard), len(theirs.read)) == (6, 12)


def test_changed_audio_is_transcribed_anew_and_may_have_no_words(theirs, task):
    vocaleval.robustness(task, SCRIPTED, conditions=["silence"])
    assert len(theirs.heard) == 12
    assert theirs.read[-1].text.endswith("(no words)")


def test_a_retry_does_not_transcribe_again(theirs, release):
    theirs.llm = lambda request: theirs.read.append(request) or ""
    vocaleval.run("vocalgrad", SCRIPTED, data=release, limit=6)
    assert (len(theirs.heard), len(theirs.read)) == (6, 12)


def test_clips_keep_their_places(theirs, task, tmp_path):
    first, second = (Clip(vocaleval.read_audio(tmp_path / f"data/{n}.wav"), RATE) for n in (1, 0))
    request = Request(("A:", first, "B:", second, "Which?"), Decoding(4))
    model = get_model(SCRIPTED)
    model.start(request)
    (reply,) = model.generate([request])
    assert theirs.read[0].text == (
        'A:\nTranscript of the audio: "I miss her"\n'
        'B:\nTranscript of the audio: "I hate this"\nWhich?'
    )
    assert reply.transcript == "I miss her\nI hate this"


def test_a_failed_transcript_leaves_the_run_without_a_score(theirs, task):
    theirs.asr = lambda request: "words" if len(request.audio[0].samples) > 4000 else 1 / 0
    with pytest.raises(vocaleval.RunError, match="ZeroDivisionError"):
        vocaleval.run(task, SCRIPTED)


@pytest.mark.parametrize(
    "other", ["python:theirs:llm+python:theirs:llm", "python:theirs:asr+python:theirs:asr"]
)
def test_either_part_changes_the_fingerprint(other, theirs):
    assert get_model(f"cascade:{other}").identity != get_model(SCRIPTED).identity


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("cascade:python:theirs:asr", {}, "Name a speech recogniser and a text model"),
        ("cascade:python:theirs:asr+baseline:random", {}, "neither transcribes nor reads"),
        (SCRIPTED, {"dtype": "float32"}, "applies to neither part"),
        (SCRIPTED, {"asr_url": "http://127.0.0.1:1"}, "does not apply"),
        (SCRIPTED, {"answer": "choices"}, "needs likelihoods"),
    ],
)
def test_what_is_refused(spec, options, message, theirs, task):
    with pytest.raises(vocaleval.InputError, match=message):
        vocaleval.run(task, spec, **options)


def test_hosted_parts_are_retried_stored_and_priced_apart(server, task, tmp_path):
    server.script = [(503, {"error": {"message": "busy"}})]
    price = {"asr_input": 0, "asr_audio": 1e6, "asr_output": 0, "input": 0, "output": 0}
    result = vocaleval.run(task, HOSTED, base_url=f"{server.url}/v1", price=price)["feeling"]
    assert result.metrics["accuracy"] == 1
    assert len(uploads(server)) == 7
    assert result.details["cost"]["usd"] == 6 * 7  # A quarter of a second, at 25 tokens a second.
    assert result.details["latency"]["n"] == 6


def test_transcripts_are_kept_for_a_later_task(server, task, tmp_path, monkeypatch):
    pose_as("openai", server, monkeypatch)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    options = {"base_url": f"{server.url}/v1", "out": tmp_path / "out"}
    vocaleval.run(task, HOSTED, **options)
    (kept,) = (tmp_path / "out/.transcripts").iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])  # As a crash would leave it.
    other = vocaleval.choice_task("other", tmp_path / "data/rows.csv", prompt="Mood? {choices}")
    assert vocaleval.run(other, HOSTED, **options)["other"].metrics["accuracy"] == 1
    assert len(uploads(server)) == 7
    assert set(vocaleval.load_results(tmp_path / "out")) == {"feeling", "other"}


def test_other_transcripts_stop_a_resume_although_the_replies_are_the_same(theirs, task, tmp_path):
    theirs.asr, theirs.ending = lambda request: speaking.asr(request) + theirs.ending, ""
    vocaleval.run(task, SCRIPTED, limit=2, out=tmp_path / "out")
    theirs.ending = ", really"
    with pytest.raises(vocaleval.InputError, match=r"now answers 'I .*, really'"):
        vocaleval.run(task, SCRIPTED, out=tmp_path / "out")


def test_an_own_servers_transcripts_are_kept_once_it_repeats_some(server, tmp_path):
    def transcripts(name):
        task = spoken(tmp_path / "data", rows=12, prompt=f"{name}: {{choices}}?")
        options = {"base_url": f"{server.url}/v1", "concurrency": 1, "out": tmp_path / "out"}
        server.calls.clear()
        result = vocaleval.run(replace(task, name=name), HOSTED, **options)[name]
        return len(uploads(server)), set(result.to_pandas()["transcript"])

    assert transcripts("first") == (12, {"I hate this", "I miss her"})
    assert transcripts("second") == (5, {"I hate this", "I miss her"})
    server.say = lambda call: "sad"
    assert transcripts("third") == (12, {"sad"})
    assert transcripts("fourth") == (5, {"sad"})


def test_each_server_gets_only_its_own_key(server, task, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    monkeypatch.setenv("VOCALEVAL_ASR_API_KEY", "key-of-the-recogniser")
    second = StandInProvider(server.say)
    try:
        vocaleval.run(task, HOSTED, base_url=f"{server.url}/v1", asr_url=f"{second.url}/v1")
    finally:
        second.close()
    assert {call.headers["authorization"] for call in second.calls} == {
        "Bearer key-of-the-recogniser"
    }
    assert {call.headers["authorization"] for call in server.calls} == {f"Bearer {KEY}"}
    assert not uploads(server)


def test_an_audio_chat_model_is_asked_to_transcribe(server, task):
    spec = "cascade:openai:gpt-audio+openai:m"
    assert (
        vocaleval.run(task, spec, base_url=f"{server.url}/v1")["feeling"].metrics["accuracy"] == 1
    )
    assert any(call.clips and "Transcribe" in call.texts[0] for call in server.calls)


def test_a_long_recording_is_cut_in_its_pauses_and_sent_whole(server, theirs):
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 70 * RATE).astype(np.float32)
    for start in (22, 47):
        samples[start * RATE : int((start + 0.4) * RATE)] = 0
    server.say = lambda call: f"{call.seconds:.0f}"
    model = get_model("cascade:openai:whisper-1+python:theirs:llm", base_url=f"{server.url}/v1")
    request = Request(("?", Clip(samples, RATE)), Decoding(4))
    model.start(request)
    (reply,) = model.generate([request])
    assert (reply.transcript, reply.heard_seconds) == ("22 25 23", 70)


def _text_model(folder, kind="llama"):
    tokenizer = parts.byte_tokenizer({})
    sizes = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    if kind == "t5":
        sizes |= {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        model = tf.T5ForConditionalGeneration(tf.T5Config(**sizes, decoder_start_token_id=0))
    else:
        tokenizer.chat_template = parts.turns("{{ m['content'] }}")
        model = tf.LlamaForCausalLM(tf.LlamaConfig(**parts.TEXT, **sizes))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_likelihoods_are_the_text_models_own_in_any_batch(kind, theirs, task, tmp_path):
    model, tokenizer = _text_model(tmp_path / "a+b", kind)
    spec = f"cascade:python:theirs:asr+{tmp_path / 'a+b'}"
    vocaleval.run(task, spec, answer="choices", batch_size=4, out=tmp_path / "out")
    record = json.loads((tmp_path / "out/feeling@choices/run.json").read_text())
    assert record["invocations"][0]["batch_size"] == 4
    for row in read_rows(tmp_path / "out/feeling@choices/responses.jsonl")[:2]:
        text = speaking.PROMPT.format(choices="angry, sad")
        text += f'\nTranscript of the audio: "{row["transcript"]}"'
        answer = tokenizer.encode("sad", add_special_tokens=False)
        if kind == "t5":
            loss = model(torch.tensor([tokenizer.encode(text)]), labels=torch.tensor([answer])).loss
        else:
            prompt = tokenizer.encode(
                f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
            )
            labels = torch.tensor([[-100] * len(prompt) + answer])
            loss = model(torch.tensor([prompt + answer]), labels=labels).loss
        assert row["choice_scores"]["sad"] == pytest.approx(-loss.item() * len(answer), abs=1e-3)


@pytest.mark.parametrize("norm", ["layer", "group"])
def test_a_ctc_models_transcripts_are_its_own_in_any_batch(norm, theirs, tmp_path):
    (tmp_path / "vocab.json").write_text(
        json.dumps({t: n for n, t in enumerate(["<pad>", *"|ABC"])})
    )
    tokenizer = tf.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"))
    extractor = tf.Wav2Vec2FeatureExtractor(return_attention_mask=norm == "layer")
    sizes = {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    torch.manual_seed(0)
    config = tf.Wav2Vec2Config(vocab_size=5, feat_extract_norm=norm, **sizes, **parts.ENCODER)
    own = tf.Wav2Vec2ForCTC(config).eval()
    own.save_pretrained(tmp_path / "ctc")
    tf.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(tmp_path / "ctc")
    rng = np.random.default_rng(0)
    clips = [rng.normal(0, 0.1, size).astype(np.float32) for size in (8000, 20_000, 13_000)]
    requests = [Request(("?", Clip(samples, RATE)), Decoding(4)) for samples in clips]
    model = get_model(f"cascade:{tmp_path / 'ctc'}+python:theirs:llm")
    model.start(requests[0])
    for samples, reply in zip(clips, model.generate(requests), strict=True):
        logits = own(**extractor(samples, sampling_rate=RATE, return_tensors="pt")).logits
        assert reply.transcript.split() == tokenizer.decode(logits[0].argmax(-1)).split() != []


def test_the_parts_cannot_be_swapped(theirs, tmp_path):
    _text_model(tmp_path / "llm")
    with pytest.raises(vocaleval.InputError, match="does not transcribe speech"):
        get_model(f"cascade:{tmp_path / 'llm'}+python:theirs:llm")


def test_whisper_transcribes_past_its_window(real_hub, theirs):
    files = sorted(shared("audio/speech").glob("*.flac"))[:5]
    clip = Clip(np.concatenate([vocaleval.read_audio(file, RATE) for file in files]), RATE)
    request = Request(("?", clip), Decoding(4))
    with real_hub():
        model = get_model("cascade:openai/whisper-tiny+python:theirs:llm")
        model.start(request)
    (reply,) = model.generate([request])
    assert clip.duration_seconds > 30
    for phrase in ("blue cheese", "pot of gold", "primary rainbow", "train station", "in the sky"):
        assert phrase in reply.transcript
