"""VocalCoachBench's segment task as an ``evaluate`` module."""

from typing import Any

from vocaleval.metrics import evaluate_base, vocalcoach
from vocaleval.metrics.vocalcoach import issues, labels, parsers


class VocalcoachSegment(evaluate_base.ReplyMetric):
    """Agreement with experts on what is wrong in a few seconds of singing."""

    _description = "Does a model name the issue that experts marked in a segment of singing?"
    _usage = """
    Args:
        predictions: The model's raw replies, with None for a failed generation.
        references: For each segment, its label, a list of accepted labels, or a row of
            vocaleval.load_dataset("vocalcoach-segment").
    Returns:
        The official scorer's keys, headed by macro_f1.
    """
    _citation = vocalcoach.CITATION
    _label_of = staticmethod(labels.gold_label)
    _fields = ("labels",)
    _depths = (0, 1)

    def _reference(self, value: Any, where: str) -> Any:
        given = evaluate_base.field(value, "labels", where)
        return labels.exact_labels([given] if isinstance(given, str) else given, where)

    def _score(self, replies: list[str | None], references: list[Any], **options: str) -> Any:
        predicted = list(map(parsers.parse_segment, replies))
        return issues.segment_aggregate(issues.segment_statistics(predicted, references))
