"""Integer labels, which mean nothing until ``label_names`` says what they stand for."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from vocaleval._errors import InputError

LabelNames = dict[int, str]

_NAMES_HINT = "Give a list of names in the order of their ids, a ClassLabel, or an id2label dict."


def read_names(given: Any) -> LabelNames | None:
    """Return each id's name, from a list, an ``id2label``, or a ``ClassLabel`` or list of one."""
    if given is None:
        return None
    feature = getattr(given, "feature", given)
    names = feature.names if hasattr(feature, "int2str") else feature
    if isinstance(names, Mapping):
        pairs = list(names.items())  # A config read as JSON has its ids as text.
    elif isinstance(names, Iterable) and not isinstance(names, str | Set):
        pairs = list(enumerate(names))
    else:
        pairs = []
    if not pairs or not all(str(at).isdecimal() and isinstance(name, str) for at, name in pairs):
        raise InputError(f"label_names is {given!r:.80}. {_NAMES_HINT}")
    if len(pairs) > 1 and len({name for _, name in pairs}) == 1:
        raise InputError(f"label_names gives every id the name {pairs[0][1]!r}. {_NAMES_HINT}")
    return {int(at): str(name) for at, name in pairs}


def has_ids(value: Any, where: str) -> bool:
    """Tell whether a label, or a list of labels, has integers. Refuse any other kind of number."""
    if isinstance(value, list):
        found = [has_ids(entry, where) for entry in value]  # Every entry is checked.
        return any(found)
    if isinstance(value, bool | float):
        raise InputError(
            f"{where} is {value!r}, a {type(value).__name__}. Give text, or integer ids with "
            "label_names=. Take argmax(-1) of logits, and give None for a failed generation."
        )
    if isinstance(value, int) and value < 0:
        raise InputError(
            f"{where} is {value}, which marks padding or a missing label. Decode token ids to "
            "text, remove unlabelled rows, and give None for a failed generation."
        )
    return isinstance(value, int)


def named(
    value: Any, where: str, names: LabelNames | None, label_of: Callable[[str, str], str]
) -> Any:
    """Replace each id in a label, or in a list of labels, by the benchmark's label.

    Args:
        value: What ``has_ids`` accepted.
        where: Its position, for errors.
        names: What ``read_names`` returned.
        label_of: Returns the benchmark's spelling of a name, and refuses an unknown one.
    """
    if isinstance(value, list):
        if names and len(value) == len(names) and all(entry in (0, 1) for entry in value):
            raise InputError(f"{where} is {value}, which looks one-hot. Give the labels' ids.")
        return [named(entry, where, names, label_of) for entry in value]
    if not isinstance(value, int):
        return value
    if names is None:
        raise InputError(f"{where} is {value}, and integer labels need label_names=. {_NAMES_HINT}")
    if value not in names:
        raise InputError(
            f"{where} is {value}, but the {len(names)} label_names have ids from {min(names)} to "
            f"{max(names)}. Name every id, or decode token ids to text."
        )
    return label_of(names[value], f"{where} is {value}, so label_names[{value}]")
