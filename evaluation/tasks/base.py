"""What a benchmark must supply."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from vocaleval.evaluation.messages import Decoding, Question, Response, Retry
from vocaleval.loaders.release import Item, Release
from vocaleval.loaders.selection import balanced_order
from vocaleval.loaders.sources import Data
from vocaleval.loaders.tables import Row


@dataclass(frozen=True)
class Scores:
    """What a task makes of replies. ``details`` holds figures that are not official keys."""

    metrics: dict[str, Any]
    breakdowns: dict[str, Any]
    details: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class Submission:
    """A file of replies, matched to the data.

    Attributes:
        items: All that the file should have answered, absent ones included.
        rows: Its replies by item id.
        prompt: ``official`` if the file shows that it was, else ``other`` or ``unknown``.
        departures: Other ways in which it is not the official protocol.
        parser: The task's name for the parser that its replies need.
        model: The model, if the file names it.
    """

    items: list[Item]
    rows: dict[str, Response]
    prompt: str = "unknown"
    departures: list[str] = field(default_factory=list)
    parser: str = "main"
    model: str | None = None


@dataclass(frozen=True)
class ScoreTable:
    """A result as people read it."""

    columns: list[str]
    rows: list[list[str]]
    total: list[str]
    note: str


class Task(ABC):
    """Joins a loader, a prompt, a parser and a metric. It knows no model.

    Attributes:
        name: The name on the command line.
        credit: Whom to credit wherever its audio is shown or exported.
        data_version: The pinned revision of its official data, as signatures give it.
        balance_by: The columns that a limited run is spread over, most important first.
        cluster_by: The column whose items are not independent of each other.
        decoding: The official decoding.
        retry: The official second attempt, if there is one.
        parser_version: Raised whenever a reply could be read differently.
        file_columns: The columns that a file of replies needs, each under any of its names.
    """

    name: str
    credit: str
    data_version: str
    balance_by: tuple[str, ...]
    cluster_by: str
    decoding: Decoding
    retry: Retry | None = None
    parser_version: int
    file_columns: tuple[tuple[str, ...], ...]

    @abstractmethod
    def open(self, data: Data) -> Release:
        """Read a release's index, by default the official one's."""

    def references(self, data: Data) -> Release:
        """Return what scoring needs, which may be less than ``open`` reads."""
        return self.open(data)

    @abstractmethod
    def question(self, item: Item) -> Question:
        """Return what to ask about an item."""

    @abstractmethod
    def match(self, rows: Sequence[Row], release: Release, categories: Sequence[str]) -> Submission:
        """Match the rows of a user's file to the items of some categories, or of any."""

    @abstractmethod
    def score(self, items: Sequence[Item], rows: Mapping[str, Response], parser: str) -> Scores:
        """Score the items. One without a row has no answer."""

    @abstractmethod
    def table(self, metrics: Mapping[str, Any], breakdowns: Mapping[str, Any]) -> ScoreTable:
        """Lay a result out beside its reference points."""

    def select(self, release: Release, categories: Sequence[str], limit: int | None) -> list[Item]:
        """Return the chosen items, in an order of which every prefix is balanced."""
        items = release.in_categories(categories)
        return list(islice(balanced_order(items, self.balance_by, self.cluster_by), limit))

    def prompt_hash(self, release: Release) -> str:
        """Hash every distinct prompt, with the places of its audio."""
        prompts = {
            ascii((q.system, [part if isinstance(part, str) else None for part in q.parts]))
            for q in map(self.question, release.items)
        }
        return hashlib.sha256("\n".join(sorted(prompts)).encode()).hexdigest()
