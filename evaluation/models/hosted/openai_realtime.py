"""OpenAI's Realtime API, with text replies. Each request has a session of its own.

So no clip sees another's conversation, and a request's latency includes opening its session. The
API takes a limit of at most 4,096 tokens, so a higher one becomes the model's own.
"""

import base64
import json
import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, get_args

import httpx2
from openai.resources.realtime.realtime import RealtimeConnection
from openai.types.realtime import RealtimeReasoningEffort
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from vocaleval._errors import describe, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import SAMPLING, Reply, Request
from vocaleval.evaluation.models.hosted import base, failures, keys, openai_client, timeouts
from vocaleval.evaluation.models.hosted.base import HostedModel
from vocaleval.evaluation.models.hosted.failures import BrokenReplyError, ProviderError
from vocaleval.loaders.audio import Clip

_SAMPLE_RATE = 24_000
_MOST_TOKENS = 4096  # The API takes no higher limit, but for "inf", which is the model's own.
_MOST_EVENT_SECONDS = 240  # An event may have 15 MiB.
_FINISH: dict[str, base.FinishReason] = {
    "completed": "stop",
    "max_output_tokens": "length",
    "content_filter": "blocked",
}

Event = dict[str, Any]


class OpenAIRealtime(HostedModel):
    """The API has no temperature and no seed, so every reply is sampled as the provider likes."""

    provider = "openai-realtime"
    key_issuers = (keys.AZURE, keys.OPENAI)
    audio_format = "audio/pcm"

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        concurrency: int | None = None,
        reasoning_effort: str | None = None,
    ) -> None:
        url = re.sub("^ws", "http", openai_client.address(base_url, "/realtime"))
        super().__init__(model, url, concurrency, reasoning_effort)
        if reasoning_effort not in (None, *(efforts := get_args(RealtimeReasoningEffort))):
            raise unknown_name(option("reasoning_effort").rstrip("="), reasoning_effort, efforts)

    def _connect(self) -> dict[str, Any]:
        self._client = openai_client.client(self._url, self._key(), {})
        self._socket_options: Any = {"max_size": timeouts.MAX_RESPONSE_BYTES, "compression": None}
        if self._url.startswith("https:"):  # Or each session would load the certificates again.
            self._socket_options["ssl"] = httpx2.create_ssl_context()
        return {}

    def _send(self, request: Request) -> Reply:
        with self._open() as connection:
            # The SDK waits for an event without end, but closing the connection ends the wait.
            deadline = threading.Timer(timeouts.TIMEOUT_SECONDS, connection.close)
            deadline.daemon, started = True, time.monotonic()
            deadline.start()
            try:
                return self._converse(connection, request)
            except (OSError, WebSocketException) as error:
                _raise_if_fatal(error)
                is_late = time.monotonic() - started >= deadline.interval
                cause = f"no reply within {deadline.interval} s" if is_late else describe(error)
                raise BrokenReplyError(f"the session ended early ({cause})") from None
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
                raise BrokenReplyError(f"not a Realtime event ({type(error).__name__})") from None
            finally:
                deadline.cancel()

    def _open(self) -> closing[RealtimeConnection]:
        try:
            return closing(
                self._client.realtime.connect(
                    model=self._model, websocket_connection_options=self._socket_options
                ).enter()
            )
        except InvalidStatus as error:
            refusal = error.response
            body = bytes(refusal.body or b"").decode(errors="replace") or refusal.reason_phrase
            wait = failures.retry_after({k.lower(): v for k, v in refusal.headers.raw_items()})
            raise failures.read_error(body, refusal.status_code, wait) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise ProviderError(describe(error), None) from None

    def _converse(self, connection: RealtimeConnection, request: Request) -> Reply:
        """Wait for each step to be accepted. After an error, the session would go on without it."""
        served = _receive(connection, "session.created")["session"].get("model")
        for event, confirmation in (self._session(request), *_turn(request)):
            connection.send_raw(json.dumps(event))
            if confirmation:
                _receive(connection, confirmation)
        connection.response.create()
        reply = _read(_receive(connection, "response.done")["response"])
        ignored = [SAMPLING, "seed"]
        budget, written = request.decoding.max_new_tokens, reply.usage.get("output_tokens", 0)
        if budget > _MOST_TOKENS and (written > budget or reply.finish_reason == "length"):
            ignored.append("max_new_tokens")
        return replace(reply, served_model=str(served) if served else None, ignored=ignored)

    def _session(self, request: Request) -> tuple[Event, str]:
        budget = request.decoding.max_new_tokens
        audio = {"format": {"type": "audio/pcm", "rate": _SAMPLE_RATE}}
        session: Event = {
            "type": "realtime",
            "instructions": request.system or "",  # The server has some of its own by default.
            "output_modalities": ["text"],
            "max_output_tokens": budget if budget <= _MOST_TOKENS else "inf",
            "truncation": "disabled",
            "audio": {"input": {**audio, "turn_detection": None, "noise_reduction": None}},
        }
        if self._effort:
            session["reasoning"] = {"effort": self._effort}
        return {"type": "session.update", "session": session}, "session.updated"


def _raise_if_fatal(error: Exception) -> None:
    """The server may refuse a key or a model by closing, with ``type.code`` as its reason."""
    if isinstance(error, ConnectionClosed) and error.rcvd:
        reason = error.rcvd.reason
        code = reason.partition(" ")[0].rpartition(".")[2]
        if (refusal := failures.read_error({"message": reason, "type": code}, 200)).is_fatal:
            raise refusal from None


def _turn(request: Request) -> Iterator[tuple[Event, str | None]]:
    """Yield the events of the user's turn, each with the type of any that confirms it."""
    if sum(clip.duration_seconds for clip in request.audio) <= _MOST_EVENT_SECONDS:
        yield _message(*request.parts)
        return
    for part in request.parts:
        if isinstance(part, str):
            yield _message(part)
            continue
        clip = part.at_rate(_SAMPLE_RATE)
        for start in range(0, math.ceil(clip.duration_seconds), _MOST_EVENT_SECONDS):
            audio = _pcm(clip.between(start, start + _MOST_EVENT_SECONDS))
            yield {"type": "input_audio_buffer.append", "audio": audio}, None
        yield {"type": "input_audio_buffer.commit"}, "conversation.item.added"


def _message(*parts: str | Clip) -> tuple[Event, str]:
    content = [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_audio", "audio": _pcm(part)}
        for part in parts
    ]
    item = {"type": "message", "role": "user", "content": content}
    return {"type": "conversation.item.create", "item": item}, "conversation.item.added"


def _pcm(clip: Clip) -> str:
    return base64.b64encode(clip.at_rate(_SAMPLE_RATE).pcm_16_bit()).decode()


def _receive(connection: RealtimeConnection, kind: str) -> Event:
    """Return the next event of a type, and raise any error that comes before it."""
    while (event := json.loads(connection.recv_bytes()))["type"] != kind:
        if event["type"] == "error":
            raise failures.read_error(event["error"], 200)
    return dict(event)


def _read(response: Event) -> Reply:
    status, details = response["status"], response.get("status_details") or {}
    if error := details.get("error"):
        raise failures.read_error(error, 200)
    reason = details.get("reason") or status
    if not (finish := _FINISH.get(reason)):
        raise failures.unfinished(reason)
    messages = [item for item in response.get("output") or () if item["type"] == "message"]
    # A model that reasons may say what it is about to do, which is no part of its answer.
    asides = [item for item in messages if item.get("phase") == "commentary"]
    counts = response.get("usage") or {}
    given = counts.get("input_token_details") or {}
    usage = base.token_counts(
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        audio_tokens=given.get("audio_tokens"),
        cached_tokens=given.get("cached_tokens") or None,
        cached_audio_tokens=(given.get("cached_tokens_details") or {}).get("audio_tokens") or None,
        reasoning_tokens=(counts.get("output_token_details") or {}).get("reasoning_tokens"),
    )
    return Reply(
        _text([item for item in messages if item not in asides]),
        finish,
        usage=usage,
        raw=reason if finish == "blocked" else None,
        reasoning=_text(asides) or None,
    )


def _text(messages: list[Event]) -> str:
    parts = (part for message in messages for part in message["content"])
    return "\n".join(part.get("text") or part.get("transcript") or "" for part in parts)
