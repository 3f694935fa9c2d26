"""The hashes and seeds that stored runs depend on.

What is hashed is written out here, field by field, so that adding a field elsewhere changes no
seed and stops no run from resuming.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vocaleval.loaders.audio import Clip
from vocaleval.loaders.dataset import AudioFile
from vocaleval.loaders.sources import Source

Part = str | AudioFile | Clip


def request_hash(
    source: Source,
    system: str | None,
    parts: Sequence[Part],
    has_schema: bool,
    decoding: Mapping[str, Any],
    choices: Sequence[Sequence[str]],
) -> str:
    """Hash a request whatever its task and id, so that one which tasks share is asked once."""
    content = (str(source), system, tuple(map(_part, parts)), has_schema, decoding)
    return digest((*content, *choices))[:24]


def request_seed(
    decoding: Mapping[str, Any], system: str | None, text: str, clips: Iterable[Clip]
) -> int:
    """Derive a 56-bit seed from a request's decoding, text and samples."""
    hashed = hashlib.sha256(repr((decoding, system, text)).encode())
    for clip in clips:
        hashed.update(clip.samples.ravel().data)
    return int.from_bytes(hashed.digest()[:7], "big")


def prompt_hash(prompts: Iterable[tuple[str | None, Sequence[Part]]]) -> str:
    """Hash every distinct pair of a system prompt and parts, with the positions of their audio."""
    distinct = {
        ascii((system, [part if isinstance(part, str) else None for part in parts]))
        for system, parts in prompts
    }
    return hashlib.sha256("\n".join(sorted(distinct)).encode()).hexdigest()


def judge_job_id(system: str, document: str) -> str:
    """Name a judge's job by its two messages."""
    return digest((system, document))[:24]


def digest(content: object) -> str:
    """Return the SHA-256 of plain values, such as strings and lists of them."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def _part(part: Part) -> object:
    if isinstance(part, str):
        return part
    if isinstance(part, Clip):
        return hashlib.sha256(part.samples.tobytes()).hexdigest(), part.sample_rate
    played: tuple[object, ...] = "AudioFile", part.name, part.span, part.most_seconds
    if part.channel is not None:
        played = (*played, part.channel)
    return (*played, part.condition.name) if part.condition else played
