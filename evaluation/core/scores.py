"""What a scorer takes and returns, and the summary that is stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vocaleval.evaluation.core.display import Plot, Statement
from vocaleval.evaluation.core.requests import PROVIDERS_OWN, SAMPLING, Response
from vocaleval.evaluation.core.signature import Signature
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.speakers import Clusters, clusters_of
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics


@dataclass(frozen=True)
class Judgement:
    """A judge's verdicts by item id, and the judge's ``id``, ``name`` and settings."""

    verdicts: Mapping[str, Any]
    judge: dict[str, Any]


@dataclass(frozen=True)
class Predictions:
    """One model's replies, matched to a dataset's items.

    Attributes:
        items: The items to score. By a benchmark's own rule, some may have no reply.
        rows: The replies, by item id.
        parsed: Answers that a file gives already parsed. They are scored in place of the replies.
        swapped: The ids of pairs that were presented in the other order.
        prompt: Where the prompt came from, as ``Prompt.origin`` says, or ``unknown``.
        decoding: The decoding settings of our own run. None for another tool's file.
        precision: The precision that the model computed in, if it ran locally.
        parser: The name of the parser that the replies need, if not the scorer's own.
        model: The model's name, if it is known.
        deviations: Other deviations from the official protocol.
        caveats: What readers should know, though it is no deviation.
        controls: The model's ``generation_args`` and the like, by the option's name.
        stripped: How many replies had their reasoning removed for this score.
        judgement: The verdicts, for a task that has a judge.
        request: The hash of how another tool's file says that it departs from the protocol.
        asked: All the items that were to be answered, if some are left out of ``items``.
        is_partial: The user chose to score only the items that got a reply.
        is_unchecked: Replies of several launches are mixed, on the user's word that one model
            gave them.
        listeners: If people answered, each one's own predictions. ``rows`` then lists an item's
            answers for display.
    """

    items: list[Item]
    rows: Mapping[str, Response]
    parsed: Mapping[str, Any] | None = None
    swapped: Collection[str] = ()
    prompt: str = "unknown"
    decoding: Mapping[str, Any] | None = None
    precision: str | None = None
    parser: str | None = None
    model: str | None = None
    deviations: Sequence[str] = ()
    caveats: Sequence[str] = ()
    judgement: Judgement | None = None
    controls: Mapping[str, Any] = field(default_factory=dict)
    stripped: int = 0
    request: str | None = None
    asked: Sequence[Item] = ()
    is_partial: bool = False
    is_unchecked: bool = False
    listeners: Mapping[str, "Predictions"] = field(default_factory=dict)

    @property
    def selection(self) -> Sequence[Item]:
        """The items that a result speaks for: all that were asked, unless it is partial."""
        return self.items if self.is_partial else self.asked or self.items

    @property
    def held_decoding(self) -> Mapping[str, Any] | None:
        """The decoding, in which each setting that the provider ignored is given as its own."""
        if self.decoding is None:
            return None
        ignored = sorted({name for row in self.rows.values() for name in row.ignored or ()})
        void = ("do_sample", "temperature", "top_p") if SAMPLING in ignored else ()
        held = {name: value for name, value in self.decoding.items() if name not in void}
        return held | dict.fromkeys(ignored, PROVIDERS_OWN)

    def has_reply(self, item: Item) -> bool:
        """Tell whether the model answered an item, even if with nothing."""
        return item.id in self.rows and not self.rows[item.id].failed

    def clusters(self, cluster_by: str | None = None) -> Clusters:
        """Join the items that share a speaker or a recording."""
        rows = (self.rows.get(item.id) for item in self.items)
        return clusters_of(
            self.items, cluster_by, (row.audio_hash if row else None for row in rows)
        )

    def row(self, item: Item) -> Response:
        """Return an item's row. An absent row has neither a reply nor an error."""
        return self.rows.get(item.id) or Response(item.id, None)

    def reply(self, item: Item) -> str | None:
        """Return an item's reply, or None if its request failed or its row is absent."""
        return None if (row := self.row(item)).failed else row.response


class ItemScore(NamedTuple):
    """How one item was scored.

    Attributes:
        prediction: The parsed reply as text, or None if there is none.
        label: The reference answer as text, or None if there is none.
        correct: None if a single item cannot be right or wrong, as with a rating.
        accepted: The choices that count as correct, for a task with fixed choices.
        statements: For an open-ended answer, the lists to show side by side, by their headings.
        topics: The kinds of issue that the reference names, where it has no ``accepted`` choices.
        faults: For an answer that is right or wrong only beside others, what is wrong with it.
    """

    prediction: str | None
    label: str | None
    correct: bool | None
    accepted: Sequence[str] = ()
    statements: Mapping[str, Sequence[Statement]] | None = None
    topics: Sequence[str] = ()
    faults: Sequence[str] | None = None


def choice_score(prediction: str | None, *accepted: str) -> ItemScore:
    """Score an item whose prediction is correct if it is any of the accepted choices."""
    return ItemScore(prediction, " or ".join(accepted), prediction in accepted, accepted)


@dataclass(frozen=True)
class Scores:
    """Everything that a scorer computes. Analysis and reports read it, and never score again.

    Attributes:
        metrics: The official scorer's keys.
        items: Each item's score by id, in the order of ``Predictions.items``.
        statistics: The sufficient statistics of each metric that gets an interval.
        groups: By column, the positions of the items with each value. Each group gets an
            interval and diagnostics of its own.
        item_metric: The metric that is a mean of the items' own scores, if groups get gaps in it.
        strata: For those gaps, each item's label, or the band of the scale that it lies in.
        breakdowns: The metrics for parts of the data, as ``by_<column>``.
        details: Figures that are not official keys.
        warnings: What a reader should know.
        deviations: Deviations of the scoring itself from the official protocol.
        signature: The settings of the scoring that can change the number.
        findings: The task's own signs that the model did not listen, by name.
        diagnostics: The figures behind those.
        plots: Plots that need the items, and so cannot be drawn from a stored summary.
        answers: If people answered, the score of each answer, by its item's id and its listener.
            ``items`` then has each item's commonest answer.
    """

    metrics: dict[str, Any]
    items: dict[str, ItemScore]
    statistics: dict[str, ClusteredStatistics] = field(default_factory=dict)
    groups: Mapping[str, Mapping[str, Sequence[int]]] = field(default_factory=dict)
    item_metric: str | None = None
    strata: Sequence[object] = ()
    breakdowns: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    deviations: Sequence[str] = ()
    signature: dict[str, str] = field(default_factory=dict)
    findings: dict[str, str] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    plots: Sequence[Plot] = ()
    answers: Mapping[str, Mapping[str, ItemScore]] = field(default_factory=dict)


@dataclass(frozen=True)
class Summary:
    """The nine fields of ``results.json``. ``vocaleval.Result`` describes them."""

    task: str
    model: str | None
    metrics: dict[str, Any]
    breakdowns: dict[str, Any]
    intervals: dict[str, list[float]]
    details: dict[str, Any]
    signature: str
    official: bool
    warnings: list[str]


def signature_of(summary: Summary) -> Signature:
    """Return a summary's signature as a value."""
    return Signature.parse(summary.signature)
