"""VocalCoachBench's Top-3 task as an ``evaluate`` module."""

from typing import Any

from vocaleval.metrics import evaluate_base, vocalcoach
from vocaleval.metrics.vocalcoach import issues, labels, parsers


class VocalcoachTop3(evaluate_base.ReplyMetric):
    """Agreement with experts on a recording's three worst issues."""

    _description = "Does a model name the same three issues in a singer's recording as experts do?"
    _usage = """
    Args:
        predictions: The model's raw replies, with None for a failed generation.
        references: For each recording, one expert's three labels, a list of such lists, or a
            row of vocaleval.load_dataset("vocalcoach-top3").
    Returns:
        The official scorer's keys, headed by macro_f1.
    """
    _citation = vocalcoach.CITATION
    _label_of = staticmethod(labels.gold_label)
    _fields = ("references",)
    _depths = (1, 2)

    def _reference(self, value: Any, where: str) -> Any:
        given = evaluate_base.field(value, "references", where)
        nested = isinstance(given, list) and given and isinstance(given[0], list)
        return [labels.exact_labels(expert, where, 3) for expert in (given if nested else [given])]

    def _score(self, replies: list[str | None], references: list[Any], **options: str) -> Any:
        predicted = list(map(parsers.parse_top3, replies))
        return issues.top3_aggregate(issues.top3_statistics(predicted, references))
