"""A benchmark's data as every other part sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval.loaders.sources import Source
from vocaleval.loaders.tables import normalise_name


@dataclass(frozen=True, slots=True)
class Item:
    """One thing to ask about.

    Attributes:
        id: Unique within the task.
        files: Its audio, as names within the release.
        columns: Its row in ``load_dataset``, less ``id`` and ``audio``.
    """

    id: str
    files: tuple[str, ...]
    columns: dict[str, Any]


@dataclass(frozen=True)
class Release:
    """The items of one benchmark, and where their audio is.

    Attributes:
        source: The folder or Hub commit.
        items: In the release's own order.
        fingerprint: Names the content, wherever it is kept.
        difference: Why this is not the official release, or None if it is.
    """

    source: Source
    items: list[Item]
    fingerprint: str
    difference: str | None

    def in_categories(self, categories: Sequence[str]) -> list[Item]:
        """Return the items of these categories, or all of them if none is named."""
        if not categories:
            return self.items
        known = dict.fromkeys(item.columns.get("category") for item in self.items)
        if None in known:
            raise InputError("This task has no categories. Leave out --category.")
        wanted = dict.fromkeys(normalise_name(str(name)) for name in categories)
        for name in wanted:
            if name not in known:
                raise unknown_name("category", name, map(str, known))
        return [item for item in self.items if item.columns["category"] in wanted]
