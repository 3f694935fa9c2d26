"""VocalAffectBench: which of seven emotions is expressed?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

from vocaleval.evaluation.analysis.presentation import class_plots, standard_table
from vocaleval.evaluation.core.display import Plot, Table, format_metric
from vocaleval.evaluation.core.requests import Answers, Form, Question
from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.evaluation.core.scores import Predictions, Scores, Summary, choice_score
from vocaleval.evaluation.core.task import (
    DatasetLoader,
    Formats,
    Prompt,
    PublishedScore,
    Scorer,
    Task,
    TaskInfo,
)
from vocaleval.evaluation.tasks.predictions import (
    heard_columns,
    is_set,
    read_response,
    require_gold,
    require_known,
)
from vocaleval.loaders import vocalaffect as loader
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.exports import open_or_export
from vocaleval.loaders.sources import Data
from vocaleval.loaders.tables import NO_VALUE, Row, rows_by_id
from vocaleval.metrics import vocalaffect as metric

_NAME = "vocalaffect"
# The first paragraph is the published instruction. The rest is our reconstruction.
_PROMPT = (
    "Choose exactly one primary expressed emotion from the allowed label set. Base your answer "
    "only on the expressed vocal tone, prosody, pace, intensity, pauses, and wording. Do not "
    "infer the speaker's private internal state.\n\n"
    "Allowed labels: {labels}.\n\n"
    "Answer with the label only."
)
# The classes are equal in size. Models favour neutral, so that is the majority baseline's answer.
_ANSWERS = Answers(
    metric.LABELS,
    guesses=("neutral", *(label for label in metric.LABELS if label != "neutral")),
    has_schema=True,
)
_SECONDARY = ("accuracy_all", "coverage", "valence_accuracy", "neutral_share", "n_rows")
_UNANSWERED = "are left out of accuracy, but count as wrong in accuracy_all"
_ID_COLUMNS = ("audio_id", "id")
_REPLY_COLUMNS = (
    *("response", "raw_response", "response_text", "reply"),
    *("prediction", "predicted_label"),
)
_CREDIT = "Debaupte et al., arXiv:2608.28932 v2, as third parties summarised it"
_CITATION = """\
@misc{debaupte2026vocalaffectbench,
  title = {{VocalAffectBench}: Evaluating Vocal Emotion Recognition in {AI} Audio Models},
  author = {Debaupte, Luc and Baumgartner, Tyler and Tai, Brandon and Fan, Candice and
            Wang, Bill and Zhong, Yi},
  year = {2026},
  eprint = {2608.28932},
  archivePrefix = {arXiv},
  note = {arXiv:2608.28932}
}"""
_MEANINGS = {
    "accuracy": "The share of right answers among the clips that got an answer. This is the "
    "authors' metric, and a model can raise it by refusing hard clips.",
    "accuracy_all": "The share of right answers among all clips.",
    "coverage": "The share of clips that got an answer naming one emotion.",
    "valence_accuracy": "How often an answer is positive, negative or neutral as the label is. "
    "Surprised clips are left out.",
    "neutral_share": "The share of answers that say neutral.",
    "n_rows": "The number of clips.",
}
_PUBLISHED = {"Gemini 3.5 Flash": 0.443, "Hume": 106 / 279, "gpt-realtime-2": 0.279}


def vocalaffect() -> Task:
    """Return the task: the prompt, and then one clip."""
    return _task(metric.LABELS)


def _task(order: Sequence[str]) -> Task:
    text = _PROMPT.format(labels=", ".join(order))
    published = [
        PublishedScore(name, "model", _CREDIT, {"accuracy": accuracy})
        for name, accuracy in _PUBLISHED.items()
    ]
    return Task(
        _NAME,
        DatasetLoader(_load, loader.OFFICIAL),
        # The full prompt is unpublished.
        Prompt(partial(_question, text), _ANSWERS, "ours", form=lambda _: Form.of(metric.LABELS)),
        Scorer(
            _score,
            primary=("accuracy",),
            secondary=_SECONDARY,
            chance=1 / len(metric.LABELS),
            strict_metric="accuracy_all",
            unanswered=_UNANSWERED,
            parser_version=metric.PARSER_VERSION,
            tables=_tables,
            plots=_plots,
            coverage=itemgetter("coverage"),
            meanings=_MEANINGS,
        ),
        Formats((_ID_COLUMNS, ("mapped_label", *_REPLY_COLUMNS)), _read, _write, "model_name"),
        sampling=Sampling(stratify_by=("label",), in_turn="audio_id"),
        info=TaskInfo(
            title="VocalAffectBench: hearing an emotion",
            about="Does the speaker sound angry, disgusted, fearful, happy, neutral, sad or "
            "surprised? Guessing gets one in seven right.",
            label_noun="emotion",
            citation=_CITATION,
            credit=loader.CREDIT,
            published=published,
        ),
        reordered=partial(_task, order[::-1]),
    )


def _load(data: Data, _audio: bool) -> Dataset:
    return open_or_export(loader.open_release, data, _NAME)


def _question(text: str, item: Item) -> Question:
    return Question(item.id, (text, *item.audio), _ANSWERS)


def _score(predictions: Predictions) -> Scores:
    """Score all clips, and where some were cut, the whole and the cut ones apart."""
    items, parsed = predictions.items, predictions.parsed
    rows = [predictions.row(item) for item in items]
    labels = [item.columns["label"] for item in items]
    if parsed is None:
        answers = [metric.parse_emotion(predictions.reply(item)) for item in items]
    else:
        answers = [parsed.get(item.id) for item in items]
    statistics = metric.item_statistics(answers, labels, [row.failed for row in rows])
    overall = metric.aggregate(statistics)
    heard: dict[str, list[int]] = {}
    for at, row in enumerate(rows):
        if not row.failed and row.heard_seconds is not None:
            heard.setdefault("cut" if row.cut else "whole", []).append(at)
    constant = metric.item_statistics(["neutral"] * len(items), labels, [False] * len(items))
    majority, clusters = metric.aggregate(constant), predictions.clusters()
    unmapped = overall["n_unmapped"] - sum(item.id not in predictions.rows for item in items)
    warning = f"{unmapped} of {len(items)} replies map to no single label, and {_UNANSWERED}."
    return Scores(
        overall,
        {i.id: choice_score(a, i.columns["label"]) for i, a in zip(items, answers, strict=True)},
        statistics={
            name: clusters.statistics(ratios)
            for name, ratios in metric.headline_ratios(statistics).items()
        },
        breakdowns={"by_audio": {n: metric.aggregate(statistics[at]) for n, at in heard.items()}},
        details={"majority_baseline": {key: majority[key] for key in ("accuracy", *_SECONDARY)}},
        warnings=[warning] if unmapped else [],
    )


def _tables(scorer: Scorer, summary: Summary) -> list[Table]:
    """Add the whole and the cut clips if any were cut, and each class's recall."""
    table, by_audio = standard_table(scorer, summary), summary.breakdowns["by_audio"]
    parts = by_audio if "cut" in by_audio else {}
    figures = [
        [*row, *(format_metric(row[0], scores[row[0]]) for scores in parts.values())]
        for row in table.sections[0]
    ]
    classes = [
        [f"{label} recall / precision", f"{scores['recall']:.0%} / {scores['precision']:.0%}"]
        for label, scores in summary.metrics["per_class"].items()
    ]
    columns = [*table.columns, *(f"{name} clips" for name in parts)]
    note = "Majority: always neutral. Chance: 14.3%. accuracy omits clips with no label."
    return [Table(columns, [figures, classes], note)]


def _plots(_: Scorer, summary: Summary) -> list[Plot]:
    """Like ``accuracy``, these leave out the clips with no label, so their titles say so."""
    return [replace(p, title=f"{p.title}, among answered clips") for p in class_plots(summary)]


def _read(rows: Sequence[Row], dataset: Dataset, categories: Sequence[str]) -> Predictions:
    """Read the release's ``predictions.csv`` by its ``mapped_label``, or else raw replies."""
    items = {item.id: item for item in dataset.in_categories(categories)}
    indexed = rows_by_id(rows, lambda row: require_known(row, row.text(*_ID_COLUMNS), items))
    for name, row in indexed.items():
        if given := row.text("required_emotion", "gold_label"):
            gold = metric.gold_label(given, row.where)
            require_gold(row, name, gold, items[name].columns["label"])
    is_mapped = any("mapped_label" in row.values for row in rows)
    columns = () if is_mapped else _REPLY_COLUMNS
    responses = {n: read_response(row, n, columns) for n, row in indexed.items()}
    predictions = Predictions(list(items.values()), responses)
    if not is_mapped:
        return predictions
    return replace(predictions, parsed={name: _mapped_label(row) for name, row in indexed.items()})


def _mapped_label(row: Row) -> str | None:
    text = row.text("mapped_label")
    if text.lower() in NO_VALUE or is_set(row.values.get("error")):
        return None
    return metric.gold_label(text, row.where)


def _write(predictions: Predictions, scores: Scores) -> dict[str, list[dict[str, Any]]]:
    """Write the columns of the release's ``predictions.csv``."""
    rows, heard = [], heard_columns(predictions)
    for item in predictions.items:
        row, score = predictions.row(item), scores.items[item.id]
        native = row.raw if row.scores and row.raw in row.scores else None
        rows.append(
            {
                "audio_id": item.id,
                "required_emotion": score.label,
                "model_name": predictions.model,
                "provider_model": predictions.model,
                "predicted_label": native or row.response,
                "mapped_label": score.prediction,
                "confidence": row.scores[native] if row.scores and native else None,
                "correct": str(score.correct).lower(),
                "error": row.error,
                **heard[item.id],
            }
        )
    return {"data/predictions.csv": rows}
