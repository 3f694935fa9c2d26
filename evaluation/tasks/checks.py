"""Guards against a task that would run, and give a score that means nothing."""

from collections.abc import Callable, Sequence

from vocaleval._errors import InputError, unknown_name
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.tasks import templates
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled.items import Labelled
from vocaleval.metrics.classification import label_key

_MISSING_VALUES = ("nan", "null", "na", "n/a", "<na>")
_STRAY = ".,;:!?'\"\0 "


def check_prompt(definition: Definition, labelled: Labelled) -> None:
    """Refuse a placeholder that is unknown, or that would give the answer away."""
    items = labelled.dataset.items
    known = dict.fromkeys(name for item in items for name in item.columns)
    for name in templates.placeholders(definition.prompt, doubled=True):
        if name == "choices" or name in known:
            raise InputError(
                f"The prompt has {{{{{name}}}}}, which would be sent as it stands. Write "
                f"{{{name}}}, with single braces."
            )
    labels = ("label", definition.label)
    for name in templates.placeholders(definition.prompt):
        if name == "choices":
            continue
        if name in ("id", labelled.audio_column):
            raise InputError(
                f"The prompt uses {{{name}}}, and ids and file names often give the label away. "
                "Remove it, or copy what the model should know into a column of its own."
            )
        if name not in known:
            usable = ["choices", *(column for column in known if column not in labels)]
            error = unknown_name("placeholder in the prompt:", name, usable)
            raise InputError(f"{error} For literal braces, double them.")
        if name in labels or _recodes_label(name, items):
            raise InputError(
                f"The prompt uses {{{name}}}, which is the label or matches it one to one, so it "
                "would give the answer away. Remove it. {choices} lists all the labels."
            )


def caveats(
    definition: Definition, question: Callable[[Item], Question], items: Sequence[Item]
) -> list[str]:
    """Warn of labels that look like missing values or slips, and of rows meant as segments."""
    found = []
    labels = {item.columns["label"] for item in items}
    doubtful = sorted(label for label in labels if label.lower() in _MISSING_VALUES)
    if doubtful and definition.choices is None:
        found.append(
            f"{doubtful[0]!r} is scored as a label, and may be a missing value. Remove those "
            "rows, or list the task's choices to keep it."
        )
    by_letters: dict[str, str] = {}
    for label in sorted(labels) if definition.choices is None else ():
        if (first := by_letters.setdefault(label.strip(_STRAY).casefold(), label)) != label:
            found.append(
                f"{first!r} and {label!r} are scored as two labels. If one is a typing error, "
                "correct its rows."
            )
    requests = {question(item).parts for item in items}
    pairs = {(question(item).parts, item.columns["label"]) for item in items}
    if len(pairs) > len(requests):
        found.append(
            "Some rows have the same audio and prompt but different labels, so no model can get "
            "them all right."
        )
    if any({"start", "end"} <= item.columns.keys() for item in items):
        found.append(
            "Each recording is played whole: the columns start and end do not cut it. For "
            "segments, save each as a file of its own."
        )
    return found


def _recodes_label(column: str, items: Sequence[Item]) -> bool:
    """Tell whether a column has one value for each label. With one item a label, any column has."""
    pairs = {(label_key(str(i.columns.get(column))), label_key(i.columns["label"])) for i in items}
    values, labels = map(set, zip(*pairs, strict=True))
    is_one_to_one = 1 < len(pairs) == len(values) == len(labels)
    return is_one_to_one and (len(items) > len(pairs) or values == labels)
