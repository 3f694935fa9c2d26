"""The back end that puts each clip's transcript in its place, and asks a text model."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vocaleval.evaluation.core.prices import ASR, MODEL
from vocaleval.evaluation.core.requests import Reply, Request, in_words
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.cascade.transcriber import Transcriber, total_latency

#: Raise this when the cutting of recordings or the wording around a transcript changes.
_VERSION = 1


class Cascade(Backend):
    """Transcribes, and then asks.

    Attributes:
        transcriber: The speech recogniser, with the transcripts that it has given.
    """

    def __init__(self, transcriber: Transcriber, llm: Backend) -> None:
        self.transcriber, self._llm = transcriber, llm
        self.is_hosted = transcriber.is_hosted or llm.is_hosted
        self.is_opaque = transcriber.is_opaque or llm.is_opaque
        self.concurrency, self.max_new_tokens = llm.concurrency, llm.max_new_tokens
        self.scores_choices, self.is_deterministic = llm.scores_choices, llm.is_deterministic
        self.sees_chat_template = llm.sees_chat_template
        self.stopping = llm.stopping = transcriber.stopping

    @property
    def parts(self) -> Mapping[str, Backend]:
        """The two models."""
        return {MODEL: self._llm, ASR: self.transcriber.asr}

    def fingerprint(self) -> dict[str, Any]:
        """Join the two parts' fingerprints. The revision is the text model's, as the option is."""
        asr, llm = self.transcriber.known_fingerprint, self._llm.known_fingerprint
        first, second = asr.get("clues", {}), llm.get("clues", {})
        return {
            "content": f"cascade {_VERSION} of {asr['content']} and {llm['content']}",
            "revision": llm.get("revision"),
            "precision": _both("precision", asr, llm),
            "clues": {name: _both(name, first, second) for name in first | second},
        }

    def caveats(self, example: Request) -> list[str]:
        """Return the text model's."""
        return self._llm.caveats(_read(example, [""] * len(example.audio)))

    def check_credentials(self) -> None:
        """Read both parts' keys."""
        for part in self.parts.values():
            part.check_credentials()

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Start both parts."""
        self.check_credentials()
        transcriber, self.transcriber.out = self.transcriber, self.out
        llm = self._llm.start(_read(example, [""] * len(example.audio)))
        asr = transcriber.start(example)
        # A hosted model's requests stay apart, so that one's failure repeats no other.
        self.batch_size = self._llm.batch_size
        if self.concurrency == 1 and not self._llm.is_hosted:
            self.batch_size = max(self.batch_size, transcriber.batch_size, transcriber.concurrency)
        self._started_size = self.batch_size
        return {"asr": asr, "llm": llm, "precision": _both("precision", asr, llm)}

    def report(self) -> dict[str, Any]:
        """Return the text model's statistics."""
        return self._llm.report()

    def release(self) -> None:
        """Free both parts' memory."""
        for part in self.parts.values():
            part.release()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Transcribe all the requests' clips together, and then ask about the words."""
        transcriber, size = self.transcriber, self._llm.batch_size
        if self.batch_size < self._started_size:  # Memory ran out.
            transcriber.batch_size = min(transcriber.batch_size, self.batch_size)
        started = time.perf_counter()
        transcripts = transcriber.transcribe([clip for r in requests for clip in r.audio])
        if self.batch_size == self.concurrency == 1:  # It alone has waited for a local recogniser.
            share = (time.perf_counter() - started) / max(1, len(transcripts))
            transcripts = [_timed(transcript, share) for transcript in transcripts]
        found = iter(transcripts)
        heard = {request: [next(found) for _ in request.audio] for request in requests}
        asked = {
            request: _read(request, [transcript.text for transcript in own])
            for request, own in heard.items()
            if all(transcript.finish_reason != "blocked" for transcript in own)
        }
        texts = list(asked.values())
        batches = (self._llm.generate(texts[at : at + size]) for at in range(0, len(texts), size))
        replies = dict(zip(asked, (reply for batch in batches for reply in batch), strict=True))
        blocked = Reply("", "blocked", raw=f"{transcriber.name} refused to transcribe the audio")
        return [_completed(r, replies.get(r, blocked), heard[r]) for r in requests]


def _read(request: Request, transcripts: Sequence[str]) -> Request:
    return replace(request, parts=in_words(request.parts, transcripts), prepared=None)


def _timed(transcript: Reply, seconds: float) -> Reply:
    is_untimed = transcript.latency_seconds is None and "reused" not in transcript.usage
    return replace(transcript, latency_seconds=seconds) if is_untimed else transcript


def _completed(request: Request, reply: Reply, transcripts: Sequence[Reply]) -> Reply:
    """Add to the text model's reply what the recogniser heard, wrote and used."""
    if not transcripts:
        return reply
    usage = sum((Counter(transcript.usage) for transcript in transcripts), Counter[str]())
    return replace(
        reply,
        transcript="\n".join(transcript.text for transcript in transcripts),
        heard_seconds=sum(
            clip.duration_seconds if own.heard_seconds is None else own.heard_seconds
            for clip, own in zip(request.audio, transcripts, strict=True)
        ),
        asr_usage=dict(usage),
        latency_seconds=total_latency([*transcripts, reply]),
        caveat=next((own.caveat for own in (reply, *transcripts) if own.caveat), None),
    )


def _both(name: str, asr: dict[str, Any], llm: dict[str, Any]) -> str | None:
    """Join the parts' values of a setting, such as their precision."""
    values = {"ASR": asr.get(name), "LLM": llm.get(name)}
    return ", ".join(f"{part} {value}" for part, value in values.items() if value) or None
