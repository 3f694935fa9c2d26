"""Google's Gemini API, with the audio inline."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types

from vocaleval._errors import InputError, RunError, describe, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import SAMPLING, JudgeDecoding, Reply, Request
from vocaleval.evaluation.models.hosted import (
    base,
    failures,
    gemini_versions,
    keys,
    settings,
    timeouts,
)
from vocaleval.evaluation.models.hosted.base import HostedModel
from vocaleval.evaluation.models.hosted.failures import BrokenReplyError, ProviderError

_GOOGLE = "https://generativelanguage.googleapis.com"
_MAX_BYTES = 70_000_000  # Before base64, after which a request may have 100 MB.
_BLOCK_REASONS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("MODEL_ARMOR", "ESCALATION"),
)
# Any other reason, such as OTHER, means that the server did not finish the reply.
_FINISH: dict[str | None, base.FinishReason] = {"STOP": "stop", "MAX_TOKENS": "length"}
_FINISH.update(dict.fromkeys(_BLOCK_REASONS, "blocked"))
# Each reasoning effort in tokens, for the models that take a budget and no level.
_THINKING_BUDGETS = {"none": 0, "minimal": 1024, "low": 1024, "medium": 8192, "high": 24576}


class Gemini(HostedModel):
    """Holds the reply to the task's labels where the protocol does."""

    provider = "gemini"
    key_issuers = (keys.GEMINI,)
    audio_format = "inline_data"

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        concurrency: int | None = None,
        reasoning_effort: str | None = None,
        generation_args: Mapping[str, Any] | None = None,
    ) -> None:
        url = base_url or settings.setting("GOOGLE_GEMINI_BASE_URL") or _GOOGLE
        super().__init__(model, url, concurrency, reasoning_effort)
        self._own = _own_config(generation_args)
        self._takes_level = "gemini-2." not in model
        self._takes_sampling = not gemini_versions.ignores_sampling(model)
        effort = (reasoning_effort or "none").lower()
        if not (self._takes_level or effort in _THINKING_BUDGETS):
            raise unknown_name(
                option("reasoning_effort").rstrip("="), reasoning_effort, _THINKING_BUDGETS
            )

    def _connect(self) -> dict[str, Any]:
        self._client = genai.Client(
            vertexai=False,
            api_key=self._key(),
            http_options=types.HttpOptions(
                base_url=re.sub(r"/v1(beta)?$", "", self._url),
                api_version="v1beta",
                timeout=timeouts.TIMEOUT_SECONDS * 1000,
                client_args={
                    "limits": httpx2.Limits(max_connections=None),
                    "event_hooks": self._hooks(),
                },
            ),
        )
        return {}

    def _send(self, request: Request) -> Reply:
        most = _MAX_BYTES / max(1, len(request.audio))
        parts = [
            types.Part.from_text(text=part)
            if isinstance(part, str)
            else types.Part.from_bytes(data=base.wav_within(part, most), mime_type="audio/wav")
            for part in request.parts
        ]
        while True:
            takes_level, takes_sampling = self._takes_level, self._takes_sampling
            config = self._config(request, takes_level, takes_sampling)
            try:
                response = self._post(parts, config)
                break
            except ProviderError as error:
                # An alias or a tuned model does not show its generation in its name.
                if takes_level and "thinking level is not supported" in str(error).lower():
                    self._takes_level = False
                elif takes_sampling and failures.refuses_sampling(error):
                    self._takes_sampling = False
                else:
                    raise
        ignored = [] if takes_sampling else [SAMPLING]
        reply = _read(response)
        is_thinking_off = config.thinking_config and config.thinking_config.thinking_budget == 0
        if is_thinking_off and reply.usage.get("reasoning_tokens"):
            ignored.append("reasoning_effort")
        return replace(reply, served_model=response.model_version, ignored=ignored or None)

    def _post(
        self, parts: list[types.Part], config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        contents = types.Content(role="user", parts=parts)
        try:
            return self._client.models.generate_content(
                model=self._model, contents=contents, config=config
            )
        except errors.APIError as error:
            wait = failures.retry_after(getattr(error.response, "headers", {}))
            raise failures.read_error(error.details, error.code, wait) from None
        except httpx2.TransportError as error:
            raise ProviderError(describe(error), None) from None
        except ValueError as error:
            if type(error) is ValueError:  # The SDK's own check, before anything is sent.
                raise RunError(
                    f"Gemini's SDK refuses the request. Check {option('generation_args')}. "
                    f"{describe(error)}"
                ) from None
            # A validation error quotes a shortened value, in which a key would not be found.
            raise BrokenReplyError(f"not a Gemini reply ({type(error).__name__})") from None

    def _thinking(self, takes_level: bool) -> dict[str, Any]:
        own = dict(self._own.get("thinking_config", {}))
        if not self._effort or own.keys() & {"thinking_level", "thinking_budget"}:
            return own
        effort = self._effort.lower()
        if effort == "none" or (effort in _THINKING_BUDGETS and not takes_level):
            return own | {"thinking_budget": _THINKING_BUDGETS[effort]}
        return own | {"thinking_level": effort.upper()}

    def _config(
        self, request: Request, takes_level: bool, takes_sampling: bool
    ) -> types.GenerateContentConfig:
        decoding = request.decoding
        config: dict[str, Any] = {
            "system_instruction": request.system,
            "max_output_tokens": decoding.max_new_tokens,
            "automatic_function_calling": {"disable": True},
        }
        if takes_sampling:
            config["temperature"] = decoding.temperature
            config["top_p"] = decoding.top_p if decoding.temperature else None
        if isinstance(decoding, JudgeDecoding):
            json_mode = {"response_mime_type": "application/json"}
            config |= json_mode if decoding.json_mode else {"temperature": None}
        else:  # Even at temperature 0, which the model behind the name may ignore.
            config["seed"] = request.random_seed() % 2**31
        if request.answers.has_schema:
            label = {"type": "STRING", "enum": list(request.answers.choices)}
            schema = {"type": "OBJECT", "properties": {"label": label}, "required": ["label"]}
            config |= {"response_mime_type": "application/json", "response_schema": schema}
        config |= self._own | {"thinking_config": self._thinking(takes_level) or None}
        return types.GenerateContentConfig(**config)


def _own_config(arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    """Check fields of ``generationConfig``, in either spelling, and return them in the SDK's."""
    fields = types.GenerateContentConfig.model_fields
    known = sorted(fields.keys() & types.GenerationConfig.model_fields.keys())
    known.remove("candidate_count")
    config: dict[str, Any] = {}
    for given, value in (arguments or {}).items():
        name = re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", given)
        if name == "candidate_count":
            raise InputError(
                f"{option('generation_args')} cannot set {given!r}: only one reply is scored."
            )
        if name not in known:
            raise unknown_name(option("generation_args").rstrip("="), given, known)
        try:
            checked = types.GenerateContentConfig(**{name: value})
        except ValueError as error:
            raise InputError(
                f"Gemini does not take {value!r:.80} as {given} in {option('generation_args')}. "
                f"Its SDK says: {describe(error)}"
            ) from None
        config |= checked.model_dump(exclude_none=True)
    return config


def _read(response: types.GenerateContentResponse) -> Reply:
    counts = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    audio, cached_audio = (
        sum(d.token_count or 0 for d in details or () if d.modality == "AUDIO")
        for details in (counts.prompt_tokens_details, counts.cache_tokens_details)
    )
    # Thinking is billed as output, as OpenAI's completion_tokens also count it.
    written = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
    usage = base.token_counts(
        input_tokens=counts.prompt_token_count,
        output_tokens=written,
        audio_tokens=audio,
        reasoning_tokens=counts.thoughts_token_count,
        cached_tokens=counts.cached_content_token_count or None,
        cached_audio_tokens=cached_audio or None,
    )
    blocked = response.prompt_feedback and response.prompt_feedback.block_reason
    if blocked and blocked.value != "BLOCKED_REASON_UNSPECIFIED":
        return Reply("", "blocked", usage=usage, raw=blocked.value)
    if not response.candidates:
        raise BrokenReplyError("the reply has no candidate, and no reason for that")
    candidate = response.candidates[0]
    finish = candidate.finish_reason.value if candidate.finish_reason else None
    if finish == "PUP_LIMITED_DISABLED":
        raise failures.read_error(f"Google has limited this account ({finish})", 403)
    if finish not in _FINISH:
        raise failures.unfinished(finish)
    if finish == "STOP" and candidate.content is None:
        raise BrokenReplyError("the reply has no content")
    parts = (candidate.content and candidate.content.parts) or ()
    text = "".join(part.text or "" for part in parts if not part.thought)
    thoughts = "".join(part.text or "" for part in parts if part.thought)
    raw = finish if _FINISH[finish] == "blocked" else None
    return Reply(text, _FINISH[finish], usage=usage, raw=raw, reasoning=thoughts or None)
