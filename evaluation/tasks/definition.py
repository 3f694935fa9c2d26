"""What a user writes to define a task: the keys of a task file, checked."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.labelled.items import resolve_data
from vocaleval.loaders.labelled.listing import Columns
from vocaleval.loaders.origin import Origin
from vocaleval.loaders.speakers import NO_CLUSTERS
from vocaleval.loaders.tables import normalise_name

#: The keys of a task file, which are the arguments of ``choice_task``.
KEYS = ("name", "data", "prompt", "label", "choices", "audio", "cluster_by", "breakdowns", "split")

# A name is a folder's on any system, and a part of the signature.
_FORBIDDEN_IN_NAME = re.compile(r'^[.-]|[/\\:*?"<>|@=\[\]]|\.$|^.{81}')
_SPLIT_SUFFIX = re.compile(r"([\w.-]+/[\w.-]+(?:@[^\s:]+)?):([\w./-]+)")


@dataclass(frozen=True)
class Definition:
    """A choice task's keys. ``choice_task`` describes them.

    ``folder`` is where the task's relative paths start, and ``file`` is its task file, if any.
    """

    name: str
    data: Any
    prompt: str
    label: str
    choices: list[str] | None
    audio: str | None
    cluster_by: str | None
    breakdowns: list[str]
    split: str | None
    folder: str
    file: str | None = None

    @classmethod
    def checked(cls, keys: dict[str, Any], file: Path | None = None) -> "Definition":
        """Check each key's type, normalise the columns' names, and resolve the data's path."""
        name = unicodedata.normalize("NFC", _text("name", keys.get("name")))
        if _FORBIDDEN_IN_NAME.search(name) or not name.isprintable():
            raise InputError(
                f"The name {name!r:.100} cannot name the task's folder. Use up to 80 letters, "
                "digits, spaces, hyphens and underscores."
            )
        if str(keys.get("cluster_by")).lower() in ("false", "off", "no"):
            keys = keys | {"cluster_by": NO_CLUSTERS}
        optional = {
            key: None if keys.get(key) is None else _text(key, keys[key])
            for key in ("label", "audio", "cluster_by", "split")
        }
        choices = None if keys.get("choices") is None else _texts("choices", keys["choices"])
        if choices is not None and len(choices) < 2:
            raise InputError("choices must list two labels or more, as in [calm, angry].")
        folder = file.resolve().parent if file else Path.cwd()
        definition = cls(
            name=name,
            data=None,
            prompt=_text("prompt", keys.get("prompt")),
            label=normalise_name(optional["label"] or "label"),
            choices=choices,
            audio=optional["audio"] and normalise_name(optional["audio"]),
            cluster_by=optional["cluster_by"] and normalise_name(optional["cluster_by"]),
            breakdowns=list(
                map(normalise_name, _texts("breakdowns", keys.get("breakdowns") or []))
            ),
            split=optional["split"],
            folder=str(folder),
            file=str(file.resolve()) if file else None,
        )
        resolved = definition._on(keys.get("data"), folder)
        if definition.split not in (None, resolved.split):
            raise InputError(
                f"data names the split {resolved.split!r}, and split is {definition.split!r}. "
                "Keep one of them."
            )
        return resolved

    @property
    def columns(self) -> Columns:
        """The columns that the data must have."""
        cluster_by = None if self.cluster_by == NO_CLUSTERS else self.cluster_by
        return Columns(self.label, self.audio, cluster_by, self.breakdowns, self.split)

    def with_data(self, data: Any) -> "Definition":
        """Return the definition on other data, if any is given."""
        origin = Origin.of(data)
        if origin is None or origin.task != self.name:
            return self._on(data, Path.cwd())
        # These are the task's rows from `load_dataset`, which puts the audio in `audio`.
        feature = (data.features or {}).get(self.audio)
        has_own_audio = feature is not None and getattr(feature, "dtype", None) != "string"
        audio = self.audio if has_own_audio else "audio"
        choices = self.choices or origin.choices  # Filtered rows may lack some.
        return replace(self, data=data, audio=audio, choices=choices, split=None)

    def _on(self, data: Any, folder: Path) -> "Definition":
        """Set the data, whose path starts at ``folder``, and any split that its name ends in."""
        if data is None:
            return self
        split = self.split
        match = _SPLIT_SUFFIX.fullmatch(data) if isinstance(data, str) else None
        if match and not (folder / data).exists():
            data, split = match.groups()
        return replace(self, data=resolve_data(data, folder), split=split)

    def stored(self) -> dict[str, Any]:
        """Return the definition as JSON. Data that is in memory has no path to store."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"data": self.data if isinstance(self.data, str) else None}

    @classmethod
    def from_stored(cls, values: Any) -> "Definition":
        """Undo ``stored``."""
        return cls(**{field.name: values[field.name] for field in fields(cls)})


def _text(key: str, value: Any) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InputError(f"The task has no {key}. Add the key {key!r}.")
    if not isinstance(value, str):
        raise InputError(f"{key} must be text, not {type(value).__name__}.")
    return value.strip()


def _texts(key: str, values: Any) -> list[str]:
    if key == "breakdowns" and isinstance(values, str):
        values = values.split(",")
    if isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Sequence):
        raise InputError(f"{key} must be a list, as in [first, second].")
    texts = [str(value).strip() for value in values if isinstance(value, str | int | float)]
    if len(texts) < len(values) or not all(texts):
        raise InputError(
            f"Each entry of {key} must be text, and not empty. In a task file, put an entry with a "
            "colon in quotes."
        )
    return texts
