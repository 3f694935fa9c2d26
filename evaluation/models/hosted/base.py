"""What hosted models share: their keys, and what becomes of a request that fails."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from vocaleval._errors import RunError
from vocaleval._keywords import option
from vocaleval._util.secrets import scrub, scrub_reply
from vocaleval.evaluation.core.prices import Price
from vocaleval.evaluation.core.requests import SAMPLING, Reply, Request, Response
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.hosted import gemini_versions, keys, settings, timeouts
from vocaleval.evaluation.models.hosted.audio_proof import AudioProof
from vocaleval.evaluation.models.hosted.audio_usage import AudioUsage
from vocaleval.evaluation.models.hosted.failures import ProviderError, refuses_effort
from vocaleval.evaluation.models.hosted.listed_prices import listed_price
from vocaleval.evaluation.models.hosted.retries import Retries, asks_too_long_a_wait
from vocaleval.loaders.audio import Clip

FinishReason = Literal["stop", "length", "blocked"]

_CONCURRENCY = 8
_SPARE_TOKENS = 100  # For the special tokens that a server counts and does not show.


class HostedModel(Backend):
    """Sends one request at a time per thread.

    Attributes:
        provider: The prefix of the model's spec.
        key_issuers: The services whose keys such a model may need.
        audio_format: How a request carries its audio.
        attempts: The most attempts at one request. A rate limit uses none.
        has_asr_url: True if it is a speech recogniser on another server than the text model.
    """

    provider: str
    key_issuers: Sequence[keys.Provider]
    audio_format: str
    attempts = 6
    is_hosted = True
    has_asr_url = False

    def __init__(
        self, model: str, url: str, concurrency: int | None, reasoning_effort: str | None = None
    ) -> None:
        self.concurrency = concurrency or _CONCURRENCY
        self._model, self._url, self._effort = model, settings.address(url), reasoning_effort
        self.is_opaque = not any(issuer.serves(self._url) for issuer in self.key_issuers)
        self._retries = Retries()
        self._audio_usage = AudioUsage()
        self._audio_proof = AudioProof(self._send_with_retries)
        for name in ("httpx", "httpx2", "websockets.client"):  # These log addresses or headers.
            logging.getLogger(name).addFilter(_scrub_record)

    def fingerprint(self) -> dict[str, Any]:
        """Name the model and its address. Each reply adds what the server calls the model."""
        effort = f" with reasoning effort {self._effort}" if self._effort else ""
        address = settings.identifying_address(self._url)
        return {
            "content": f"{self.provider}:{self._model}{effort}",
            "clues": {"address": address, "audio format": self.audio_format},
        }

    def listed_price(self) -> Price | None:
        """Go by the address as well as the name, which any server may use."""
        return listed_price(self._url, self._model)

    def _key_variables(self) -> list[str]:
        """Name the variables whose keys may be sent to this address."""
        trusted = (issuer for issuer in self.key_issuers if issuer.is_trusted_with_key(self._url))
        names = [name for issuer in trusted for name in issuer.variables]
        if self.is_opaque:
            own = keys.OWN_ASR_KEY if self.has_asr_url else keys.OWN_KEY
            names.append(keys.OWN_JUDGE_KEY if self.is_judge else own)
        return names

    def _key(self) -> str:
        """Return the key. Without one, give a placeholder, or the SDK would find a provider's."""
        return keys.key(self.name, *self._key_variables(), optional=self.is_opaque) or "none"

    def _hooks(self) -> dict[str, list[Any]]:
        """Return the event hooks of the HTTP client."""
        return {
            "request": [keys.kept_from_redirects(self._url)],
            "response": [timeouts.limit_reading],
        }

    def check_credentials(self) -> None:
        """Read the key. No request is sent."""
        self._connect()

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Read the key and create the client."""
        url = settings.safe_url(self._url)
        return {"base_url": url, "concurrency": self.concurrency, **self._connect()}

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Send each request, trying again after a transient failure."""
        return [self._reply(request) for request in requests]

    def found_cut(self, rows: Sequence[Response]) -> list[Response]:
        """Judge every row by the rate of audio tokens that the whole run shows."""
        return self._audio_usage.found_cut(rows)

    @abstractmethod
    def _connect(self) -> dict[str, Any]:
        """Create the client, and return settings worth recording."""

    @abstractmethod
    def _send(self, request: Request) -> Reply:
        """Make one attempt, and raise ``ProviderError`` if it brings no reply."""

    def _reply(self, request: Request) -> Reply:
        reply = _finished(self._send_with_retries(request))
        name = reply.served_model or self._model
        gemini_versions.require_same_version(self._model, name)
        if gemini_versions.ignores_sampling(name):
            reply = replace(reply, ignored=sorted({SAMPLING, *(reply.ignored or ())}))
        return self._heard(request, reply)

    def _heard(self, request: Request, reply: Reply) -> Reply:
        """Check that the audio reached the model, and note how much of it did."""
        if not request.audio or reply.finish_reason == "blocked" or reply.heard_seconds is not None:
            return reply
        added = None
        if not reply.usage.get("audio_tokens"):
            added = self._audio_proof.audio_tokens(request, reply)
        durations = [clip.duration_seconds for clip in request.audio]
        return self._audio_usage.checked(reply, durations, added)

    def _send_with_retries(self, request: Request) -> Reply:
        def attempt() -> Reply:
            return self.metered([request], lambda: [self._send(request)])[0]

        try:
            return self._retries.call(attempt, self.attempts, self.stopping, self.is_judge)
        except ProviderError as error:
            if error.is_blocked:
                return Reply("", "blocked", raw=error.summary)
            # The cause is not chained, since only its summary is free of keys.
            if reason := self._reason_to_stop(error):
                raise RunError(f"{self.name} {reason} The provider says: {error.summary}") from None
            if not self._retries.has_reached_server:
                address = self._address_option()
                raise RunError(
                    f"Cannot reach {settings.safe_url(self._url)} ({error.summary}). "
                    f"Check {address}, and that the server is up."
                ) from None
            raise

    def _address_option(self) -> str:
        own = "asr_url" if self.has_asr_url else "base_url"
        return option("judge_url" if self.is_judge else own)

    def _reason_to_stop(self, error: ProviderError) -> str | None:
        """Say why no further request can succeed for now, if that is so."""
        if error.status == 404:
            address = self._address_option()
            return f"cannot be used. Check its name, any {address}, and the account's access to it."
        if error.is_fatal:
            variable = " or ".join(self._key_variables())
            return f"cannot be used. Check its key in {variable}, its name and the account."
        if self._effort and refuses_effort(error):
            effort = option("judge_reasoning_effort" if self.is_judge else "reasoning_effort")
            return f"does not take the effort {self._effort!r}. Leave out {effort}, or try another."
        if error.daily_quota:
            # Google names its quotas this way. Its retryDelay for them is misleadingly short.
            is_google = "PerDay" in error.daily_quota
            when = (
                "after midnight Pacific time (08:00 UTC at the latest)" if is_google else "tomorrow"
            )
            return f"has spent its daily quota. Rerun {when}, to resume."
        if error.wait and asks_too_long_a_wait(error):
            return f"asks for a wait of {error.wait / 60:.0f} minutes. Rerun then, to resume."
        if error.is_rate_limit:
            return "is still rate-limited after ten minutes. Check the quota, and rerun to resume."
        return None


def _finished(reply: Reply) -> Reply:
    """Remove any key that the server echoed, and mark reasoning that it did not show."""
    reasoning = reply.reasoning
    is_spent = reply.finish_reason == "length" and not reply.text.strip()
    # Visible text has no more tokens than escaped characters.
    is_unseen = reply.usage.get("output_tokens", 0) > len(ascii(reply.text)) + _SPARE_TOKENS
    if reasoning is None and (is_spent or is_unseen or reply.usage.get("reasoning_tokens")):
        reasoning = ""
    return replace(
        reply,
        text=scrub_reply(reply.text),
        reasoning=reasoning and scrub_reply(reasoning),
        raw=reply.raw and scrub(reply.raw),
        served_model=reply.served_model and scrub_reply(reply.served_model)[:200],
        scores=reply.scores and {scrub_reply(name): n for name, n in reply.scores.items()},
    )


def _scrub_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = scrub(record.getMessage()), None
    return True


def wav_within(clip: Clip, most_bytes: float) -> bytes:
    """Encode 16-bit WAV at the clip's own rate, or at 24 or 16 kHz if that would be too large."""
    rates = [clip.sample_rate, *(rate for rate in (24_000, 16_000) if rate < clip.sample_rate)]
    fitting = (rate for rate in rates if 2 * rate * clip.duration_seconds + 44 <= most_bytes)
    return clip.at_rate(next(fitting, rates[-1])).wav_16_bit()


def token_counts(**counts: object) -> dict[str, int]:
    """Keep the counts that a provider gave. One that is absent is unknown, not zero."""
    return {name: count for name, count in counts.items() if isinstance(count, int)}
