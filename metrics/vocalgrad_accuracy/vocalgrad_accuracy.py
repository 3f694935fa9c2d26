"""VocalGrad accuracy as an ``evaluate`` module.

``evaluate`` copies this file and takes the first metric class in it, so the base class is
reached through its module, and all scoring stays in the installed package.
"""

from collections.abc import Mapping
from typing import Any

import datasets
import evaluate

from vocaleval._errors import InputError
from vocaleval.metrics import evaluate_base, vocalgrad

_DESCRIPTION = """\
VocalGrad plays a speech clip and asks whether one attribute, such as volume or pitch, increases
or decreases. Accuracy is the share of all clips answered correctly. Failed, empty and ambiguous
replies count as wrong. Chance is 0.5.
"""

_INPUTS = """
Args:
    predictions: The model's raw replies, with None for a failed generation.
    references: "increase" or "decrease" for each clip, or the rows of
        vocaleval.load_dataset("vocalgrad"), which add the breakdowns.
Returns:
    The official scorer's keys, headed by accuracy. With rows as references, also
    by_category, by_tier, by_curve and by_direction.
"""

_CITATION = "Koki Ryu and Hitomi Yanaka. VocalGrad. NeurIPS 2026. arXiv:2610.23745."


class VocalgradAccuracy(evaluate_base.ReplyMetric):
    """The share of clips answered with the right direction."""

    def _info(self) -> Any:
        text = datasets.Value("large_string")
        reference = dict.fromkeys(("label", *vocalgrad.BREAKDOWNS), text)
        return evaluate.MetricInfo(
            description=_DESCRIPTION,
            citation=_CITATION,
            inputs_description=_INPUTS,
            features=datasets.Features(predictions=text, references=reference),
            license="MIT",
            reference_urls=["https://huggingface.co/datasets/ynklab/vocalgrad"],
        )

    def _reference(self, value: object, where: str) -> dict[str, Any]:
        row = value if isinstance(value, Mapping) else {"label": value}
        if "label" not in row:
            raise InputError(f"{where} has no 'label'. Give a label, or a row of the loader.")
        fields = {field: row.get(field) for field in vocalgrad.BREAKDOWNS}
        for field, text in fields.items():
            if text is not None and not isinstance(text, str):
                raise InputError(f"{where}: {field} is {text!r}. Give a string or None.")
        return {"label": vocalgrad.gold_label(row["label"], where), **fields}

    def _compute(
        self, predictions: list[str | None], references: list[dict[str, Any]]
    ) -> dict[str, Any]:
        if not references:
            raise InputError("There is nothing to score: no process added a prediction.")
        statistics = vocalgrad.item_statistics(
            predictions, [row["label"] for row in references], [p is None for p in predictions]
        )
        return vocalgrad.aggregate(statistics) | vocalgrad.breakdowns(statistics, references)
