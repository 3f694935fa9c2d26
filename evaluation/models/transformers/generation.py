"""Calling ``generate`` with the decoding that was asked for, and no other."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from vocaleval.evaluation.messages import Reply, Request
from vocaleval.evaluation.models.transformers.inputs import Inputs, collate, to_device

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
# Settings that cannot change a greedy reply. The fast path applies no others.
_HARMLESS = (
    *("max_new_tokens", "early_stopping", "length_penalty", "min_p", "typical_p"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("use_cache", "cache_implementation", "output_attentions", "output_hidden_states"),
    *("output_scores", "output_logits", "return_dict_in_generate"),
    *("_from_model_config", "transformers_version"),
)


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

    def further_settings(self) -> list[str]:
        """Name the checkpoint's own settings that are in force, and could change a reply."""
        known = transformers.GenerationConfig().to_dict().keys() - {*_GREEDY, *_HARMLESS}
        own = self._model.generation_config.to_diff_dict()
        return sorted(key for key in known & own.keys() if own[key])

    def tokens_of(self, text: str) -> list[int]:
        """Return the tokens with which a reply of this text would start."""
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def text(self, tokens: list[int]) -> str:
        """Return what these new tokens say."""
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def reply(self, prompt_length: int, tokens: list[int], *, retried: bool = False) -> Reply:
        """Describe the new tokens, which include the one that ends them, if there is one."""
        return Reply(
            text=self.text(tokens),
            finish_reason="stop" if tokens[-1] in self.end_tokens else "length",
            usage={"input_tokens": prompt_length, "output_tokens": len(tokens)},
            retried=retried,
        )

    def replies(self, rows: Sequence[Inputs], requests: Sequence[Request]) -> list[Reply]:
        """Answer encoded requests that share their decoding."""
        generated = zip(rows, self._tokens(rows, requests), strict=True)
        return [self.reply(row["input_ids"].shape[1], tokens) for row, tokens in generated]

    def likelihoods(self, rows: Sequence[Inputs], answers: Sequence[list[int]]) -> Any:
        """Return each answer's log-likelihood after each prompt, by making ``generate`` say it."""
        totals = []
        for tokens in answers:
            output, _ = self._generate(
                rows,
                max_new_tokens=len(tokens),
                logits_processor=transformers.LogitsProcessorList([_Dictation(tokens)]),
                output_logits=True,
            )
            steps = zip(output.logits, tokens, strict=True)
            totals.append(sum(logits.float().log_softmax(-1)[:, token] for logits, token in steps))
        return torch.stack(totals, dim=1).cpu()

    def _tokens(self, rows: Sequence[Inputs], requests: Sequence[Request]) -> list[list[int]]:
        """Return each row's new tokens, up to and including the one that ends it."""
        decoding = requests[0].decoding
        sampler = [Sampler(requests)] if decoding.temperature else []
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
        with memory_errors(), evaluating(model):
            inputs = {
                name: to_device(value, model.device) if torch.is_tensor(value) else value
                for name, value in collate(rows, self._pad_token).items()
            }
            output = model.generate(
                **transformers.BatchFeature(inputs).to(model.device, dtype=model.dtype),
                **(_GREEDY | settings),
                eos_token_id=self.end_tokens or None,
                pad_token_id=self._pad_token,
                return_dict_in_generate=True,
            )
        return output, 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]


class Sampler:
    """Draws each row's token from that row's own generator.

    The library samples a whole batch from the global generator, which would make a reply
    depend on its neighbours, and disturb the caller's random state.
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        self._decoding = requests[0].decoding
        self._generators = [torch.Generator().manual_seed(r.random_seed()) for r in requests]

    def draw(self, scores: Any, requests: Iterable[int]) -> Any:
        """Return a token for each row, given which request each row is for."""
        scaled = scores.float() / self._decoding.temperature
        if self._decoding.top_p < 1:
            scaled = transformers.TopPLogitsWarper(self._decoding.top_p)(None, scaled)
        rows = zip(scaled.softmax(dim=-1).cpu(), requests, strict=True)
        return torch.cat([torch.multinomial(p, 1, generator=self._generators[n]) for p, n in rows])

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Serve ``generate``, by leaving the drawn token the only choice."""
        return _only(self.draw(scores, range(len(scores))), scores)


class _Dictation:
    def __init__(self, tokens: list[int]) -> None:
        self._tokens = iter(tokens)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        return _only(torch.full((len(scores),), next(self._tokens)), scores)


def _only(tokens: Any, scores: Any) -> Any:
    return torch.full_like(scores, -torch.inf).scatter(1, tokens[:, None].to(scores.device), 0)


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
