"""Any speech recogniser as a model whose reply is a whole recording's transcript."""

import json
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vocaleval._util.prefetch import prefetch
from vocaleval.evaluation.core import hashing
from vocaleval.evaluation.core.requests import Decoding, Reply, Request
from vocaleval.evaluation.core.spending import Budget
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.own import OwnBackend
from vocaleval.loaders.audio import Clip, silent_second
from vocaleval.metrics.reasoning import separate_reasoning

_INSTRUCTION = (
    "Transcribe the speech in this audio word for word. Reply with the spoken words alone, and "
    "with nothing if there are none."
)
_DECODING = Decoding(4096)  # With room for a chat model's reasoning.
_WINDOW_SECONDS = 30.0  # Whisper's, which most audio encoders share.
_PAUSE_SECONDS = 0.2
# A user's own server must give so many stored transcripts again, before the others are used.
_CHECKS = 5
_STORED = ("text", "finish_reason", "heard_seconds", "caveat", "usage", "latency_seconds")


class Transcriber(Backend):
    """Transcribes each distinct clip once, and keeps the transcripts in the run's folder."""

    def __init__(self, asr: Backend) -> None:
        self.asr, self.name, self.stopping = asr, asr.name, asr.stopping
        self.is_hosted, self.is_opaque = asr.is_hosted, asr.is_opaque
        self.concurrency = asr.concurrency
        self._known: dict[str, Reply] = {}
        self._unchecked: dict[str, Reply] = {}
        self._confirmed = 0
        self._waiting: dict[str, Clip] = {}
        self._turns: dict[str | None, threading.Lock] = {}
        self._lock = threading.Lock()
        self._file: Path | None = None

    @cached_property
    def budget(self) -> Budget:
        """The recogniser's."""
        return self.asr.budget

    def fingerprint(self) -> dict[str, Any]:
        """Return the recogniser's."""
        return self.asr.known_fingerprint

    def check_credentials(self) -> None:
        """Read the recogniser's key."""
        self.asr.check_credentials()

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Start the recogniser, and read the stored transcripts. A function's are not stored."""
        settings = self.asr.start(_request(silent_second()))
        self.batch_size = self.asr.batch_size
        if self.out and (self.is_hosted or not self.is_opaque):
            is_proven = self.asr.is_vouched_for or not self.is_opaque
            stored = self._known if is_proven else self._unchecked
            name = hashing.digest([self.identity, settings.get("precision"), _INSTRUCTION])[:16]
            self._file = self.out / ".transcripts" / f"{name}.jsonl"
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.touch()
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A crash may have cut it.
                    key, *values = json.loads(line)
                    stored.setdefault(key, Reply(**dict(zip(_STORED, values, strict=True))))
        return settings

    def release(self) -> None:
        """Free the recogniser's memory. The transcripts stay."""
        self.asr.release()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Transcribe each request's one clip."""
        return self.transcribe([request.audio[0] for request in requests])

    def transcribe(self, clips: Sequence[Clip]) -> list[Reply]:
        """Return each clip's transcript, with ``reused`` in its usage if it was made earlier."""
        keys = [hashing.digest([_request(c).random_seed(), c.sample_rate])[:24] for c in clips]
        new = {key: clip for key, clip in zip(keys, clips, strict=True) if key not in self._known}
        if new and self.concurrency > 1:
            list(prefetch(self._add_alone, new.items(), len(new), min(len(new), self.concurrency)))
        elif new:
            self._add_in_company(new)
        found = ((key in new, self._known[key]) for key in keys)
        return [r if is_new else replace(r, usage=r.usage | {"reused": 1}) for is_new, r in found]

    def _add_alone(self, entry: tuple[str, Clip]) -> None:
        with self._turns.setdefault(entry[0], threading.Lock()):
            self._add(dict([entry]))

    def _add_in_company(self, own: Mapping[str, Clip]) -> None:
        """Batch the clips of all the threads that wait, as those of a hosted text model do."""
        with self._lock:
            self._waiting.update(own)
        with self._turns.setdefault(None, threading.Lock()):
            with self._lock:
                waiting, self._waiting = self._waiting, {}
            if waiting.keys() - own.keys():
                with suppress(Exception):  # The thread at fault meets it again, alone.
                    self._add(waiting)
            self._add(own)

    def _add(self, clips: Mapping[str, Clip]) -> None:
        is_own = isinstance(self.asr, OwnBackend)  # The user's code gets the recording as it is.
        pieces = {
            key: [clip] if is_own else _pieces(clip)
            for key, clip in clips.items()
            if key not in self._known
        }
        requests = [_request(piece) for own in pieces.values() for piece in own]
        replies = (
            reply
            for at in range(0, len(requests), self.batch_size)
            for reply in self.asr.generate(requests[at : at + self.batch_size])
        )
        for key, own in pieces.items():
            self._known[key] = reply = self._joined([(piece, next(replies)) for piece in own])
            if self._file:
                self._store(self._file, key, reply)

    def _store(self, path: Path, key: str, reply: Reply) -> None:
        """Keep a new transcript. One that was stored already confirms the others, or voids them."""
        with self._lock:
            new = {key: reply}
            if (earlier := self._unchecked.pop(key, None)) and earlier.text == reply.text:
                self._confirmed += 1
                if self._confirmed >= _CHECKS:
                    self._known.update(self._unchecked | self._known)
                    self._unchecked = {}
                return
            if earlier:
                new, self._unchecked = dict(self._known), {}
                path.write_bytes(b"")
            lines = ([k, *(getattr(r, name) for name in _STORED)] for k, r in new.items())
            with path.open("ab", buffering=0) as file:  # One write, as ranks share it.
                file.write("".join(f"\n{json.dumps(line)}" for line in lines).encode())

    def _joined(self, pieces: Sequence[tuple[Clip, Reply]]) -> Reply:
        texts, usage, missed = [], Counter[str](), 0.0
        for clip, reply in pieces:
            self.asr.require_served_as(reply.served_model)
            texts += (words := separate_reasoning(reply.text).answer.split())
            if reply.finish_reason == "length" and not words:
                raise ValueError(f"{self.name} ran out of tokens before it gave a transcript")
            usage.update(reply.usage)
            if reply.heard_seconds is not None:
                missed += max(0.0, clip.duration_seconds - reply.heard_seconds)
        is_blocked = any(reply.finish_reason == "blocked" for _, reply in pieces)
        return Reply(
            " ".join(texts),
            "blocked" if is_blocked else "stop",
            sum(clip.duration_seconds for clip, _ in pieces) - missed if missed else None,
            dict(usage),
            caveat=next((reply.caveat for _, reply in pieces if reply.caveat), None),
            latency_seconds=total_latency(reply for _, reply in pieces),
        )


def total_latency(replies: Iterable[Reply]) -> float | None:
    """Add up the latency of some steps, if each has one."""
    seconds = [reply.latency_seconds for reply in replies]
    return None if None in seconds else round(sum(filter(None, seconds)), 6)


def _request(clip: Clip) -> Request:
    return Request((_INSTRUCTION, clip), _DECODING)


def _pieces(clip: Clip) -> list[Clip]:
    """Cut a recording into windows. Each ends at the quietest moment of its second half."""
    samples, rate, pieces = clip.samples, clip.sample_rate, []
    window, pause = int(_WINDOW_SECONDS * rate), int(_PAUSE_SECONDS * rate)
    while len(samples) > window:
        # The last piece is left a few seconds, since recognisers invent words for a scrap.
        first, last = window // 2, min(window, len(samples) - window // 6)
        energy = np.cumsum(samples[first:last].astype(np.float64) ** 2)
        cut = first + int(np.argmin(energy[pause:] - energy[:-pause])) + pause // 2
        pieces.append(Clip(samples[:cut], rate))
        samples = samples[cut:]
    return [*pieces, Clip(samples, rate)]
