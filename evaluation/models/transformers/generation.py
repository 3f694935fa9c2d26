"""Calling ``generate`` with the decoding that was asked for, and no other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from vocaleval.evaluation.messages import Reply, Request
from vocaleval.evaluation.models.transformers.inputs import Inputs, collate

# A checkpoint's generation_config.json may ask for sampling, beams or penalties. A repetition
# penalty is not harmless here: the prompt holds both answers, and a batch adds padding.
_GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "num_return_sequences": 1,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_length": None,
    "min_new_tokens": None,
    "max_length": None,
    "max_time": None,
    "penalty_alpha": None,
}


class Generator:
    """A loaded model, with the tokens that end and pad its replies."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer
        # An Omni thinker's configuration can lack its end token, and would never stop.
        ends = model.generation_config.eos_token_id
        ends = tokenizer.eos_token_id if ends is None else ends
        self.end_tokens: list[int] = [ends] if isinstance(ends, int) else list(ends or [])
        padding = (tokenizer.pad_token_id, *self.end_tokens, 0)
        self._pad_token = next(token for token in padding if token is not None)

    def overridden_settings(self) -> dict[str, Any]:
        """Return the checkpoint's own decoding settings that are not in force."""
        own = self._model.generation_config.to_diff_dict()
        return {key: own[key] for key, value in _GREEDY.items() if own.get(key, value) != value}

    def replies(self, rows: Sequence[Inputs], requests: Sequence[Request]) -> list[Reply]:
        """Answer encoded requests that share their decoding."""
        with memory_errors():
            generated = self._tokens(rows, requests)
        return [
            Reply(
                text=self._tokenizer.decode(tokens, skip_special_tokens=True),
                finish_reason="stop" if tokens[-1] in self.end_tokens else "length",
                usage={"input_tokens": row["input_ids"].shape[1], "output_tokens": len(tokens)},
            )
            for row, tokens in zip(rows, generated, strict=True)
        ]

    def _tokens(self, rows: Sequence[Inputs], requests: Sequence[Request]) -> list[list[int]]:
        """Return each row's new tokens, up to and including the one that ends it."""
        decoding = requests[0].decoding
        sampler = [_Sampler(requests)] if decoding.temperature else []
        output, start = self._generate(
            rows,
            max_new_tokens=decoding.max_new_tokens,
            logits_processor=transformers.LogitsProcessorList(sampler),
        )
        replies = []
        for tokens in output.sequences[:, start:].tolist():
            ends = (at + 1 for at, token in enumerate(tokens) if token in self.end_tokens)
            replies.append(tokens[: next(ends, None)])
        return replies

    def logits(self, rows: Sequence[Inputs], steps: int) -> Any:
        """Return the logits of the first greedy steps, of shape (rows, steps, vocabulary)."""
        output, _ = self._generate(
            rows, max_new_tokens=steps, min_new_tokens=steps, output_logits=True
        )
        return torch.stack(output.logits, dim=1).float().cpu()

    def _generate(self, rows: Sequence[Inputs], **settings: Any) -> tuple[Any, int]:
        model = self._model
        inputs = transformers.BatchFeature(collate(rows, self._pad_token))
        with evaluating(model):
            output = model.generate(
                **inputs.to(model.device, dtype=model.dtype),
                **(_GREEDY | settings),
                eos_token_id=self.end_tokens or None,
                pad_token_id=self._pad_token,
                return_dict_in_generate=True,
            )
        return output, 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]


class _Sampler:
    """Draws each row's token from that row's own generator, and leaves it the only choice.

    The library samples a whole batch from the global generator, which would make a reply
    depend on its neighbours, and disturb the caller's random state.
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        self._decoding = requests[0].decoding
        self._generators = [torch.Generator().manual_seed(r.random_seed()) for r in requests]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scaled = scores.float() / self._decoding.temperature
        if self._decoding.top_p < 1:
            scaled = transformers.TopPLogitsWarper(self._decoding.top_p)(input_ids, scaled)
        chosen = torch.full_like(scores, -torch.inf)
        for row, weights in enumerate(scaled.softmax(dim=-1).cpu()):
            chosen[row, int(torch.multinomial(weights, 1, generator=self._generators[row]))] = 0
        return chosen


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Turn dropout off, and give a model in training back as it was."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def memory_errors() -> Iterator[None]:
    """Report running out of memory in one way, whatever the device."""
    try:
        yield
    except RuntimeError as error:
        signs = ("out of memory", "can't allocate memory", "not enough memory")
        if isinstance(error, torch.OutOfMemoryError) or any(s in str(error) for s in signs):
            raise MemoryError(str(error)) from None
        raise
