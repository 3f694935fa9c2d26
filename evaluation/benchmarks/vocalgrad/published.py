"""VocalGrad's paper, and the scores that its authors published. None was measured by us."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from vocaleval.evaluation.core.task import PublishedScore, PublishedTransfer

CITATION = """\
@misc{ryu2026vocalgrad,
  title = {{VocalGrad}: Evaluating Acoustic Perception in Audio Language Models},
  author = {Ryu, Koki and Yanaka, Hitomi},
  year = {2026},
  eprint = {2610.23745},
  archivePrefix = {arXiv},
  note = {arXiv:2610.23745}
}"""

_AUTHORS = "Ryu and Yanaka, arXiv:2610.23745"
_SUMMARISED = f"{_AUTHORS}, as a third party summarised it"

_CATEGORIES = (
    *("speaking_speed", "voice_pitch", "volume", "audio_distortion", "audio_roughness"),
    *("background_noise", "echo", "voice_clarity", "voice_vibration"),
)
_HUMAN = (0.953, 0.847, 1.0, 0.86, 0.993, 1.0, 0.947, 0.907, 0.993)
HUMAN_ACCURACY = dict(zip(_CATEGORIES, _HUMAN, strict=True))
# Right answers out of 2,400, from the authors' repository.
_MODELS = {
    "Gemini 3 Flash Preview": (1199, 1236, 1197, 1154, 1075, 1333, 1207, 1296, 1142),
    "Kimi-Audio 7B": (1274, 1213, 1213, 1238, 1152, 1357, 1309, 1287, 1142),
    "MiMo-Audio 7B": (1218, 1211, 1269, 1196, 1036, 1276, 1201, 1254, 1207),
    "Step-Audio 2 mini": (1198, 1205, 1197, 1204, 1198, 1198, 1200, 1194, 1196),
    "Audio Flamingo 3": (1200, 1200, 1200, 1199, 1121, 1200, 1200, 1198, 1200),
}
# With LoRA on all linear layers, and on the output head alone.
_TUNED = {
    "Kimi-Audio 7B": (2376, 2369, 2400, 2124, 2400, 2400, 2323, 2087, 2380),
    "Audio Flamingo 3": (2359, 2389, 2400, 2333, 2399, 2400, 2399, 2390, 2400),
    "MiMo-Audio 7B": (2362, 2334, 2400, 2378, 2400, 2400, 2271, 2400, 2392),
    "Step-Audio 2 mini": (2339, 1194, 1232, 1238, 1275, 1799, 1185, 1228, 1211),
}
_HEAD_TUNED = {
    "Kimi-Audio 7B": (1757, 1367, 2118, 1252, 2345, 2367, 1475, 1378, 1280),
    "MiMo-Audio 7B": (1291, 1210, 2044, 1633, 2011, 1736, 1269, 1874, 1859),
    "Step-Audio 2 mini": (1360, 1205, 1270, 1241, 1600, 1833, 1199, 1213, 1219),
}


def _score(name: str, kind: str, credit: str, accuracies: Sequence[float]) -> PublishedScore:
    by_category = dict(zip(_CATEGORIES, accuracies, strict=True))
    return PublishedScore(name, kind, credit, {"accuracy": fmean(accuracies)}, by_category)


def _counted(
    models: Mapping[str, Sequence[int]], kind: str, suffix: str = ""
) -> list[PublishedScore]:
    return [
        _score(name + suffix, kind, _AUTHORS, [count / 2400 for count in counts])
        for name, counts in models.items()
    ]


PUBLISHED = (
    replace(
        _score("People, on 50 clips per category", "human", _SUMMARISED, _HUMAN), subset="human"
    ),
    *_counted(_TUNED, "tuned", ", fine-tuned on VocalGrad"),
    *_counted(_HEAD_TUNED, "tuned", ", head fine-tuned on VocalGrad"),
    PublishedScore(
        "Audio Flamingo 3, head fine-tuned on VocalGrad", "tuned", _AUTHORS, {"accuracy": 0.627}
    ),
    *_counted(_MODELS, "model"),
)

# In percent, of 2,400 official clips. The columns have the order of the rows.
_TRANSFER = {
    "audio_distortion": (88.5, 84.5, 99.0, 46.5, 49.3, 53.3, 47.2, 37.8, 66.0),
    "audio_roughness": (52.1, 100, 88.2, 50.1, 50.0, 49.8, 50.0, 52.7, 49.5),
    "background_noise": (68.3, 96.6, 100, 53.2, 53.3, 53.2, 50.2, 47.5, 65.0),
    "echo": (50.6, 41.0, 55.5, 96.8, 40.0, 28.9, 59.1, 54.8, 1.7),
    "speaking_speed": (50.1, 57.8, 52.0, 48.3, 99.0, 51.2, 51.8, 49.9, 51.7),
    "voice_clarity": (44.0, 8.3, 76.1, 29.3, 59.5, 87.0, 46.8, 11.0, 63.8),
    "voice_pitch": (54.7, 65.1, 59.0, 58.7, 54.9, 40.4, 98.7, 65.7, 13.1),
    "voice_vibration": (48.9, 95.4, 31.8, 49.8, 49.0, 36.2, 50.5, 99.2, 8.8),
    "volume": (58.8, 43.8, 85.5, 26.5, 51.1, 64.2, 40.2, 13.3, 100),
}
TRANSFER = PublishedTransfer(
    f"Kimi-Audio 7B with LoRA on all linear layers, by {_AUTHORS}",
    {
        trained: {name: round(value / 100, 3) for name, value in zip(_TRANSFER, row, strict=True)}
        for trained, row in _TRANSFER.items()
    },
    {
        "meld-lettered": f"{_AUTHORS}, report a macro-F1 on MELD of 41.3% for Kimi-Audio 7B, "
        "37.7% with its volume adapter, and 34.2% with its pitch adapter."
    },
)
