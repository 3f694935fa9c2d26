"""VocalGrad accuracy as an ``evaluate`` module.

``evaluate`` copies this file and takes the first metric class in it, so the base class is
reached through its module.
"""

from collections.abc import Mapping
from typing import Any

from vocaleval._errors import InputError
from vocaleval.metrics import evaluate_base, vocalgrad


class VocalgradAccuracy(evaluate_base.ReplyMetric):
    """The share of clips answered with the right direction."""

    _description = (
        "VocalGrad asks whether one attribute of a speech clip increases or decreases. Accuracy "
        "is over all clips: failed, empty and ambiguous replies count as wrong. Chance is 0.5."
    )
    _usage = """
    Args:
        predictions: The model's raw replies, with None for a failed generation.
        references: "increase" or "decrease" for each clip, or the rows of
            vocaleval.load_dataset("vocalgrad"), which add the breakdowns.
    Returns:
        The official scorer's keys, headed by accuracy. With rows as references, also
        by_category, by_tier, by_curve and by_direction.
    """
    _citation = "Koki Ryu and Hitomi Yanaka. VocalGrad. NeurIPS 2026. arXiv:2610.23745."
    _label_of = staticmethod(vocalgrad.gold_label)
    _fields = ("label", *vocalgrad.BREAKDOWNS)

    def _reference(self, value: Any, where: str) -> Any:
        label = vocalgrad.gold_label(evaluate_base.field(value, "label", where), where)
        row = value if isinstance(value, Mapping) else {}
        fields = {name: row.get(name) for name in vocalgrad.BREAKDOWNS}
        for name, text in fields.items():
            if text is not None and not isinstance(text, str):
                raise InputError(f"{where}: {name} is {text!r}. Give a string or None.")
        return {"label": label, **fields}

    def _score(self, replies: list[str | None], references: list[Any], **options: str) -> Any:
        statistics = vocalgrad.item_statistics(
            replies, [row["label"] for row in references], [reply is None for reply in replies]
        )
        return vocalgrad.aggregate(statistics) | vocalgrad.breakdowns(statistics, references)
