"""A Transformers model that is given text alone, as a judge or a cascade's second part is."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.batching import within_budget
from vocaleval.evaluation.core.requests import ChoiceDecoding, Reply, Request
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.transformers import arguments, sizes
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.checks import StartupChecks
from vocaleval.evaluation.models.transformers.choices import chosen
from vocaleval.evaluation.models.transformers.devices import input_device
from vocaleval.evaluation.models.transformers.families import family_of
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.inputs import Encoder, Inputs

_log = logging.getLogger("vocaleval")


class TextModel(Backend):
    """A chat model, or a sequence-to-sequence one. A judge answers one request at a time."""

    scores_choices = True
    is_deterministic = True
    sees_chat_template = True

    def __init__(
        self,
        weights: Checkpoint,
        chat_template_args: Mapping[str, Any] | None = None,
        generation_args: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self._weights = weights.name, weights
        self._template_args = chat_template_args or {}
        self._generation_args = arguments.checked_generation_args(generation_args or {})

    def fingerprint(self) -> dict[str, Any]:
        """Return the content of the weights, and their precision."""
        return self._weights.fingerprint()

    def caveats(self, example: Request) -> list[str]:
        """Refuse generation arguments that do not fit the decoding. There is nothing to add."""
        arguments.require_fitting_decoding(self._generation_args, example.decoding)
        return []

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Load the model. An audio language model can read text too."""
        model, processor = self._weights.load()
        tokenizer = getattr(processor, "tokenizer", processor)
        arguments.require_used_by_template(self._template_args, processor, self.name)
        self._encoder: Any = _TextEncoder(tokenizer, self._template_args)
        if processor is not tokenizer:
            self._encoder = Encoder(processor, family_of(model.config), self._template_args)
        elif not (tokenizer.chat_template or model.config.is_encoder_decoder):
            raise InputError(f"{self.name} has no chat template. Name an instruction-tuned model.")
        self._generator = Generator(model, tokenizer, self._generation_args)
        self._context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        if not self.is_judge:
            self._generator.read_template(self._encoder.encode(example))
            self._settle_batches(model, example)
        if self._generator.opening and isinstance(example.decoding, ChoiceDecoding):
            raise InputError(
                f"The chat template of {self.name} opens its reasoning, so an answer would be "
                f"taken for its first words. Turn it off with {option('chat_template_args')}."
            )
        return {
            "class": type(model).__name__,
            "device": str(input_device(model)),
            "precision": self._weights.precision(),
        }

    def release(self) -> None:
        """Free the weights."""
        vars(self).pop("_generator", None)
        self._weights.release()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer requests that share their decoding."""
        rows = {request: self._encoded(request) for request in requests}
        is_chosen = isinstance(requests[0].decoding, ChoiceDecoding)
        groups: dict[object, list[Request]] = {}
        for request in requests:
            groups.setdefault(is_chosen and request.answers, []).append(request)
        replies: dict[Request, Reply] = {}
        for group in groups.values():
            for batch in within_budget(
                group, lambda r: rows[r]["input_ids"].shape[1], self.batch_tokens, self.batch_size
            ):
                own = [rows[request] for request in batch]
                if is_chosen:
                    found = chosen(own, batch[0].answers, self._generator)
                else:
                    found = self._generator.replies(own, batch)
                replies.update(zip(batch, found, strict=True))
        return [replies[request] for request in requests]

    def _settle_batches(self, model: Any, example: Request) -> None:
        # A penalty would count a batch's padding as part of the prompt.
        asked = 1 if self._generation_args else self.requested_batch_size
        self.batch_size, self.batch_tokens = (asked, None) if asked else sizes.plain_batch(model)
        checks = StartupChecks(model, self._encoder, self._generator, example)
        if self.batch_size > 1 and (fault := checks.text_batching_fault()):
            self.batch_size = 1
            _log.warning("%s will answer one request at a time, because %s.", self.name, fault)

    def _encoded(self, request: Request) -> Inputs:
        """Refuse a prompt that would not fit with its budget. Nothing is truncated."""
        row: Inputs = self._encoder.encode(request)
        length, budget = row["input_ids"].shape[1], request.decoding.max_new_tokens
        if self._context and length + budget > self._context:
            job, model = ("job", "judge") if self.is_judge else ("request", "text model")
            lower = option("judge_max_tokens" if self.is_judge else "max_new_tokens")
            raise InputError(
                f"The {job} is too long for the {model}'s context: {length:,} tokens and a budget "
                f"of {budget:,} exceed {self._context:,}. Lower {lower}, or use a {model} with a "
                "longer context."
            )
        return row


class _TextEncoder:
    """Applies a tokenizer's chat template, if it has one."""

    def __init__(self, tokenizer: Any, template_args: Mapping[str, Any]) -> None:
        self._tokenizer, self._template_args = tokenizer, template_args

    def encode(self, request: Request) -> Inputs:
        whole = "\n\n".join(filter(None, (request.system, request.text)))
        if not self._tokenizer.chat_template:
            return dict(self._tokenizer(whole, return_tensors="pt", return_token_type_ids=False))
        if request.system is not None:
            with suppress(TemplateError):  # Some templates have no system turn.
                return self._chat(system=request.system, user=request.text)
        return self._chat(user=whole)

    def _chat(self, **turns: str) -> Inputs:
        return dict(
            self._tokenizer.apply_chat_template(
                [{"role": role, "content": text} for role, text in turns.items()],
                add_generation_prompt=True,
                return_dict=True,
                return_tensors="pt",
                **self._template_args,
            )
        )
