"""The keys of a task file, which are also the keywords in Python. Each is one field."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    StringConstraints,
    ValidationError,
)

from vocaleval._errors import InputError, unknown_name
from vocaleval.loaders.speakers import NO_CLUSTERS
from vocaleval.loaders.tables import normalise_name
from vocaleval.metrics.labels import label_key

# A name is a folder's on any system, and a part of the signature.
_FORBIDDEN_IN_NAME = re.compile(r'^[.-]|[/\\:*?"<>|@=\[\]]|\.$|^.{81}')
_ONLY_FOR = {
    "choices": ("choice", "multilabel"),
    "aliases": ("choice", "multilabel"),
    "options": ("choice",),
    "words_label": ("choice",),
    "scale": ("rating",),
    "system": ("rating",),
}


def _folder_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    if _FORBIDDEN_IN_NAME.search(name) or not name.isprintable():
        raise ValueError
    return name


def _in_order(values: Any) -> list[Any]:
    """Take numbers as text, and refuse a set, whose order would change from run to run."""
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise ValueError
    return [str(value) if isinstance(value, int | float) else value for value in values]


def _listed(values: Any) -> list[Any]:
    return _in_order(values.split(",") if values and isinstance(values, str) else values or [])


def _clips(value: Any) -> Any:
    return _listed(value) if isinstance(value, str) and "," in value and "{" not in value else value


def _side(value: Any) -> Any:
    return {"left": 0, "right": 1}.get(str(value).lower(), value)


def _cluster_column(value: Any) -> Any:
    return NO_CLUSTERS if str(value).lower() in ("false", "off", "no") else value


def _by_alias(given: Any) -> dict[str, Any]:
    """Take ``{alias: label}`` or ``{label: [alias, ...]}``, and return the first form."""
    if not isinstance(given, Mapping):
        raise ValueError
    labels: dict[str, Any] = {}
    for key, value in given.items():
        is_listed = isinstance(value, list | tuple)
        for pair in ((alias, key) for alias in value) if is_listed else [(key, value)]:
            alias, label = _in_order(pair)
            if labels.setdefault(str(alias), label) != label:
                raise ValueError
    return labels


def _ascending(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError
    return ends


def _type_name(value: Any) -> str:
    return re.sub(r"[\W_]", "", str(value)).lower()


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Column = Annotated[Text, AfterValidator(normalise_name)]
Place = Annotated[Text, AfterValidator(lambda text: text if "{" in text else normalise_name(text))]
Places = Annotated[list[Place], Field(min_length=1), BeforeValidator(_in_order)]
Columns = Annotated[list[Column], BeforeValidator(_listed)]
Channel = Annotated[
    Annotated[int, Field(ge=0)] | Annotated[Column, Field(pattern=r"[^\W\d]")],
    Field(union_mode="left_to_right"),
]


class Keys(BaseModel, extra="forbid", frozen=True, defer_build=True):
    """``choice_task`` describes each key. Its ``description`` here ends "<key> must be"."""

    name: Annotated[Text, AfterValidator(_folder_name)] = Field(
        description="up to 80 letters, digits, spaces, hyphens and underscores, to name a folder"
    )
    type: Annotated[Literal["choice", "rating", "multilabel"], BeforeValidator(_type_name)] = Field(
        "choice", description="choice, rating or multilabel"
    )
    data: Any = None
    prompt: Text = Field(description="text, in quotes if it starts with a brace")
    label: Column = Field("label", description="the name of a column")
    words_label: Column | None = Field(None, description="the name of a column")
    choices: Annotated[list[Text], Field(min_length=2), BeforeValidator(_in_order)] | None = Field(
        None, description="a list of two labels or more, as in [calm, angry, 'other: unsure']"
    )
    options: Columns = Field([], description="a column of lists, or a list of columns")
    aliases: Annotated[dict[Text, Text], BeforeValidator(_by_alias)] = Field(
        {}, description="one label for each alias, as in {excited: happy} or {happy: [exc, joy]}"
    )
    scale: Annotated[list[FiniteFloat], AfterValidator(_ascending)] | None = Field(
        None, description="the lowest rating and the highest, as in [1, 5]"
    )
    system: Column | None = Field(None, description="the name of a column, or none")
    metric: Column | None = Field(None, description="the name of a metric")
    audio: Annotated[Place | Places | None, BeforeValidator(_clips)] = Field(
        None, description="a column, a list of columns, or a pattern such as 'clip{id}.wav'"
    )
    start: Column | None = Field(None, description="the name of a column, or none")
    end: Column | None = Field(None, description="the name of a column")
    duration: Column | None = Field(None, description="the name of a column")
    channel: Annotated[Channel | None, BeforeValidator(_side)] = Field(
        None, description="a number from 0, left, right, a column, or none"
    )
    fields: Text | None = Field(None, description="a pattern such as '{speaker}_{label}.wav'")
    cluster_by: Annotated[Column | None, BeforeValidator(_cluster_column)] = Field(
        None, description="the name of a column, or none"
    )
    breakdowns: Columns = Field([], description="a list of columns, as in [accent, region]")
    split: Text | None = Field(None, description="the name of a split")

    @property
    def system_column(self) -> str | None:
        """The column of systems, if there is one."""
        return None if self.system == "none" else self.system

    @property
    def answer_columns(self) -> list[str]:
        """The columns beside the label that the answers need."""
        return [*self.options, *filter(None, [self.system_column, self.words_label])]

    @classmethod
    def validated(cls, values: Mapping[str, Any], place: Callable[[str], str]) -> Self:
        """Check the keys. One that is None has its default, and ``place`` says where a key is."""
        given = {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
        try:
            keys = cls.model_validate(given)
        except ValidationError as error:
            # A misspelt key is the cause of the missing one.
            key = str(min(error.errors(), key=lambda e: e["type"] == "missing")["loc"][0])
        else:
            for key, fault in keys._conflicts():
                raise InputError(f"{place(key)}{fault}")
            return keys
        if key not in cls.model_fields:
            fault = str(unknown_name("key", key, cls.model_fields))
        elif key not in given:
            fault = f"The task has no {key}. Add the key {key!r}."
        else:
            expected = cls.model_fields[key].description
            fault = f"{key} is {reprlib.repr(given[key])}, but must be {expected}."
        raise InputError(f"{place(key)}{fault}")

    def _conflicts(self) -> Iterator[tuple[str, str]]:
        """Yield each key that does not fit the others, and what to do about it."""
        for key, types in _ONLY_FOR.items():
            if getattr(self, key) and self.type not in types:
                yield key, f"{key} needs `type: {' or '.join(types)}`. Set that, or remove {key}."
        if self.type == "rating" and not self.scale:
            yield "type", "A rating needs its scale. Add one, as in `scale: [1, 5]`."
        if self.options and (self.choices or self.aliases):
            yield "options", "Rows with options share no labels. Remove choices and aliases."
        if self.words_label == self.label:
            yield "words_label", "words_label is the label's own column. Name a second one."
        choices = set(map(label_key, self.choices or ()))
        labels = choices | set(map(label_key, self.aliases.values()))
        for alias, label in self.aliases.items():
            if choices and label_key(label) not in choices:
                yield "aliases", f"{label!r} has an alias, but is not among the choices. Add it."
            if label_key(alias) in labels - {label_key(label)}:
                yield "aliases", f"{alias!r} is both a label and an alias. Make it one of them."
