"""Files of VocalGrad replies: matching ours, the authors' or CSV to the data; writing theirs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.messages import Response
from vocaleval.evaluation.tasks.base import Submission
from vocaleval.evaluation.tasks.reply_rows import is_set, read_response, require_gold, rows_by_id
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.release import Item, Release
from vocaleval.loaders.tables import Row, normalise_name
from vocaleval.metrics.vocalgrad import BREAKDOWNS, MAIN, gold_label

REPLY_COLUMNS = ("response", "raw_response", "reply", "prediction")
_ID_COLUMNS = ("benchmark_clip_id", "sample_id", "id")
_GOLD_COLUMNS = ("gold_label", "label")
COLUMNS = (REPLY_COLUMNS, (*_ID_COLUMNS, *_GOLD_COLUMNS))


def match(rows: Sequence[Row], release: Release, categories: Sequence[str]) -> Submission:
    """Find each row's clip, and check it against the data.

    The file must answer every clip of the categories that are named, or else of those that it
    has a row for.
    """
    named = dict.fromkeys(item.columns["category"] for item in release.in_categories(categories))
    if any(row.text(*_ID_COLUMNS) for row in rows):
        matched, departures = _by_id(rows, release, list(named)), []
        covered = named if categories else {item.columns["category"] for item, _ in matched}
        items = [item for item in release.items if item.columns["category"] in covered]
    else:
        matched = [(_own_item(row, number), row) for number, row in enumerate(rows)]
        items = [i for i, _ in matched if not categories or i.columns["category"] in (None, *named)]
        departures = [
            "The rows have no clip ids, so they are scored against their own gold labels. "
            "Absent or repeated clips cannot be noticed."
        ]

    responses: dict[str, Response] = {}
    for item, row in matched:
        responses[item.id] = read_response(row, item.id, REPLY_COLUMNS)
    models = sorted({row.text("model_id") for row in rows} - {""})
    if len(models) > 1:
        departures.append(f"The file mixes the replies of several models: {models}.")
    decoding = rows[0].values.get("decoding")
    return Submission(
        items,
        responses,
        prompt=_prompt(matched),
        decoding=decoding if isinstance(decoding, dict) else None,
        parser=_parser(rows),
        model=", ".join(models) or None,
        departures=departures,
    )


def raw_outputs(submission: Submission) -> dict[str, list[dict[str, Any]]]:
    """Return a run's rows as the authors' runner would have written them, by their paths."""
    files: dict[str, list[dict[str, Any]]] = {}
    for item in submission.items:
        row, columns, model = submission.row(item), item.columns, submission.model or "model"
        category, predicted = columns["category"], MAIN(submission.reply(item))
        folder, stem = (re.sub(r"[^\w-]+", "-", n).strip("-") for n in (category, Path(model).name))
        files.setdefault(f"outputs/raw/vocalgrad/default/{folder}/{stem}.jsonl", []).append(
            {
                "backend": "vocaleval",
                "model_id": model,
                "category": category,
                "benchmark_clip_id": item.id.removeprefix(f"{category}__"),
                "gold_label": columns["label"],
                "prediction_label": predicted,
                "parsed_ok": predicted is not None,
                "is_correct": predicted and predicted == columns["label"],
                "raw_response": row.error if row.failed else row.response,
                "prompt": vocalgrad.prompt(category),
                # Their tools ignore these three, which keep `score` from calling any run official.
                "decoding": submission.decoding,
                "audio_seconds": row.audio_seconds,
                "heard_seconds": row.heard_seconds,
                "metadata": {name: columns.get(name) or "unknown" for name in BREAKDOWNS},
                **({"error": True} if row.failed else {}),
            }
        )
    return files


def _by_id(rows: Sequence[Row], release: Release, named: list[str]) -> list[tuple[Item, Row]]:
    known = {item.id: item for item in release.items}
    indexed = rows_by_id(rows, lambda row: _find(row, known, named).id)
    for name, row in indexed.items():
        if given := row.text(*_GOLD_COLUMNS):
            require_gold(row, name, gold_label(given, row.where), known[name].columns["label"])
    return [(known[name], row) for name, row in indexed.items()]


def _find(row: Row, known: dict[str, Item], named: list[str]) -> Item:
    name = row.text(*_ID_COLUMNS)
    if not name:
        raise InputError(f"{row.where}: the id is empty. Fill it in or remove the row.")
    category = _field(row, "category")
    for whole in (row.text("id"), name):
        if item := known.get(whole):
            if category not in (None, item.columns["category"]):
                raise InputError(
                    f"{row.where}: {whole!r} is not in the category {category!r}. Correct the row."
                )
            return item
    if category is None:
        # The authors keep each category's outputs in a folder of its name.
        folder = row.path.absolute().parent.name
        category = named[0] if len(named) == 1 else folder if folder in named else None
    if category is None and any(vocalgrad.item_id(other, name) in known for other in named):
        raise InputError(
            f"{row.where}: the clip {name!r} exists in every category. Add a 'category' column, "
            "or pass --category."
        )
    if item := known.get(vocalgrad.item_id(category or "", name)):
        return item
    raise InputError(
        f"{row.where}: unknown id {name!r}{f' in the category {category!r}' if category else ''}. "
        f"The data has ids such as {next(iter(known))!r}. Correct the row, or pass the set that "
        "it belongs to as --data."
    )


def _own_item(row: Row, number: int) -> Item:
    columns: dict[str, Any] = {name: _field(row, name) for name in BREAKDOWNS}
    return Item(
        str(number), (), columns | {"label": gold_label(row.text(*_GOLD_COLUMNS), row.where)}
    )


def _field(row: Row, name: str) -> str | None:
    """Read a field from the row itself, or from the manifest row that the authors nest in it."""
    text = row.text(name)
    if not text and isinstance(nested := row.values.get("metadata"), dict):
        text = replace(row, values=nested).text(name)
    return normalise_name(text) or None


def _prompt(matched: Sequence[tuple[Item, Row]]) -> str:
    verdict = "official"
    for item, row in matched:
        settings = row.values.get("prompt_settings")
        varied = isinstance(settings, dict) and any(map(is_set, settings.values()))
        if varied or is_set(row.values.get("fewshot")) or is_set(row.values.get("answer_words")):
            return "other"
        text, category = row.text("prompt").replace("\r\n", "\n"), item.columns["category"]
        if not text or not category:
            verdict = "unknown"
        elif text != vocalgrad.prompt(category):
            return "other"
    return verdict


def _parser(rows: Sequence[Row]) -> str:
    """Rows of the paraphrase protocol list their ``answer_words``, and need its vocabulary."""
    paraphrased = is_set(rows[0].values.get("answer_words"))
    for row in rows:
        if "sample_origin" in row.values:
            raise InputError(
                f"{row.where}: 'sample_origin' marks the ternary or variation protocol, which has "
                "another metric. Score a file of the main protocol."
            )
        if is_set(row.values.get("answer_words")) != paraphrased:
            raise InputError(
                f"{row.where}: only some rows have 'answer_words'. Score each protocol separately."
            )
    return "synonyms" if paraphrased else "main"
