"""The scores that VocalCoachBench's authors published. None was measured by us."""

from vocaleval.evaluation.core.task import PublishedScore
from vocaleval.metrics.vocalcoach.coaching import HEADLINES

_BOARD = "Bang et al., VocalCoachBench's leaderboard of 2026-10-26"
_PAPER = "Bang et al., arXiv:2609.04241, from before the data was repaired"

# Percent: Top-3 and segment macro-F1, ranking by score and directly, and the four of claims.
_MODELS: dict[str, tuple[float | None, ...]] = {
    "Fun-Audio-Chat": (29.71, 9.11, 31.57, 48.77, 5.37, 57.66, 66.68, 47.07),
    "Kimi-Audio": (28.25, 13.63, 33.51, 56.00, 1.35, 20.42, 19.61, 12.39),
    "MiMo-Audio": (30.15, 8.23, 36.95, 64.46, 2.99, 39.21, 84.70, 42.68),
    "Qwen2.5-Omni": (31.07, 7.67, 4.41, 68.69, 3.10, 63.11, 29.48, 19.42),
    "Qwen3-Omni": (32.32, 14.20, 13.58, 64.99, 5.86, 47.94, 88.39, 53.67),
    "R1-AQA": (21.43, 7.00, 0.00, 50.53, 0.89, 14.49, 24.50, 8.62),
    "Audio Flamingo 3 (simple protocol)": (23.28, 13.53, 0.00, 49.03, 1.61, 24.63, 5.44, 2.80),
    "Music Flamingo (simple protocol)": (33.32, 3.82, 28.40, 49.47, 0.26, 2.74, 4.58, 0.89),
    "Covo-Audio (simple protocol)": (29.05, 14.15, 0.00, None, 0.00, 0.00, 0.00, 0.00),
    "GPT-Audio 1.5": (33.46, 8.09, 43.74, 71.69, 4.33, 47.39, 92.58, 57.55),
    "Gemini 3 Flash Preview": (33.40, 12.78, 37.65, 71.16, 1.64, 30.14, 78.29, 33.13),
    "Qwen3.5-Omni Flash": (31.61, 14.65, 28.13, 72.40, 6.64, 48.41, 94.72, 58.02),
    "Qwen3.5-Omni Plus": (21.53, 8.75, 40.92, 74.51, 7.53, 52.48, 96.85, 63.96),
}


def _models(first_column: int, *metrics: str) -> list[PublishedScore]:
    scores = []
    for name, row in _MODELS.items():
        percents = zip(metrics, row[first_column:], strict=False)
        if values := {key: percent / 100 for key, percent in percents if percent is not None}:
            protocol = "simple" if name.endswith("(simple protocol)") else "main"
            scores.append(PublishedScore(name, "model", _BOARD, values, protocol=protocol))
    return scores


def _experts(metric: str) -> PublishedScore:
    return PublishedScore("Expert against expert", "human", _PAPER, {metric: 0.775})


#: By task.
PUBLISHED = {
    "vocalcoach-top3": [
        *_models(0, "macro_f1"),
        PublishedScore("Majority", "baseline", _BOARD, {"macro_f1": 0.3272}),
    ],
    "vocalcoach-segment": _models(1, "macro_f1"),
    "vocalcoach-score": [
        *_models(2, "score_pairwise_accuracy"),
        _experts("score_pairwise_accuracy"),
    ],
    "vocalcoach-pairwise": [
        *_models(3, "direct_pairwise_accuracy"),
        _experts("direct_pairwise_accuracy"),
    ],
    "vocalcoach-claims": _models(4, *HEADLINES),
}
