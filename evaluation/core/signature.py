"""A number's identity: whatever can change it, as a value."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from vocaleval import __version__
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import MISSING_AUDIO, Response

INCOMPLETE, PARTIAL = "incomplete", "partial"
#: The fields of a folder's identity that only suggest which model answers.
CLUES = ("source", "address", "audio format")


@dataclass(frozen=True)
class Signature:
    """A task or an experiment, and its settings by name. It is text only to be shown or stored.

    Examples:
        >>> signature = Signature.parse("vocalgrad|items:all|prompt:official")
        >>> signature.get("items"), str(signature.without("items"))
        ('all', 'vocalgrad|prompt:official')
    """

    name: str
    fields: Mapping[str, str]

    @classmethod
    def of(cls, name: str, fields: Mapping[str, object]) -> "Signature":
        """Sign with today's version. A field that is None does not apply, and is left out."""
        given = {
            key: re.sub(r"[\s|]+", "-", str(value))
            for key, value in fields.items()
            if value is not None
        }
        return cls(name, given | {"version": __version__})

    @classmethod
    def parse(cls, text: str) -> "Signature":
        """Read a stored signature."""
        name, *parts = text.split("|")
        return cls(name, dict(part.partition(":")[::2] for part in parts))

    def __str__(self) -> str:
        return "|".join([self.name, *(f"{key}:{value}" for key, value in self.fields.items())])

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.fields.items())))

    def get(self, field: str) -> str:
        """Return a field, which is empty where it does not apply."""
        return self.fields.get(field, "")

    def without(self, *fields: str) -> "Signature":
        """Return the signature less some fields."""
        return Signature(self.name, {k: v for k, v in self.fields.items() if k not in fields})

    def differences(self, other: "Signature") -> list[str]:
        """Name the fields that differ."""
        return [key for key in {**self.fields, **other.fields} if self.get(key) != other.get(key)]

    @property
    def task(self) -> str:
        """The task's name, which an experiment's follows after ``@``."""
        return self.name.partition("@")[0]

    @property
    def is_incomplete(self) -> bool:
        """True if some requests got no reply. Such a result has no rank and no verdict."""
        return self.get("replies").startswith(INCOMPLETE)

    @property
    def is_partial(self) -> bool:
        """True if the user chose to score the items that got a reply, as a sample."""
        return self.get("replies").startswith(PARTIAL)


def heard_fields(rows: Sequence[Response]) -> dict[str, str | None]:
    """Return the fields that say which audio the model heard, and how much of it."""
    replies = [row for row in rows if not row.failed]
    clips = sorted((row.id, row.audio_hash, str(row.spans)) for row in replies if row.audio_hash)
    cut = [row.heard_seconds or 0 for row in replies if row.cut]
    missing = sum(row.finish_reason == MISSING_AUDIO for row in rows)
    joined, doubtful = sum(row.joined for row in replies), sum(bool(row.caveat) for row in replies)
    audio = {
        f"cut-{len(cut)}-to-{sum(cut):.0f}s": len(cut),
        f"missing-{missing}": missing,
        f"joined-{joined}": joined,
    }
    return {
        "clips": digest(clips)[:7] if clips else None,
        "audio": ",".join(text for text, count in audio.items() if count) or "full",
        "doubtful": str(doubtful) if doubtful else None,
        **condition_fields(rows),
    }


def condition_fields(rows: Iterable[Response]) -> dict[str, str | None]:
    """Name what changed the audio. Only the samples that it gave identify a user's function."""
    replies = [row for row in rows if not row.failed]
    names = sorted({row.audio_condition or "none" for row in replies})
    samples = sorted((row.id, row.condition_hash) for row in replies if row.condition_hash)
    return {
        "condition": ",".join(names) if any(row.audio_condition for row in replies) else None,
        "samples": digest(samples)[:7] if samples else None,
    }


def items_field(ids: Sequence[str], size: int) -> str:
    """Return the field that names a sample of so many items, by their ids or their groups'."""
    return f"{size}-{digest(sorted(ids))[:7]}"


def replies_field(answered: int, asked: int, is_partial: bool = False) -> str | None:
    """Return the field that says how many requests got a reply, unless all did."""
    if answered == asked:
        return None
    return f"{PARTIAL if is_partial else INCOMPLETE}-{answered}-of-{asked}"
