"""Tiny models as checkpoints, and what the library itself makes of a request to them."""

import base64
import io
import json

import soundfile
import soxr
import torch
import transformers as tf

import vocaleval
from support import read_rows
from support.releases import ramp
from vocaleval.evaluation.messages import Answers, ChoiceDecoding, Request
from vocaleval.loaders.audio import Clip

from . import build

CHOICES = ("increase", "decrease")
REQUEST = Request(("Louder?", Clip(ramp(1.2), 8000)), ChoiceDecoding(0), Answers(("Yes", "No")))
_FULL_OMNI = {"qwen2_5_omni_thinker": "Qwen2_5Omni", "qwen3_omni_moe_thinker": "Qwen3OmniMoe"}
# Their encoders stay in float32, and so must their features.
_FLOAT32_ENCODERS = ("apertus1p5", "nemo_speechlm")


def save(family, folder, seed=0, dtype=torch.float32, real_template=False):
    """Write a checkpoint, and return its model and processor."""
    folder.mkdir(exist_ok=True)
    model, processor = build(family, folder, seed, real_template)
    model.to(dtype).save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def full_omni(thinker):
    """Return the class that Omni models are published as, around this thinker."""
    prefix = _FULL_OMNI[thinker.config.model_type]
    config = getattr(tf, f"{prefix}Config")(
        thinker_config=thinker.config.to_dict(), enable_audio_output=False
    )
    full = getattr(tf, f"{prefix}ForConditionalGeneration")(config)
    full.thinker.load_state_dict(thinker.state_dict())
    return full.eval()


def edit_json(path, **changes):
    """Change a file's keys. None removes one."""
    settings = json.loads(path.read_text()) | changes
    kept = {k: v for k, v in settings.items() if v is not None or k not in changes}
    path.write_text(json.dumps(kept))


def run(model, data, out, **options):
    """Score VocalGrad's first clips by their choices, and return the rows and ``run.json``."""
    options = {"limit": 2, "answer": "choices"} | options
    vocaleval.run("vocalgrad", model, data=data, out=out, **options)
    (record,) = out.glob("*/run.json")
    return read_rows(record.with_name("responses.jsonl")), json.loads(record.read_text())


def request_of(row, data):
    """Return the request behind a row of ``responses.jsonl``."""
    (item,) = (i for i in vocaleval.load_dataset("vocalgrad", data) if i["id"] == row["id"])
    clip = Clip(vocaleval.read_audio(item["audio"]), 8000)
    return Request((item["prompt"], clip), ChoiceDecoding(0), Answers(CHOICES))


def library_inputs(model, processor, request):
    """Encode a request as the library's documentation of the family would have it."""
    kind = model.config.model_type
    extractor = getattr(processor, "feature_extractor", None) or processor.audio_processor
    rate = extractor.sampling_rate
    parts = [
        part if isinstance(part, str) else soxr.resample(part.samples, part.sample_rate, rate)
        for part in request.parts
    ]
    turns = {"system": [request.system], "user": parts} if request.system else {"user": parts}
    if kind.startswith("granite_speech"):
        inputs = _granite_inputs(processor, turns)
    else:
        inputs = processor.apply_chat_template(
            [{"role": role, "content": [_part(p, kind) for p in turns[role]]} for role in turns],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
    return inputs if kind in _FLOAT32_ENCODERS else inputs.to(model.dtype)


def _part(part, kind):
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if kind != "voxtral":
        return {"type": "audio", "audio": part}
    wav = io.BytesIO()
    soundfile.write(wav, part, 16_000, "FLOAT", format="WAV")
    return {"type": "audio", "base64": base64.b64encode(wav.getvalue()).decode()}


def _granite_inputs(processor, turns):
    chat = [
        {"role": role, "content": "".join(p if isinstance(p, str) else "<|audio|>" for p in parts)}
        for role, parts in turns.items()
    ]
    text = processor.tokenizer.apply_chat_template(
        chat, chat_template=processor.chat_template, add_generation_prompt=True, tokenize=False
    )
    clips = [part for part in turns["user"] if not isinstance(part, str)]
    return processor(text, clips, return_tensors="pt")


def library_reply(model, processor, request):
    """Return the greedy reply."""
    inputs = library_inputs(model, processor, request)
    budget = request.decoding.max_new_tokens
    (tokens,) = model.generate(**inputs, max_new_tokens=budget, do_sample=False)
    new = tokens[inputs["input_ids"].shape[1] :]
    return processor.tokenizer.decode(new, skip_special_tokens=True)


def library_scores(model, processor, request):
    """Return the log-likelihood of each choice, from a separate ``generate`` for each."""
    inputs = library_inputs(model, processor, request)
    start = inputs["input_ids"].shape[1]

    def likelihood(choice):
        tokens = processor.tokenizer.encode(choice, add_special_tokens=False)
        output = model.generate(
            **inputs,
            max_new_tokens=len(tokens),
            do_sample=False,
            prefix_allowed_tokens_fn=lambda _, written: [tokens[len(written) - start]],
            output_logits=True,
            return_dict_in_generate=True,
        )
        steps = torch.cat(output.logits).float().log_softmax(-1)
        return float(steps[range(len(tokens)), tokens].sum())

    return {choice: likelihood(choice) for choice in request.answers.choices}
