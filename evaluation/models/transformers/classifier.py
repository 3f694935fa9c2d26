"""A Transformers audio classifier as a model. It ignores the prompt."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.label_maps import UNMAPPED, LabelMap, Labels
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.devices import input_device
from vocaleval.evaluation.models.transformers.in_memory import InMemory
from vocaleval.evaluation.models.transformers.inputs import (
    full_precision_features,
    short_clips_explained,
)
from vocaleval.evaluation.models.transformers.state import evaluating
from vocaleval.evaluation.models.transformers.window import Window
from vocaleval.loaders.audio import Clip


class Classifier(Backend):
    """Answers with its top label, mapped to the task's.

    It takes one clip at a time, whatever the batch size. Many such models have no attention
    mask, so padding would change their answers.
    """

    reads_text = False

    def __init__(self, weights: Checkpoint | InMemory, label_map: LabelMap) -> None:
        self.name = weights.name
        self._weights, self._labels = weights, Labels(label_map)
        self._natives = [str(label) for _, label in sorted(weights.config.id2label.items())]

    def fingerprint(self) -> dict[str, Any]:
        """Add the labels and the user's map of them, which decide the replies too."""
        identity = self._weights.fingerprint()
        overrides = {name: label for name, (label, _) in self._labels.overrides.items()}
        mapping = (
            f" with the label map {json.dumps(overrides, sort_keys=True)}" if overrides else ""
        )
        return identity | {"content": identity["content"] + mapping}

    def caveats(self, example: Request) -> list[str]:
        """Report the classes that it cannot produce."""
        choices = example.answers.choices if len(example.audio) == 1 else ()
        return self._labels.caveats(self.name, self._natives, choices)

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Load the model and its feature extractor."""
        self._model, processor = self._weights.load()
        self._extractor = getattr(processor, "feature_extractor", processor)
        self._rate = int(self._extractor.sampling_rate)
        self._window = Window(self._encode, self._rate, None)
        return {
            "class": type(self._model).__name__,
            "device": str(input_device(self._model)),
            "precision": self._weights.precision(),
            "sample_rate": self._rate,
            "label_map": {n: self._labels.to(n, example.answers.choices) for n in self._natives},
        }

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Classify each request's clip."""
        return [self._classify(request) for request in requests]

    def _encode(self, clip: Clip) -> Any:
        samples = clip.at_rate(self._rate).samples
        with full_precision_features():
            return self._extractor(samples, sampling_rate=self._rate, return_tensors="pt")

    def _classify(self, request: Request) -> Reply:
        (clip,), model = request.audio, self._model
        with short_clips_explained(request), evaluating(model), torch.no_grad():
            inputs = self._encode(clip).to(input_device(model), dtype=model.dtype)
            (logits,) = model(**inputs).logits
            if logits.isnan().any():
                raise ValueError(
                    f"the classifier's logits are NaN; try {option('dtype', 'float32')}"
                )
        native = self._natives[int(logits.argmax())]
        shares = logits.float().softmax(dim=-1).tolist()
        return Reply(
            self._labels.to(native, request.answers.choices) or UNMAPPED,
            heard_seconds=self._window.heard(clip.duration_seconds),
            raw=native,
            scores={name: round(p, 6) for name, p in zip(self._natives, shares, strict=True)},
        )
