"""The demo's model that hears: a frozen encoder, and one linear layer fitted to its output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Decoding, Reply, Request
from vocaleval.evaluation.models.registry import get_model
from vocaleval.loaders.audio import Clip, read_audio

_RATE, _SEGMENTS = 16_000, 16


class ReadOut:
    """A ``Model`` that answers with a label that it was fitted to, whatever the prompt.

    Args:
        encoder: The Hub id or folder of a speech encoder.
        rows: The examples to fit it to, each with its ``audio`` and ``label``.
    """

    batch_size = 8

    def __init__(self, encoder: str, rows: Sequence[Mapping[str, Any]]) -> None:
        clips = [Clip(read_audio(row["audio"], _RATE), _RATE) for row in rows]
        requests = [Request((clip,), Decoding(1)) for clip in clips]
        self._encoder = get_model(encoder, probed=True)
        self._reader = self._encoder.layer_reader(requests[0])
        self._layer = make_pipeline(StandardScaler(), LogisticRegression())
        self._layer.fit(
            [self._output(request) for request in requests], [row["label"] for row in rows]
        )

    def fingerprint(self) -> Any:
        """Return the encoder's fingerprint, and a hash of the fitted weights."""
        return [self._encoder.fingerprint(), digest(self._layer[-1].coef_.tolist())]

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Classify each request's clip."""
        labels = self._layer.predict([self._output(request) for request in requests])
        return [
            Reply(str(label), heard_seconds=self._reader.heard_seconds(request))
            for request, label in zip(requests, labels, strict=True)
        ]

    def _output(self, request: Request) -> Any:
        """Return the last layer's frames, averaged within equal stretches of time."""
        (features,) = self._reader.read([request], _SEGMENTS)
        return features[max(features)].astype(np.float64)
