"""A probe's document as a table and as plots of accuracy by depth."""

from collections.abc import Mapping
from typing import Any

from vocaleval.evaluation.core import layers
from vocaleval.evaluation.core.display import (
    INTERVAL,
    Axis,
    Curves,
    Point,
    Series,
    Table,
    format_interval,
)

Document = Mapping[str, Any]

_TITLES = {
    layers.LOG_MEL: "log-mel",
    layers.ENCODER: "encoder",
    layers.PROJECTOR: "projector",
    layers.DECODER_AUDIO: "audio positions",
    layers.DECODER_ANSWER: "answer position",
}
_MOST_ROWS = 16  # A category with more probes shows only the last layer of each feature.


def probe_title(document: Document) -> str:
    """Say what was probed, and on how much."""
    trained = document["train_clips"]
    method = f"trained on {trained:,} others" if trained else "cross-validated"
    clips = f"{document['clips']:,} clips"
    return f"{document['task']}: probes of {document['model']} on {clips}, {method}"


def probe_table(document: Document) -> Table:
    """Lay out each category's probes beside their controls, with the verdicts as the note."""
    sections = []
    for verdict in document["verdicts"]:
        probes = _probes(document, verdict)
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
    note = "\n".join(f"{v['category']}. {v['verdict']}" for v in document["verdicts"])
    return Table(["category", "feature", "accuracy", INTERVAL, "shuffled labels"], sections, note)


def probe_plots(document: Document) -> list[Curves]:
    """Plot each category's accuracy by depth."""
    return [_plot(_probes(document, verdict), verdict) for verdict in document["verdicts"]]


def _probes(document: Document, verdict: Document) -> list[Document]:
    return [probe for probe in document["probes"] if probe["category"] == verdict["category"]]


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
