"""Reading VocalGrad's files of replies: ours, the authors' or CSV."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalgrad.row_prompts import prompt_origin
from vocaleval.evaluation.benchmarks.vocalgrad.variants import Variant
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.tasks.predictions import (
    decoding_of,
    exported_deviations,
    is_set,
    read_response,
    require_gold,
    unofficial_settings,
)
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.tables import Row, normalise_name, rows_by_id
from vocaleval.metrics.vocalgrad import BREAKDOWNS, gold_label

REPLY_COLUMNS = ("response", "raw_response", "reply", "prediction")
_ID_COLUMNS = ("benchmark_clip_id", "sample_id", "id")
_GOLD_COLUMNS = ("gold_label", "label")
# How the authors' rows name an unmodified source: as p226_01, and as p226_106.
_SOURCE_COLUMNS = ("test_item_id", "clip_id")
# The columns by which one clip is asked about several times, and the variant that does so.
_REPEATING = {"prompt_variant": "paraphrases", "prompt_attribute": "cross-attribute"}
STUDY_COLUMNS = {
    "annotator_id": "listener",
    "item_id": "benchmark_clip_id",
    "annotated_label": "response",
    "ground_truth_label": "gold_label",
}
COLUMNS = (
    (*REPLY_COLUMNS, "annotated_label"),
    (*_ID_COLUMNS, *_GOLD_COLUMNS, *_SOURCE_COLUMNS, "ground_truth_label"),
)


def read(
    design: Variant, rows: Sequence[Row], dataset: Dataset, categories: Sequence[str]
) -> Predictions:
    """Find each row's clip, and check it against the data.

    The rows must answer every clip of the categories that are named, or else of those that they
    cover. Where a category has several questions, only those that have a row count.
    """
    _require_variant(rows, design)
    parser = _parser(rows, design)
    named = dict.fromkeys(item.columns["category"] for item in dataset.in_categories(categories))
    ids = _ID_COLUMNS if design.has_gold else (*_ID_COLUMNS, *_SOURCE_COLUMNS)
    if any(row.text(*ids) for row in rows):
        matched, deviations = _by_id(rows, dataset, list(named), design), []
        items = _covered(dataset, [item for item, _ in matched], design, categories)
    else:
        matched = [(_own_item(row, number, design), row) for number, row in enumerate(rows)]
        items = [i for i, _ in matched if not categories or i.columns["category"] in (None, *named)]
        deviations = [
            "The rows have no clip ids, so they are scored against their own gold labels. "
            "Absent or repeated clips cannot be noticed."
        ]

    responses: dict[str, Response] = {}
    for item, row in matched:
        responses[item.id] = read_response(row, item.id, REPLY_COLUMNS)
    models = sorted({row.text("model_id") for row in rows} - {""})
    if len(models) > 1:
        deviations.append(f"The file mixes the replies of several models: {models}.")
    unofficial = unofficial_settings(rows, design.budgets)
    unusual = [
        *deviations,
        *sorted(unofficial),
        *sorted({r.text("request_settings") for r in rows} - {""}),
    ]
    deviations += exported_deviations(rows)
    if unofficial:
        (what, _), row = next(iter(unofficial.items()))
        deviations.append(f"{row.where}: the row records {what}, which the protocol does not have.")
    return Predictions(
        items,
        responses,
        prompt=prompt_origin(matched, design),
        decoding=decoding_of(rows),
        parser=parser,
        model=", ".join(models) or None,
        deviations=deviations,
        request=digest(unusual)[:7] if unusual else None,
    )


def _require_variant(rows: Sequence[Row], design: Variant) -> None:
    """Refuse rows that only another variant can score, and name that variant."""
    for column, variant in _REPEATING.items():
        if column not in design.stratify_by:
            asked: dict[tuple[str, str], Row] = {}
            for row in rows:
                if not (question := row.text(column)) or not (name := row.text(*_ID_COLUMNS)):
                    continue
                first = asked.setdefault((row.text("actual_attribute", "category"), name), row)
                if first.text(column) != question:
                    raise InputError(
                        f"{row.where}: {name!r} is asked again with another {column}. Pass "
                        f"{option('variant', variant)}."
                    )
    first = rows[0]
    if (
        design.has_gold
        and first.text("test_item_id")
        and not first.text(*_ID_COLUMNS, *_GOLD_COLUMNS)
    ):
        raise InputError(
            f"{first.where}: the row names an unmodified source, and has no gold label. Pass "
            f"{option('variant', 'source-bias')}."
        )


def _covered(
    dataset: Dataset, answered: Sequence[Item], design: Variant, categories: Sequence[str]
) -> list[Item]:
    """Return the items of each question that has a row, and of named categories that have none."""

    def question(item: Item) -> tuple[str, ...]:
        return tuple(item.columns[name] for name in ("category", *design.stratify_by))

    asked = set(map(question, answered))
    present = {category for category, *_ in asked}
    return [
        item
        for item in dataset.in_categories(categories)
        if question(item) in asked or (categories and item.columns["category"] not in present)
    ]


def _by_id(
    rows: Sequence[Row], dataset: Dataset, named: list[str], design: Variant
) -> list[tuple[Item, Row]]:
    known = {item.id: item for item in dataset.items}
    sources = {
        vocalgrad.item_id(item.columns["category"], item.columns["test_item_id"]): item
        for item in dataset.items
        if item.columns.get("sample_origin") == "source"
    }

    def identify(row: Row) -> str:
        if sources and not row.text("id") and "__" not in row.text(*_ID_COLUMNS):
            return _find_source(row, known, sources, named, design).id
        return _find(row, row.text(*_ID_COLUMNS), known, named, design).id

    indexed = rows_by_id(rows, identify)
    for name, row in indexed.items():
        if design.has_gold and (given := row.text(*_GOLD_COLUMNS)):
            require_gold(row, name, _gold(given, row, design), known[name].columns["label"])
    return [(known[name], row) for name, row in indexed.items()]


def _find_source(
    row: Row, known: dict[str, Item], sources: dict[str, Item], named: list[str], design: Variant
) -> Item:
    """Find an unmodified source by its clip's id, or else by the authors' item id."""
    given = [row.text(*_ID_COLUMNS), _nested(row, "test_item_id")]
    if clip := _nested(row, "clip_id"):
        item = _find(row, clip, known, named, design)
    elif given[1]:
        item = _find(row, given[1], sources, named, design)
    else:
        try:
            item = _find(row, given[0], known, named, design)
        except InputError:
            item = _find(row, given[0], sources, named, design)
    for name in filter(None, given):
        if name not in (item.columns.get("test_item_id"), item.columns.get("source_clip_id")):
            raise InputError(
                f"{row.where}: its ids disagree: {name!r} is not the source {item.id!r}. Correct "
                f"the row, or check {option('data')}."
            )
    return item


def _find(row: Row, name: str, known: dict[str, Item], named: list[str], design: Variant) -> Item:
    if not name:
        raise InputError(f"{row.where}: the id is empty. Fill it in or remove the row.")
    category = _field(row, "actual_attribute") or _field(row, "category")
    for whole in (row.text("id"), name):
        if item := known.get(whole):
            if category not in (None, item.columns["category"]):
                raise InputError(
                    f"{row.where}: {whole!r} is not in the category {category!r}. Correct the row."
                )
            return item
    # The authors keep each category's outputs in a folder of its name, and within that, each
    # question's. The folder stands in for a field that the row lacks.
    folder = row.path.absolute().parent
    if category is None:
        own = (folder.parent if design.stratify_by else folder).name
        category = named[0] if len(named) == 1 else own if own in named else None
    if category is None and any(vocalgrad.item_id(other, name) in known for other in named):
        raise InputError(
            f"{row.where}: the clip {name!r} exists in every category. Add a 'category' column, "
            f"or pass {option('category')}."
        )
    prefix = "".join(f"{_field(row, field) or folder.name}__" for field in design.stratify_by)
    if item := known.get(prefix + vocalgrad.item_id(category or "", name)):
        return item
    raise InputError(
        f"{row.where}: unknown id {name!r}{f' in the category {category!r}' if category else ''}. "
        f"The data has ids such as {next(iter(known))!r}. Correct the row, or pass the set that "
        f"it belongs to as {option('data')}."
    )


def _own_item(row: Row, number: int, design: Variant) -> Item:
    columns: dict[str, Any] = {name: _field(row, name) for name in BREAKDOWNS}
    # Their metric is a mean over categories, so a misspelt one would change it.
    if design.detector and columns["category"] not in (None, *vocalgrad.CATEGORIES):
        unknown = unknown_name("category", columns["category"], vocalgrad.CATEGORIES)
        raise InputError(f"{row.where}: {unknown}")
    if "prompt_attribute" in design.stratify_by:
        columns |= {
            n: normalise_name(row.needed(n)) for n in ("actual_attribute", "prompt_attribute")
        }
    label = _gold(row.text(*_GOLD_COLUMNS), row, design) if design.has_gold else None
    return Item(str(number), (), columns | {"label": label})


def _gold(given: str, row: Row, design: Variant) -> str:
    return (design.detector.gold if design.detector else gold_label)(given, row.where)


def _field(row: Row, name: str) -> str | None:
    return normalise_name(_nested(row, name)) or None


def _nested(row: Row, name: str) -> str:
    """Read a field from the row itself, or from the manifest row that the authors nest in it."""
    text = row.text(name)
    if not text and isinstance(nested := row.values.get("metadata"), dict):
        text = replace(row, values=nested).text(name)
    return text


def _parser(rows: Sequence[Row], design: Variant) -> str:
    """Rows of the paraphrase protocol list their ``answer_words``, and need its vocabulary."""
    paraphrased = is_set(rows[0].values.get("answer_words"))
    for row in rows:
        if "sample_origin" in row.values and not design.plays_sources:
            raise InputError(
                f"{row.where}: 'sample_origin' marks a protocol with another metric. Pass "
                f"{option('variant', 'ternary')}, variation-detection or source-bias."
            )
        if is_set(row.values.get("answer_words")) != paraphrased:
            raise InputError(
                f"{row.where}: only some rows have 'answer_words'. Score each protocol separately."
            )
    return "synonyms" if paraphrased and not design.detector else design.parser
