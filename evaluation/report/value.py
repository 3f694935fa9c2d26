"""``Report``: all that the terminal, the page, the figures, a notebook and the Space are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from vocaleval.evaluation.core.display import Plot, Table
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.report.command import Command
from vocaleval.evaluation.runs.load import TaskRun


@dataclass(frozen=True)
class Topic:
    """The part of a page that holds one kind of experiment.

    Attributes:
        name: Its anchor, and the start of its figures' names.
        title: A word or two, for the link to it.
        question: What the experiment asks, for its heading.
        about: How to read its plots.
    """

    name: str
    title: str
    question: str = ""
    about: str = ""


class Verdict(NamedTuple):
    """A conclusion as a sentence, and whether it speaks for the model."""

    text: str
    is_favourable: bool


class Twins(NamedTuple):
    """An item of a clean run, and each condition to play it under, if any, with its answer."""

    run: TaskRun
    item: str
    versions: Sequence[tuple[str | None, str | None]]


class Mark(TypedDict):
    """One category's accuracy, with all that is needed to set it beside those of other results.

    ``content`` is the model's fingerprint, and ``base`` that of the model under any adapter.
    ``setting`` is a hash of the clips, and of how the model was asked about them.
    """

    task: str
    base: str
    category: str
    setting: str
    role: str
    model: str
    content: str
    chance: float | None
    accuracy: float
    interval: list[float] | None


@dataclass(frozen=True)
class Report:
    """A result, laid out.

    Attributes:
        title: What was measured, and on how much.
        document: The stored result, which is also what ``--json`` prints.
        signature: Everything but the model that can change its numbers.
        tables: The main one first.
        plots: A terminal leaves these out.
        verdict: Its conclusion, if it has just one.
        notes: Lines that follow the tables.
        warnings: What a reader should know.
        meanings: A sentence on each metric or term that its tables and plots may name.
        leads_with_plots: A page shows the plots first, and folds long tables away.
        command: What repeats the work.
        twins: Versions of one clip, which a page plays side by side.
        marks: Its accuracies that a page may draw beside those of other results.
        preface: What a page says before the numbers.
    """

    title: str
    document: Mapping[str, Any]
    signature: Signature | None
    tables: Sequence[Table]
    plots: Sequence[Plot] = ()
    verdict: Verdict | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    meanings: Mapping[str, str] = field(default_factory=dict)
    leads_with_plots: bool = False
    command: Command | None = None
    twins: Twins | None = None
    marks: Sequence[Mark] = ()
    preface: str = ""

    @property
    def task(self) -> str:
        """The name of the task that it is about, if it is signed."""
        return self.signature.task if self.signature else ""
