"""From a question to a request with its audio, and from the reply to a stored row."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, fields, replace

from vocaleval.evaluation.core.requests import Question, Reply, Request, Response, Retry
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.loaders import playback
from vocaleval.loaders.audio import Clip, audio_hash
from vocaleval.loaders.dataset import AudioFile
from vocaleval.loaders.sources import Source

_STORED_AS_THEY_ARE = {entry.name for entry in fields(Reply)} - {"text", "heard_seconds", "usage"}


@dataclass(frozen=True)
class RequestJob:
    """A request, and the start of its row, which the model must not see.

    ``spent`` counts the tokens of an earlier attempt.
    """

    request: Request
    row: Response
    spent: dict[str, int] = field(default_factory=dict)

    @property
    def audio_bytes(self) -> int:
        """The memory that its samples take."""
        return sum(clip.samples.nbytes for clip in self.request.audio)

    def second_attempt(self, retry: Retry, spent: dict[str, int]) -> "RequestJob":
        """Return the protocol's retry, given the tokens that the first attempt used."""
        decoding = replace(self.request.decoding, max_new_tokens=retry.max_new_tokens)
        return RequestJob(
            replace(self.request, decoding=decoding), replace(self.row, retried=True), spent
        )

    def with_room(self, budget: int) -> "RequestJob":
        """Return the job with further tokens for reasoning."""
        own = self.request.decoding
        decoding = replace(own, max_new_tokens=own.max_new_tokens + budget, reasoning_budget=budget)
        request = replace(self.request, decoding=decoding)
        return RequestJob(request, replace(self.row, reasoning_budget=budget), self.spent)

    def failed(self, error: str) -> Response:
        """Return the row of a request that got no reply."""
        return replace(self.row, error=error, heard_seconds=0.0, usage=self.spent)

    def answered(self, reply: Reply) -> Response:
        """Return the row of a reply."""
        values = {name: getattr(reply, name) for name in _STORED_AS_THEY_ARE}
        heard = self.row.supplied_seconds if reply.heard_seconds is None else reply.heard_seconds
        return replace(
            self.row,
            response=reply.text,
            heard_seconds=heard,
            usage=summed(self.spent, reply.usage),
            **values,
        )


#: Yields each job that one question needs, is sent its row, and returns the question's final row.
Attempts = Generator[RequestJob, Response, Response]


def summed(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    """Add up the token counts of two attempts."""
    return {key: first.get(key, 0) + second.get(key, 0) for key in first | second}


@dataclass(frozen=True)
class LoadedAudio:
    """Clips as the protocol plays them, their length before any cut, and their files' hash.

    ``condition_hash`` is that of the samples, if a user's function has changed them.
    """

    clips: list[Clip]
    whole_seconds: float
    hash: str
    condition: str | None = None
    condition_hash: str | None = None


def load_audio(audio: Sequence[AudioFile | Clip], source: Source) -> LoadedAudio:
    """Fetch, decode, cut and change audio files. A clip made in memory is played as it is."""
    whole, hashed = playback.play(source, audio)
    clips, name, is_own = [], None, False
    for part, clip in zip(audio, whole, strict=True):
        heard = clip if isinstance(part, Clip) else clip.between(0, part.most_seconds)
        if isinstance(part, AudioFile) and part.condition:
            heard = part.condition.apply(heard)
            name, is_own = part.condition.name, part.condition.is_own
        clips.append(heard)
    samples = audio_hash(clip.samples.tobytes() for clip in clips) if is_own else None
    return LoadedAudio(clips, sum(clip.duration_seconds for clip in whole), hashed, name, samples)


def decoded_bytes(question: Question, source: Source) -> int:
    """Estimate the memory that it takes to load a question's audio."""
    return sum(playback.decoding_bytes(source, clip) for clip in question.audio_files)


def load_job(question: Question, work: Workload) -> RequestJob:
    """Load a question's audio, and put it in the request in place of the files' names."""
    audio = load_audio(question.audio, work.source)
    row = Response(
        question.id,
        None,
        audio_seconds=audio.whole_seconds,
        supplied_seconds=sum(clip.duration_seconds for clip in audio.clips),
        audio_hash=audio.hash,
        request_hash=question.request_hash(work.source, work.decoding),
        spans=question.spans,
        audio_condition=audio.condition,
        condition_hash=audio.condition_hash,
    )
    return RequestJob(question.request(audio.clips, work.decoding), row)
