"""The keys of a task file, which are the arguments of ``choice_task``. Each is one field."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
)

from vocaleval._errors import InputError, unknown_name
from vocaleval.loaders.speakers import NO_CLUSTERS
from vocaleval.loaders.tables import normalise_name

# A name is a folder's on any system, and a part of the signature.
_FORBIDDEN_IN_NAME = re.compile(r'^[.-]|[/\\:*?"<>|@=\[\]]|\.$|^.{81}')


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


def _cluster_column(value: Any) -> Any:
    return NO_CLUSTERS if str(value).lower() in ("false", "off", "no") else value


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Column = Annotated[Text, AfterValidator(normalise_name)]


class Keys(BaseModel, extra="forbid", frozen=True, defer_build=True):
    """``choice_task`` describes each key. Its ``description`` here ends "<key> must be"."""

    name: Annotated[Text, AfterValidator(_folder_name)] = Field(
        description="up to 80 letters, digits, spaces, hyphens and underscores, to name a folder"
    )
    data: Any = None
    prompt: Text = Field(description="text, in quotes if it starts with a brace")
    label: Column = Field("label", description="the name of a column")
    choices: Annotated[list[Text], Field(min_length=2), BeforeValidator(_in_order)] | None = Field(
        None, description="a list of two labels or more, as in [calm, angry, 'other: unsure']"
    )
    audio: Column | None = Field(None, description="the name of a column")
    cluster_by: Annotated[Column | None, BeforeValidator(_cluster_column)] = Field(
        None, description="the name of a column, or none"
    )
    breakdowns: Annotated[list[Column], BeforeValidator(_listed)] = Field(
        [], description="a list of columns, as in [accent, region]"
    )
    split: Text | None = Field(None, description="the name of a split")

    @classmethod
    def validated(cls, values: Mapping[str, Any], place: Callable[[str], str]) -> Self:
        """Check the keys. One that is None has its default, and ``place`` says where a key is."""
        given = {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            # A misspelt key is the cause of the missing one.
            key = str(min(error.errors(), key=lambda e: e["type"] == "missing")["loc"][0])
        if key not in cls.model_fields:
            fault = str(unknown_name("key", key, cls.model_fields))
        elif key not in given:
            fault = f"The task has no {key}. Add the key {key!r}."
        else:
            expected = cls.model_fields[key].description
            fault = f"{key} is {reprlib.repr(given[key])}, but must be {expected}."
        raise InputError(f"{place(key)}{fault}")
