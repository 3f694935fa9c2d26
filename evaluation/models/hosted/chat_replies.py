"""Reading an OpenAI-style chat completion, whole or streamed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from vocaleval._util.secrets import scrub
from vocaleval.evaluation.core.requests import Reply
from vocaleval.evaluation.models.hosted import base
from vocaleval.evaluation.models.hosted.failures import BrokenReplyError, ProviderError, unfinished

# Any other reason, such as vLLM's "abort", means that the server did not finish the reply.
_FINISH: dict[str, base.FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "sensitive"), "blocked"),
}
# OpenRouter may give "stop", with one of these as the upstream provider's own reason.
_NATIVE_FAULTS = ("abort", "error", "other", "malformed_function_call", "malformed_response")


def read_reply(body: str, error_of: Callable[[Any], ProviderError]) -> Reply:
    """Read the body of a response with status 200.

    Args:
        body: A JSON document, or server-sent events.
        error_of: Classifies an error that the body holds.
    """
    completion = _Completion()
    try:
        for document in _documents(body):
            choice = _choice(document)
            if error := document.get("error") or choice.get("error"):
                raise error_of(error)
            if document.get("object") == "error":
                raise error_of(document)
            completion.add(document, choice)
        return completion.reply()
    except json.JSONDecodeError:
        status = 502 if body.lstrip().startswith(("{", "data:", ":", "event:")) else 200
    except (TypeError, AttributeError, LookupError, RecursionError):
        status = 200
    raise ProviderError(f"not a chat completion: {scrub(body)[:200]!r}", status)


def _documents(body: str) -> Iterator[dict[str, Any]]:
    if not body.lstrip().startswith(("data:", ":", "event:")):
        yield json.loads(body)
        return
    for line in body.split("\n"):
        name, _, data = line.strip().partition(":")
        if name == "data" and data.strip() not in ("", "[DONE]"):
            yield json.loads(data)
        elif name == "error":  # As llama.cpp's older builds send it.
            yield {"error": data}


def _choice(document: dict[str, Any]) -> dict[str, Any]:
    """Return the choice with the text. vllm-omni gives speech a choice of its own."""
    choices = document.get("choices") or [{}]
    with_text = (choice for choice in choices if (choice.get("message") or {}).get("content"))
    return dict(next(with_text, choices[0]))


@dataclass
class _Completion:
    text: str = ""
    transcript: str = ""
    reasoning: str = ""
    refusal: str = ""
    finish: str | None = None
    model: str | None = None
    has_message: bool = False
    usage: dict[str, Any] = field(default_factory=dict)

    def add(self, document: dict[str, Any], choice: dict[str, Any]) -> None:
        self.usage = document.get("usage") or self.usage
        self.model = self.model or str(document.get("model") or "") or None
        if "delta" in choice and document.get("modality") == "audio":
            return  # vllm-omni streams speech as base64, in the place of the text.
        message = choice.get("message") or choice.get("delta") or {}
        self.has_message |= bool(message)
        audio = message.get("audio") or {}
        self.text += _text(message.get("content"))
        self.transcript += audio.get("transcript") or ""
        self.reasoning += _reasoning(message)
        self.refusal += message.get("refusal") or ""

        finish, native = choice.get("finish_reason"), choice.get("native_finish_reason")
        if str(native).lower() in _NATIVE_FAULTS and finish != "content_filter":
            raise unfinished(native)
        if finish and finish.lower() not in _FINISH:
            raise unfinished(finish)
        # A minimal server has no such field, and OpenAI ends streamed speech with its expiry.
        is_minimal = "message" in choice and "finish_reason" not in choice and self.text
        if not (finish or self.finish) and (is_minimal or audio.get("expires_at")):
            finish = "stop"
        self.finish = finish or self.finish

    def reply(self) -> Reply:
        if not (self.finish or self.refusal):
            raise BrokenReplyError("the reply has no choice, or ended before it was complete")
        reason = "blocked" if self.refusal else _FINISH[str(self.finish).lower()]
        if reason == "stop" and not self.has_message:
            raise BrokenReplyError("the reply has no message")
        text = self.text if self.text.strip() else self.transcript or self.text
        raw = (self.refusal or self.finish) if reason == "blocked" else None
        reasoning = self.reasoning if self.reasoning.strip() else None
        return Reply(
            text,
            reason,
            usage=_usage(self.usage),
            raw=raw,
            reasoning=reasoning,
            served_model=self.model,
        )


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return content or ""
    return "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))


def _reasoning(message: dict[str, Any]) -> str:
    """Return the first form that has any. Servers repeat the same reasoning under several names."""
    for name in ("reasoning", "reasoning_content", "thinking"):
        if isinstance(value := message.get(name), str) and value:
            return value
    if details := message.get("reasoning_details"):
        return "".join(entry.get("text") or entry.get("summary") or "" for entry in details)
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    thoughts = (part for part in parts if part.get("type") in ("thinking", "reasoning"))
    return "".join(_text(part.get(part["type"]) or part.get("text")) for part in thoughts)


def _usage(usage: dict[str, Any]) -> dict[str, int]:
    prompt = usage.get("prompt_tokens_details") or {}
    audio = prompt.get("audio_tokens")
    if not audio and (by_modality := prompt.get("multimodal_tokens")):
        audio = by_modality.get("audio", 0)
    written = usage.get("completion_tokens_details") or {}
    counts = base.token_counts(
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=usage.get("completion_tokens"),
        audio_tokens=audio,
        reasoning_tokens=written.get("reasoning_tokens", usage.get("reasoning_tokens")),
        cached_tokens=prompt.get("cached_tokens") or None,
        output_audio_tokens=written.get("audio_tokens") or None,
    )
    # OpenAI's completion includes the reasoning. Another server's total may show that its does not.
    terms = [counts.get(f"{kind}_tokens", 0) for kind in ("input", "output", "reasoning")]
    if terms[2] and sum(terms) == usage.get("total_tokens"):
        counts["output_tokens"] = terms[1] + terms[2]
    return counts
