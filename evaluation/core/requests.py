"""What passes between a task, the session and a model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from vocaleval.evaluation.core import hashing
from vocaleval.loaders.audio import Clip, silent_second
from vocaleval.loaders.dataset import AudioFile
from vocaleval.loaders.sources import Source

#: The tokens that a model which reasons gets, on top of the protocol's budget for the answer.
REASONING_BUDGET = 8192
#: The caveat of a cut reply with no marker, from a model whose chat template cannot be seen.
MAYBE_REASONING = (
    "The text was cut at the budget, and may be reasoning that the server's chat template started. "
    "If so, it is scored as an answer: use a larger --max-new-tokens, or the server's reasoning "
    "parser."
)
#: The ``finish_reason`` of an item whose audio the user has not supplied.
MISSING_AUDIO = "missing_audio"
#: Among a reply's ``ignored`` settings, this stands for temperature, top_p and top_k together.
SAMPLING = "sampling"
#: The value, in a signature, of a setting that the provider ignored.
PROVIDERS_OWN = "provider"
_NO_WORDS = "Transcript of the audio: (no words)"
# The keys that a row has only where they apply.
_OPTIONAL_KEYS = (
    *("audio_condition", "condition_hash", "model_seconds", "asr_usage", "shared"),
    *("reasoning", "reasoning_budget", "caveat", "spans", "served_model", "ignored", "transcript"),
    "listener",
)
#: The keys of a row of ``responses.jsonl``. Add to them freely, and never rename one.
RESPONSE_KEYS = (
    *("id", "response", "error", "audio_seconds", "heard_seconds", "supplied_seconds"),
    *("finish_reason", "retried", "joined", "latency_seconds", "usage", "raw", "scores"),
    *("choice_scores", "audio_hash", "request_hash", *_OPTIONAL_KEYS),
)


@dataclass(frozen=True)
class Decoding:
    """How to produce a reply. A temperature of 0 is greedy.

    ``reasoning_budget`` is the part of ``max_new_tokens`` that was added for a model that
    reasons. It does not enter a request's hash or seed.
    """

    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    reasoning_budget: int = 0

    def settings(self) -> dict[str, Any]:
        """Return what is stored and hashed. Changing a key or the order changes every seed."""
        return {
            "max_new_tokens": self.max_new_tokens - self.reasoning_budget,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "seed": self.seed,
        }

    def recorded(self, retry: "Retry | None") -> dict[str, Any]:
        """Return the settings as ``run.json`` holds them."""
        return {
            "do_sample": self.temperature > 0,
            **self.settings(),
            "retry_max_new_tokens": retry.max_new_tokens if retry else None,
        }


@dataclass(frozen=True)
class JudgeDecoding(Decoding):
    """A judge's decoding, which the protocol spells out for servers. A local judge is greedy.

    Attributes:
        json_mode: Ask for a JSON object, at temperature 0. Otherwise name no temperature.
    """

    json_mode: bool = False

    def settings(self) -> dict[str, Any]:
        """Add ``json_mode``."""
        return super().settings() | {"json_mode": self.json_mode}


@dataclass(frozen=True)
class ChoiceDecoding(Decoding):
    """Nothing is generated: the reply is the choice with the highest log-likelihood."""

    def settings(self) -> dict[str, Any]:
        """Add that the answer is chosen."""
        return super().settings() | {"answer": "choices"}


@dataclass(frozen=True)
class Retry:
    """A protocol's second attempt, which replaces a reply that ``needed`` rejects."""

    needed: Callable[[str], bool]
    max_new_tokens: int

    def applies_to(self, row: "Response") -> bool:
        """Tell whether a first attempt calls for a second. A failed or blocked one does not."""
        if row.response is None or row.finish_reason == "blocked":
            return False
        if row.only_reasoned:  # It has had far more room than the retry adds.
            return False
        return self.needed(row.response)


@dataclass(frozen=True)
class Answers:
    """What a task's replies may be, or one question's where its options are its own.

    Attributes:
        choices: The allowed labels, if the answer is one label.
        guesses: Well-formed replies for the baselines to give, the majority answer first.
        has_schema: The protocol lets a provider hold the reply to ``choices``.
        continuations: How a reply that gives each choice starts, if not with the choice itself.
    """

    choices: tuple[str, ...] = ()
    guesses: tuple[str, ...] = ()
    has_schema: bool = False
    continuations: tuple[str, ...] = ()

    @property
    def scored(self) -> tuple[str, ...]:
        """The text whose likelihood stands for each choice."""
        return self.continuations or self.choices


@dataclass(frozen=True)
class Form:
    """How a person answers a question.

    Attributes:
        options: The reply that each button gives, by the button's text.
        scale: For a rating, its ends. With no options, any number between them may be given.
        takes_several: Any number of the options may be chosen.
        text: What to ask, in place of a prompt that only a model could follow.
    """

    options: Mapping[str, str]
    scale: tuple[float, float] | None = None
    takes_several: bool = False
    text: str | None = None

    @classmethod
    def of(cls, replies: Iterable[str], **settings: Any) -> "Form":
        """Return a form whose buttons show the replies themselves."""
        return cls({reply: reply for reply in replies}, **settings)


@dataclass(frozen=True)
class Question:
    """What a task asks about one item. A model never sees it: file names hold the answer."""

    id: str
    parts: tuple[str | AudioFile | Clip, ...]
    answers: Answers = Answers()
    system: str | None = None

    @property
    def text(self) -> str:
        """The prompt, as its request will give it."""
        return _joined_text(self.parts)

    @property
    def audio(self) -> list[AudioFile | Clip]:
        """The question's audio files, and any clips that were made in memory, in order."""
        return [part for part in self.parts if not isinstance(part, str)]

    @property
    def audio_files(self) -> list[AudioFile]:
        """The question's audio files, in order."""
        return [part for part in self.parts if isinstance(part, AudioFile)]

    @property
    def files(self) -> list[str]:
        """The names of those files."""
        return [clip.name for clip in self.audio_files]

    @property
    def spans(self) -> list[list[float | None] | None] | None:
        """Each audio file's start, end and any channel, if some file is not played whole."""
        parts = [clip.part for clip in self.audio_files]
        return parts if any(parts) else None

    def request_hash(self, source: Source, decoding: Decoding) -> str:
        """Return the key under which the reply is cached."""
        answers = self.answers
        choices = (answers.choices, answers.guesses) if answers.choices else ()
        return hashing.request_hash(
            source, self.system, self.parts, answers.has_schema, decoding.settings(), choices
        )

    def request(self, clips: Iterable[Clip], decoding: Decoding) -> "Request":
        """Put each clip in its place, and leave the id and the names behind."""
        remaining = iter(clips)
        parts = tuple(part if isinstance(part, str) else next(remaining) for part in self.parts)
        return Request(parts, decoding, self.answers, self.system)

    def example(self, decoding: Decoding) -> "Request":
        """Return a request of the same shape, with a second of silence for each clip."""
        return self.request([silent_second()] * len(self.audio), decoding)


@dataclass(frozen=True, eq=False)
class Request:
    """What a model is given.

    Attributes:
        parts: Text and audio, in the order in which to present them.
        decoding: The token budget and sampling settings.
        answers: What the reply may be.
        system: The system prompt, if the protocol has one.
        prepared: What a built-in back end made of this request ahead of time.

    Examples:
        >>> def by_rate(request: vocaleval.Request) -> str:
        ...     return "increase" if request.audio[0].sample_rate > 8000 else "decrease"
        >>> len(vocaleval.run("vocalgrad", by_rate, data="demo/data", limit=4))
        1
    """

    parts: tuple[str | Clip, ...]
    decoding: Decoding
    answers: Answers = Answers()
    system: str | None = None
    prepared: Any = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """The prompt."""
        return _joined_text(self.parts)

    @property
    def audio(self) -> list[Clip]:
        """The clips, each with mono float32 ``samples`` and its file's ``sample_rate``."""
        return [part for part in self.parts if isinstance(part, Clip)]

    def random_seed(self) -> int:
        """Derive a seed from the content, so that batching and resuming change no draw."""
        return hashing.request_seed(self.decoding.settings(), self.system, self.text, self.audio)


@dataclass(frozen=True)
class Reply:
    """What a model answers. Every reply is final, even an empty or a blocked one.

    Attributes:
        text: The new text alone, without the prompt.
        finish_reason: Why it ended. ``length`` means that the budget ran out.
        heard_seconds: How much of the audio reached the model, if not all of it.
        usage: Token counts, where the model reports them.
        raw: What a classifier said before its label was mapped, or why a provider blocked.
        scores: A classifier's score for each of its own labels.
        joined: The model takes one clip, so it heard the request's clips joined into one.
        choice_scores: Each allowed answer's log-likelihood, from a Transformers model.
        reasoning: The reasoning, where it arrives apart from the text. It is empty if the model
            reasoned out of sight. The session splits off any that is marked within ``text``.
        caveat: Why the reply may not be what the protocol asks for. A result with such replies is
            signed as doubtful, and ranked apart.
        served_model: The model that a server says it answered with.
        ignored: The settings that did not hold, such as ``seed``, or ``sampling`` for temperature
            and top_p. A result's signature gives each as ``provider``, and it is not official.
        latency_seconds: How long the request took. vocaleval measures it, and sets it itself.
        asr_usage: A cascade's counts for its transcript, with ``reused`` if it was made earlier.
        transcript: The words that a cascade heard, with a line for each clip.

    Examples:
        >>> reply = vocaleval.Reply("It incr", "length", usage={"output_tokens": 2})
        >>> reply.text, reply.finish_reason
        ('It incr', 'length')
    """

    text: str
    finish_reason: Literal["stop", "length", "blocked"] = "stop"
    heard_seconds: float | None = None
    usage: dict[str, int] = field(default_factory=dict)
    raw: str | None = None
    scores: dict[str, float] | None = None
    joined: bool = False
    choice_scores: dict[str, float] | None = None
    reasoning: str | None = None
    caveat: str | None = None
    served_model: str | None = None
    ignored: list[str] | None = None
    latency_seconds: float | None = None
    asr_usage: dict[str, int] | None = None
    transcript: str | None = None


@dataclass(frozen=True)
class Response:
    """One row of ``responses.jsonl``: an item's reply, or the reason that it has none.

    ``latency_seconds`` is the time of the attempt that brought the reply, if it was made alone.
    ``model_seconds`` is the row's share of the model's time, over all its attempts. A ``shared``
    row was copied from another task, and has neither. In a listening study, an item has a row for
    each ``listener``.
    """

    id: str
    response: str | None
    error: str | None = None
    audio_seconds: float | None = None
    heard_seconds: float | None = None
    supplied_seconds: float | None = None
    finish_reason: str | None = None
    retried: bool = False
    joined: bool = False
    latency_seconds: float | None = None
    usage: dict[str, int] = field(default_factory=dict)
    raw: str | None = None
    scores: dict[str, float] | None = None
    choice_scores: dict[str, float] | None = None
    audio_hash: str | None = None
    request_hash: str | None = None
    audio_condition: str | None = None
    condition_hash: str | None = None  # Of the samples that a user's function gave.
    reasoning: str | None = None
    reasoning_budget: int | None = None
    caveat: str | None = None
    spans: list[list[float | None] | None] | None = None
    served_model: str | None = None
    ignored: list[str] | None = None
    model_seconds: float | None = None
    asr_usage: dict[str, int] | None = None
    shared: bool | None = None
    transcript: str | None = None
    listener: str | None = None

    @property
    def key(self) -> str:
        """What no other row of a journal has."""
        return f"{self.id} of {self.listener}" if self.listener else self.id

    def stored(self) -> dict[str, Any]:
        """Return the row as it is stored."""
        values = {key: getattr(self, key) for key in RESPONSE_KEYS}
        return {k: v for k, v in values.items() if v is not None or k not in _OPTIONAL_KEYS}

    @property
    def failed(self) -> bool:
        """True if there was no reply. The next run asks the item again."""
        return self.error is not None

    @property
    def only_reasoned(self) -> bool:
        """True if the whole budget went on reasoning, so that there is no answer."""
        is_empty = not (self.response or "").strip()
        return self.finish_reason == "length" and self.reasoning is not None and is_empty

    @property
    def cut(self) -> bool:
        """True if the model answered without hearing all the audio that it was given."""
        supplied = self.supplied_seconds or self.audio_seconds
        if self.failed or supplied is None or self.heard_seconds is None:
            return False
        return self.heard_seconds < supplied


def in_words(parts: Iterable[object], transcripts: Iterable[str]) -> tuple[str]:
    """Return a prompt's parts as one text, with each clip's transcript in the clip's place."""
    quoted = (f'Transcript of the audio: "{text}"' if text else _NO_WORDS for text in transcripts)
    return ("\n".join(part if isinstance(part, str) else next(quoted) for part in parts),)


def _joined_text(parts: Iterable[object]) -> str:
    return "\n".join(part for part in parts if isinstance(part, str))
