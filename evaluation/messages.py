"""What passes between a task, the runner and a model."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from vocaleval.loaders.audio import Clip


@dataclass(frozen=True)
class Decoding:
    """How to produce a reply. A temperature of 0 is greedy."""

    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0


@dataclass(frozen=True)
class Retry:
    """A protocol's second attempt, which replaces a reply that ``needed`` rejects."""

    needed: Callable[[str], bool]
    max_new_tokens: int


@dataclass(frozen=True)
class AudioFile:
    """Stands for a clip in a question, until the runner has fetched it."""

    name: str


@dataclass(frozen=True)
class Question:
    """What a task asks about one item. A model never sees it: file names hold the answer."""

    id: str
    parts: tuple[str | AudioFile, ...]
    system: str | None = None
    choices: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        """The names of its audio files, each once."""
        return list(dict.fromkeys(p.name for p in self.parts if isinstance(p, AudioFile)))

    def request(self, clips: Mapping[str, Clip], decoding: Decoding) -> "Request":
        """Put each file's audio in its place, and leave the id and the names behind."""
        parts = tuple(p if isinstance(p, str) else clips[p.name] for p in self.parts)
        return Request(parts, decoding, self.system, self.choices)


@dataclass(frozen=True, eq=False)
class Request:
    """What a model is given.

    Attributes:
        parts: Text and audio, in the order in which to present them.
        decoding: The token budget and sampling settings.
        system: The system prompt, if the protocol has one.
        choices: The allowed answers, if they are fixed.
    """

    parts: tuple[str | Clip, ...]
    decoding: Decoding
    system: str | None = None
    choices: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """The prompt."""
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def audio(self) -> list[Clip]:
        """The clips, each with mono float32 ``samples`` and its file's ``sample_rate``."""
        return [part for part in self.parts if isinstance(part, Clip)]

    def random_seed(self) -> int:
        """Derive a seed from the content, so that batching and resuming change no draw."""
        digest = hashlib.sha256(repr((self.decoding, self.system, self.text)).encode())
        for clip in self.audio:
            digest.update(clip.samples.tobytes())
        return int.from_bytes(digest.digest()[:7], "big")


@dataclass(frozen=True)
class Reply:
    """What a model answers. Every reply is final, even an empty one.

    Attributes:
        text: The new text alone, without the prompt.
        finish_reason: Why it ended. ``length`` means that the budget ran out.
        heard_seconds: How much of the audio reached the model, if not all of it.
        usage: Token counts, where the model reports them.
    """

    text: str
    finish_reason: Literal["stop", "length", "blocked"] = "stop"
    heard_seconds: float | None = None
    usage: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Response:
    """One row of ``responses.jsonl``: an item's reply, or the reason that it has none."""

    id: str
    response: str | None
    error: str | None = None
    audio_seconds: float | None = None
    heard_seconds: float | None = None
    finish_reason: str | None = None
    retried: bool = False
    latency_seconds: float | None = None
    usage: dict[str, int] = field(default_factory=dict)
    audio_hash: str | None = None

    @property
    def failed(self) -> bool:
        """There was no reply. The item counts as wrong, and is asked again by the next run."""
        return self.error is not None

    @property
    def cut(self) -> bool:
        """The model answered without hearing all of the audio."""
        if self.failed or self.audio_seconds is None or self.heard_seconds is None:
            return False
        return self.heard_seconds < self.audio_seconds
