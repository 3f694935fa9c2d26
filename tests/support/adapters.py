"""The Transformers adapter, and the library's own answer to compare it with."""

import base64
import io

import soundfile
import soxr
import torch

from support.releases import ramp
from vocaleval.evaluation.messages import Decoding, Request
from vocaleval.evaluation.models import resolve_model
from vocaleval.evaluation.models.options import ModelOptions
from vocaleval.loaders.audio import Clip


def request_for(seconds, seed=0, text="Louder?", decoding=None):
    clip = Clip(ramp(seconds, rate=48_000, seed=seed), 48_000)
    return Request((text, clip), decoding or Decoding(4))


def started(model, processor, batch_size=8, **options):
    adapter = resolve_model(model, processor, ModelOptions(batch_size, **options))
    adapter.start(request_for(1))
    return adapter


def inputs_of(model, processor, request):
    """Encode a request as the library's documentation would have it."""
    content = []
    for part in request.parts:
        if isinstance(part, str):
            content.append({"type": "text", "text": part})
            continue
        samples = soxr.resample(part.samples, part.sample_rate, 16_000)
        content.append({"type": "audio", "audio": samples})
        if model.config.model_type == "voxtral":
            wav = io.BytesIO()
            soundfile.write(wav, samples, 16_000, "FLOAT", format="WAV")
            content[-1] = {"type": "audio", "base64": base64.b64encode(wav.getvalue()).decode()}
    return processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def plain(model, processor, request, **settings):
    """Return one request's reply and logits, from the library alone."""
    inputs = inputs_of(model, processor, request)
    output = model.generate(
        **inputs,
        max_new_tokens=request.decoding.max_new_tokens,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
        **settings,
    )
    new = output.sequences[0, inputs["input_ids"].shape[1] :]
    return processor.tokenizer.decode(new, skip_special_tokens=True), torch.cat(output.logits)


def dictated(model, processor, request, tokens):
    """Return the library's logits before each of these tokens, when it is made to write them."""
    inputs = inputs_of(model, processor, request)
    start = inputs["input_ids"].shape[1]
    output = model.generate(
        **inputs.to(model.dtype),
        max_new_tokens=len(tokens),
        do_sample=False,
        prefix_allowed_tokens_fn=lambda _, written: [tokens[len(written) - start]],
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.cat(output.logits).float()
