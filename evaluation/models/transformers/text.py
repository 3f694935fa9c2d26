"""A Transformers chat model that is given text alone, as a judge is."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jinja2 import TemplateError

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.devices import input_device
from vocaleval.evaluation.models.transformers.families import family_of
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.in_memory import InMemory
from vocaleval.evaluation.models.transformers.inputs import Encoder, Inputs


class TextModel(Backend):
    """Answers one request at a time, so that no reply depends on its neighbours' padding."""

    def __init__(self, weights: Checkpoint | InMemory) -> None:
        if weights.is_classifier:
            raise InputError(f"{weights.name} is a classifier. Name a language model as the judge.")
        self.name, self._weights = weights.name, weights

    def fingerprint(self) -> dict[str, Any]:
        """Return the content of the weights, and their precision."""
        return self._weights.fingerprint()

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Load the model. An audio language model can read text too."""
        model, processor = self._weights.load()
        self._tokenizer = getattr(processor, "tokenizer", processor)
        self._encode: Callable[[Request], Inputs]
        if processor is not self._tokenizer:
            self._encode = Encoder(processor, family_of(model.config)).encode
        elif processor.chat_template:
            self._encode = self._chat
        else:
            raise InputError(f"{self.name} has no chat template. Name an instruction-tuned judge.")
        self._generator = Generator(model, self._tokenizer)
        self._context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        return {
            "class": type(model).__name__,
            "device": str(input_device(model)),
            "precision": self._weights.precision(),
        }

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Generate, unless the prompt and its budget would not fit. Nothing is truncated."""
        replies = []
        for request in requests:
            row, budget = self._encode(request), request.decoding.max_new_tokens
            length = row["input_ids"].shape[1]
            if self._context and length + budget > self._context:
                raise InputError(
                    f"The job is too long for the judge's context: {length:,} tokens and a budget "
                    f"of {budget:,} exceed {self._context:,}. Lower {option('judge_max_tokens')}, "
                    "or use a judge with a longer context."
                )
            replies += self._generator.replies([row], [request])
        return replies

    def _chat(self, request: Request) -> Inputs:
        def encode(*turns: tuple[str, str | None]) -> Inputs:
            messages = [{"role": role, "content": text} for role, text in turns]
            return dict(
                self._tokenizer.apply_chat_template(
                    messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
                )
            )

        try:
            return encode(("system", request.system), ("user", request.text))
        except TemplateError:  # Some templates have no system turn.
            return encode(("user", f"{request.system}\n\n{request.text}"))
