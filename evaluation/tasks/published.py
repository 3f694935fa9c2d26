"""Figures that others published, on the official data. None was measured by us."""

from dataclasses import dataclass, field
from statistics import fmean

from vocaleval.metrics.vocalcoach.coaching import HEADLINES


@dataclass(frozen=True)
class Figure:
    """One row of a leaderboard.

    Attributes:
        name: Whose it is.
        kind: ``model``, ``tuned`` (on the benchmark's training set), ``human`` or ``baseline``.
        credit: Who published it, and where we read it.
        metrics: Fractions, under our keys.
        by_category: VocalGrad's accuracy in each category.
    """

    name: str
    kind: str
    credit: str
    metrics: dict[str, float]
    by_category: dict[str, float] = field(default_factory=dict)


_GRAD = "Ryu and Yanaka, arXiv:2610.23745"
_AFFECT = "Debaupte et al., arXiv:2608.28932 v2, as third parties summarised it"
_COACH = "Bang et al., VocalCoachBench's leaderboard of 2026-10-26"
_COACH_PAPER = "Bang et al., arXiv:2609.04241, from before the data was repaired"

_CATEGORIES = (
    *("speaking_speed", "voice_pitch", "volume", "audio_distortion", "audio_roughness"),
    *("background_noise", "echo", "voice_clarity", "voice_vibration"),
)
_HUMAN = (0.953, 0.847, 1.0, 0.86, 0.993, 1.0, 0.947, 0.907, 0.993)
VOCALGRAD_HUMAN = dict(zip(_CATEGORIES, _HUMAN, strict=True))
# Right answers out of 2,400, from the authors' repository.
_GRAD_MODELS = {
    "Gemini 3 Flash Preview": (1199, 1236, 1197, 1154, 1075, 1333, 1207, 1296, 1142),
    "Kimi-Audio 7B": (1274, 1213, 1213, 1238, 1152, 1357, 1309, 1287, 1142),
    "MiMo-Audio 7B": (1218, 1211, 1269, 1196, 1036, 1276, 1201, 1254, 1207),
    "Step-Audio 2 mini": (1198, 1205, 1197, 1204, 1198, 1198, 1200, 1194, 1196),
    "Audio Flamingo 3": (1200, 1200, 1200, 1199, 1121, 1200, 1200, 1198, 1200),
}
_GRAD_TUNED = (0.99, 0.987, 1.0, 0.885, 1.0, 1.0, 0.968, 0.87, 0.992)

# Percent: Top-3 and segment macro-F1, ranking by score and directly, and the four of claims.
_COACH_MODELS: dict[str, tuple[float | None, ...]] = {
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


def _vocalgrad(name: str, kind: str, credit: str, shares: tuple[float, ...]) -> Figure:
    by_category = dict(zip(_CATEGORIES, shares, strict=True))
    return Figure(name, kind, credit, {"accuracy": fmean(shares)}, by_category)


def _coach(first: int, *keys: str) -> list[Figure]:
    rows = {name: dict(zip(keys, row[first:], strict=False)) for name, row in _COACH_MODELS.items()}
    return [
        Figure(name, "model", _COACH, {key: (percent or 0) / 100 for key, percent in row.items()})
        for name, row in rows.items()
        if None not in row.values()
    ]


_SUMMARISED = f"{_GRAD}, as a third party summarised it"

#: By task.
FIGURES = {
    "vocalgrad": [
        _vocalgrad("People, on 50 clips per category", "human", _SUMMARISED, _HUMAN),
        _vocalgrad("Kimi-Audio 7B, fine-tuned on VocalGrad", "tuned", _SUMMARISED, _GRAD_TUNED),
        *(
            _vocalgrad(name, "model", _GRAD, tuple(count / 2400 for count in counts))
            for name, counts in _GRAD_MODELS.items()
        ),
    ],
    "vocalaffect": [
        Figure("Gemini 3.5 Flash", "model", _AFFECT, {"accuracy": 0.443}),
        Figure("Hume", "model", _AFFECT, {"accuracy": 106 / 279}),
        Figure("gpt-realtime-2", "model", _AFFECT, {"accuracy": 0.279}),
    ],
    "vocalcoach-top3": [
        *_coach(0, "macro_f1"),
        Figure("Majority", "baseline", _COACH, {"macro_f1": 0.3272}),
    ],
    "vocalcoach-segment": _coach(1, "macro_f1"),
    "vocalcoach-score": [
        *_coach(2, "score_pairwise_accuracy"),
        Figure("Expert against expert", "human", _COACH_PAPER, {"score_pairwise_accuracy": 0.775}),
    ],
    "vocalcoach-pairwise": [
        *_coach(3, "direct_pairwise_accuracy"),
        Figure("Expert against expert", "human", _COACH_PAPER, {"direct_pairwise_accuracy": 0.775}),
    ],
    "vocalcoach-claims": _coach(4, *HEADLINES),
}
