"""Oruk's Resonance models, which take audio alone and return a score per emotion.

The keys of Resonance 2's reply are unpublished. This reads any object of scores by label, or
list of labels with scores, that has every class, and it keeps the whole reply.
"""

import hashlib
import io
import json
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import httpx
import oruk

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.hosted import base, failures, keys, settings, timeouts
from vocaleval.evaluation.models.hosted.base import HostedModel
from vocaleval.evaluation.models.hosted.failures import ProviderError
from vocaleval.evaluation.models.label_maps import UNMAPPED, Labels, is_emotion

_ORUK = "https://speech-api.oruk.ai"
_MAX_SECONDS = 120.0
_MAX_BYTES = 30 * 2**20
_RENAMED = {"scared": "fearful"}


class Oruk(HostedModel):
    """Answers with the highest continuous score among the task's classes."""

    provider = "oruk"
    key_issuers = (keys.ORUK,)
    audio_format = "multipart"
    reads_text = False

    def __init__(
        self, model: str, *, base_url: str | None = None, concurrency: int | None = None
    ) -> None:
        model = model.removeprefix("oruk-")
        url = base_url or settings.setting("ORUK_BASE_URL") or _ORUK
        route = model if "?" in model else f"{model}?regime=f1"
        super().__init__(route, url.rstrip("/").removesuffix("/v1"), concurrency)
        self._last = threading.local()

    def caveats(self, example: Request) -> list[str]:
        """Refuse a task that is not about emotions."""
        if not any(map(is_emotion, example.answers.choices)):
            raise InputError(
                f"{self.name} only rates emotions. Use it with a task whose choices are emotions."
            )
        return []

    def _connect(self) -> dict[str, Any]:
        self._client = oruk.Oruk(self._key(), base_url=self._url, max_retries=0)
        # The SDK's error drops Retry-After, so note it as each response passes.
        if http := getattr(self._client, "_client", None):
            http.event_hooks["response"] += [self._note_wait, timeouts.limit_reading]
        return {}

    def _note_wait(self, response: Any) -> None:
        self._last.wait = failures.retry_after(response.headers)

    def _send(self, request: Request) -> Reply:
        clip = request.audio[0].between(0, _MAX_SECONDS)
        wav = base.wav_within(clip, _MAX_BYTES)
        # Oruk replays the answer to an id that it has seen, so the id must follow the input.
        request_id = hashlib.sha256(self._model.encode() + wav).hexdigest()[:32]
        try:
            document = self._client.request(self._model, io.BytesIO(wav), request_id=request_id)
        except oruk.OrukAPIError as error:
            body = {"message": str(error), "code": error.code}
            wait = getattr(self._last, "wait", None)
            raise failures.read_error(body, error.status, wait) from None
        except httpx.TransportError as error:
            raise ProviderError(describe(error), None) from None
        raw, choices = json.dumps(document), request.answers.choices
        for scores in _score_tables(document):
            by_choice = {Labels().to(name, choices): score for name, score in scores.items()}
            if by_choice.keys() >= set(choices):
                best = _highest(by_choice, choices)
                reply = Reply(best, "stop", clip.duration_seconds, raw=raw, scores=scores)
                served = document.get("model") if isinstance(document, dict) else None
                return replace(reply, served_model=str(served) if served else None)
        raise ProviderError(f"the reply lacks a score for each of {choices}: {raw}", 200)


def _highest(scores: dict[str | None, float], choices: Sequence[str]) -> str:
    """No rule for a tie is published, so a tie is left unmapped."""
    top = max(scores[choice] for choice in choices)
    first, *others = (choice for choice in choices if scores[choice] == top)
    return UNMAPPED if others else first


def _score_tables(value: Any, depth: int = 3) -> Iterator[dict[str, float]]:
    if isinstance(value, list):
        value = {e.get("label"): e.get("score") for e in value if isinstance(e, dict)}
    if not isinstance(value, dict):
        return
    names = {name: str(name).lower() for name in value}
    yield {
        _RENAMED.get(names[name], names[name]): score
        for name, score in value.items()
        if isinstance(score, int | float) and math.isfinite(score)
    }
    for inner in value.values() if depth else ():
        yield from _score_tables(inner, depth - 1)
