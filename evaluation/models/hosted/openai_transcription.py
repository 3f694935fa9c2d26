"""An OpenAI-style server's ``/audio/transcriptions``, as the first part of a cascade."""

from typing import Any

import httpx2

from vocaleval._errors import describe
from vocaleval._util.secrets import scrub
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.hosted import base, failures, keys, openai_client
from vocaleval.evaluation.models.hosted.base import HostedModel
from vocaleval.evaluation.models.hosted.failures import ProviderError

_ROUTE = "/audio/transcriptions"
_MAX_BYTES = 24_000_000


class OpenAITranscription(HostedModel):
    """Sends a request's clip, and none of its text."""

    provider = "openai"
    key_issuers = (keys.OPENROUTER, keys.AZURE, keys.OPENAI)
    audio_format = "multipart"
    reads_text = False

    def __init__(
        self, model: str, *, base_url: str | None = None, concurrency: int | None = None
    ) -> None:
        url = openai_client.address(base_url, _ROUTE).removesuffix("/chat/completions")
        super().__init__(model, url, concurrency)

    def _connect(self) -> dict[str, Any]:
        self._http = openai_client.http_client(self._url, self._key(), {}, self._hooks())
        self._http.headers.pop("Content-Type", None)  # Each form has a boundary of its own.
        return {}

    def _send(self, request: Request) -> Reply:
        (clip,) = request.audio
        form = {"model": self._model, "response_format": "json", "temperature": "0"}
        file = ("audio.wav", base.wav_within(clip, _MAX_BYTES), "audio/wav")
        try:
            response = self._http.post(self._url + _ROUTE, data=form, files={"file": file})
        except httpx2.RequestError as error:
            raise ProviderError(describe(error), None) from None
        if not response.is_success:
            wait = failures.retry_after(response.headers)
            raise failures.read_error(response.text.strip(), response.status_code, wait)
        try:
            document = response.json()
            text, usage = document["text"].strip(), _usage(document.get("usage") or {})
        except (ValueError, TypeError, AttributeError, LookupError):
            raise ProviderError(f"not a transcript: {scrub(response.text)[:200]!r}", 502) from None
        # The endpoint exists only for audio, so there is nothing to prove about its hearing.
        return Reply(text, heard_seconds=clip.duration_seconds, usage=usage)


def _usage(usage: dict[str, Any]) -> dict[str, int]:
    """Read the token counts. A model that is billed by duration has none."""
    return base.token_counts(
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        audio_tokens=(usage.get("input_token_details") or {}).get("audio_tokens"),
    )
