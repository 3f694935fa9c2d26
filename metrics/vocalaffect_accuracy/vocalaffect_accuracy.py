"""VocalAffectBench accuracy as an ``evaluate`` module."""

from typing import Any

from vocaleval.metrics import evaluate_base, vocalaffect


class VocalaffectAccuracy(evaluate_base.ReplyMetric):
    """The share of clips given the right one of seven emotions."""

    _description = (
        "VocalAffectBench asks which of seven emotions a recording expresses. The official "
        "accuracy leaves out failed and unmapped replies; read it with accuracy_all and coverage."
    )
    _usage = """
    Args:
        predictions: The model's raw replies, with None for a failed generation.
        references: An emotion for each clip, or the rows of
            vocaleval.load_dataset("vocalaffect").
    Returns:
        accuracy, accuracy_all, coverage, valence_accuracy, neutral_share, counts, per_class and
        confusion_matrix.
    """
    _citation = "Debaupte, Baumgartner, Tai, Fan, Wang and Zhong. 2026. arXiv:2608.28932."
    _label_of = staticmethod(vocalaffect.gold_label)
    _fields = ("label",)

    def _reference(self, value: Any, where: str) -> Any:
        return vocalaffect.gold_label(evaluate_base.field(value, "label", where), where)

    def _score(self, replies: list[str | None], references: list[Any], **options: str) -> Any:
        predicted = list(map(vocalaffect.parse_emotion, replies))
        failed = [reply is None for reply in replies]
        return vocalaffect.aggregate(vocalaffect.item_statistics(predicted, references, failed))
