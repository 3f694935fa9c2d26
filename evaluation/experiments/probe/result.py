"""What ``probe`` returns, and its table and plots of accuracy by depth."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from vocaleval.evaluation.core import layers
from vocaleval.evaluation.core.display import (
    INTERVAL,
    Axis,
    Curves,
    Heatmap,
    HeatmapCell,
    Plot,
    Point,
    Series,
    Table,
    format_interval,
)
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.report.value import Mark, Report, Topic
from vocaleval.evaluation.result import ExperimentResult

if TYPE_CHECKING:
    from pandas import DataFrame

Document = Mapping[str, Any]

_TITLES = {
    layers.LOG_MEL: "log-mel",
    layers.ENCODER: "encoder",
    layers.PROJECTOR: "projector",
    layers.DECODER_AUDIO: "audio positions",
    layers.DECODER_ANSWER: "answer position",
}
_MEANINGS = {
    "log-mel": "The clip's spectrogram, before the model sees it. It is mel in the plots.",
    "encoder": "The part that turns sound into features. Its layers are E0 and up.",
    "projector": "The join that hands those features to the language model. It is proj.",
    "audio positions": "The decoder, or language model, where it holds the clip: D1 and up.",
    "answer position": "The decoder at the end of the prompt, from where it writes its answer.",
    "audio frames": "A probe of the clip's own features, at each depth.",
    "shuffled labels": "A control: the same probe, trained on random labels. Expect chance.",
    "best layer": "The layer that did best on other clips, so that the choice is fair.",
}
_NO_ALIGNMENT = (
    "There is no direction alignment. It needs two categories whose clips come in minimal pairs, "
    "and a sample breaks most pairs up."
)
_MOST_ROWS = 16  # A category with more probes shows only the last layer of each feature.


@dataclass(frozen=True, kw_only=True)
class Probes(ExperimentResult):
    """What ``probe`` found. ``probe.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The model's name.
        signature: Everything but the model that can change the numbers.
        recipe: How the probes were fitted.
        segments: How many stretches of time each layer was pooled into.
        seed: The seed that shuffled the control's labels.
        clips: The number of clips that were tested.
        train_clips: The number in ``train_data``, or None if the probes were cross-validated.
        cluster_unit: What intervals and tests take as independent: speakers, or else recordings.
        probes: Each ``category``, ``feature`` and ``layer``, with its ``accuracy`` and
            ``interval``, and its control's ``shuffled_accuracy`` and ``shuffled_interval``.
        verdicts: Each ``category``, with its ``finding``, that as a sentence in ``verdict``, and
            the ``own_accuracy`` of the model's answers.
        warnings: What a reader should know.
        alignment: For each decoder ``layer``, the ``cosine`` between the directions of a ``first``
            and a ``second`` category, and the fewer of their numbers of minimal ``pairs``.
        marks: The accuracies that a report draws beside those of the model's adapters.
    """

    topic = Topic(
        "probe",
        "Probes",
        "where is the information lost, on its way through the model?",
        "A probe is a simple classifier that tries to read the answer from one layer of the model. "
        "Each point is its accuracy on clips that it was not trained on, from the sound at the "
        "left to the last layer at the right. Where the line falls, information is lost. Bands are "
        "95% intervals. Dashed lines mark chance, and the model's own answers if it gave any. "
        "Cross-validated means that each part of the clips was tested by a probe trained on the "
        "rest.",
    )

    task: str
    model: str
    signature: str
    recipe: str
    segments: int
    seed: int
    clips: int
    train_clips: int | None
    cluster_unit: str
    probes: list[dict[str, Any]]
    verdicts: list[dict[str, Any]]
    warnings: list[str]
    alignment: list[dict[str, Any]] | None = None
    marks: list[Mark] | None = None

    def to_pandas(self) -> "DataFrame":
        """Return a row for each probe."""
        import pandas

        return pandas.DataFrame(self.probes).astype({"layer": "Int64"})

    def as_report(self) -> Report:
        """Lay out each category's probes, as a table and by depth."""
        trained = self.train_clips
        method = f"trained on {trained:,} others" if trained else "cross-validated"
        tables: list[Table] = [_table(self)]
        plots: list[Plot] = [_plot(_probes(self, verdict), verdict) for verdict in self.verdicts]
        if self.alignment:
            table, by_layer, by_pair = _alignment(self.alignment)
            tables.append(table)
            plots += [by_layer, by_pair]
        could_align = len(self.verdicts) > 1 and self.verdicts[0]["own_accuracy"] is not None
        return Report(
            f"{self.task}: probes of {self.model} on {self.clips:,} clips, {method}",
            self.to_dict(),
            Signature.parse(self.signature),
            tables,
            plots,
            notes=[_NO_ALIGNMENT] if could_align and self.alignment == [] else [],
            warnings=self.warnings,
            meanings=_MEANINGS,
            leads_with_plots=True,
            marks=self.marks or (),
        )


def _table(found: Probes) -> Table:
    """Lay out each category's probes beside their controls, with the verdicts as the note."""
    sections = []
    for verdict in found.verdicts:
        probes = _probes(found, verdict)
        if len(probes) > _MOST_ROWS:
            probes = list({probe["feature"]: probe for probe in probes}.values())
        rows = [
            [_name(probe), *_cells(probe, ""), f"{probe['shuffled_accuracy']:.1%}"]
            for probe in probes
        ]
        rows.append(["best layer, chosen on other clips", *_cells(verdict, "best_")])
        if verdict["own_accuracy"] is not None:
            rows.append(["the model's own answers", *_cells(verdict, "own_")])
        names = [verdict["category"], *[""] * (len(rows) - 1)]
        sections.append([[name, *row] for name, row in zip(names, rows, strict=True)])
    note = "\n".join(f"{v['category']}. {v['verdict']}" for v in found.verdicts)
    return Table(["category", "feature", "accuracy", INTERVAL, "shuffled labels"], sections, note)


def _probes(found: Probes, verdict: Document) -> list[Document]:
    return [probe for probe in found.probes if probe["category"] == verdict["category"]]


def _name(probe: Document) -> str:
    title = _TITLES[probe["feature"]]
    return title if probe["layer"] is None else f"{title}, layer {probe['layer']}"


def _cells(figures: Document, prefix: str) -> list[str]:
    return [f"{figures[f'{prefix}accuracy']:.1%}", format_interval(figures[f"{prefix}interval"])]


def _plot(probes: list[Document], verdict: Document) -> Curves:
    audio = [probe for probe in probes if probe["feature"] != layers.DECODER_ANSWER]
    answer = [probe for probe in probes if probe["feature"] == layers.DECODER_ANSWER]

    def points(chosen: list[Document], prefix: str = "") -> list[Point]:
        start = len(audio) - len(chosen)  # The answer position has the decoder's depths.
        return [
            Point(at, p[f"{prefix}accuracy"], None if prefix else p["interval"], _name(p))
            for at, p in enumerate(chosen, start)
        ]

    series = [Series("audio frames", points(audio))]
    if answer:
        series.append(Series("answer position", points(answer)))
    series.append(Series("shuffled labels", points(audio, "shuffled_"), "control"))
    levels = [("chance", verdict["chance"])]
    if verdict["own_accuracy"] is not None:
        levels.append(("model", verdict["own_accuracy"]))
    axis = Axis("depth", 0, len(audio) - 1, _ticks(audio))
    return Curves(verdict["category"], axis, series, levels, verdict["verdict"])


def _alignment(rows: list[dict[str, Any]]) -> tuple[Table, Curves, Heatmap]:
    """Lay out the mean absolute cosine by layer, and each cosine of the last layer."""
    by_layer: dict[int, list[float]] = {}
    for row in rows:
        by_layer.setdefault(row["layer"], []).append(abs(row["cosine"]))
    points, last = [Point(at, fmean(own)) for at, own in by_layer.items()], max(by_layer)
    named = points[::-1][:: 1 + len(points) // 8][::-1]
    note = (
        "A category's direction is its mean state at the answer position for clips that go up, "
        f"less that for their twins that go down, over {min(r['pairs'] for r in rows):,} minimal "
        "pairs or more. A cosine near 1 or -1 means that two categories share one axis."
    )
    cosines = {
        frozenset((row["first"], row["second"])): row["cosine"]
        for row in rows
        if row["layer"] == last
    }
    cells = {pair: HeatmapCell(value, f"{value:.2f}", value) for pair, value in cosines.items()}
    names = list(dict.fromkeys(row[side] for row in rows for side in ("first", "second")))
    grid = {one: [cells.get(frozenset((one, other))) for other in names] for one in names}
    axis = Axis("decoder layer", 0.5, last + 0.5, [(point.x, str(point.x)) for point in named])
    means = [[str(point.x), f"{point.y:.3f}"] for point in named]
    series, levels = [Series("mean absolute cosine", points)], [("one axis", 1), ("orthogonal", 0)]
    return (
        Table([axis.title, series[0].name], [means], f"Direction alignment. {note}"),
        Curves("direction alignment", axis, series, levels, note, metric="cosine"),
        Heatmap(f"cosines at layer {last}", names, grid, is_centred=True),
    )


def _ticks(probes: list[Document]) -> list[tuple[float, str]]:
    """Label the input and the ends of each part, then any layers that there is room for."""
    short = {layers.LOG_MEL: "mel", layers.ENCODER: "E", layers.PROJECTOR: "proj"}
    names = [
        f"{short.get(p['feature'], 'D')}{'' if p['layer'] is None else p['layer']}" for p in probes
    ]
    ends = {probe["feature"]: at for at, probe in enumerate(probes)}
    first = [ends[f] for f in (layers.LOG_MEL, layers.PROJECTOR) if f in ends]
    chosen: list[int] = []
    for at in (*first, len(probes) - 1, *range(len(probes))):
        if all(
            abs(at - other) >= len(probes) / (9 if len(probes) <= _MOST_ROWS else 20)
            for other in chosen
        ):
            chosen.append(at)
    return [(at, names[at]) for at in sorted(chosen)]
