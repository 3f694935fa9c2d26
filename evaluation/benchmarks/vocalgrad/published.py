"""VocalGrad's paper, and the scores that its authors published. None was measured by us."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from vocaleval.evaluation.core.task import PublishedScore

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
    _score("People, on 50 clips per category", "human", _SUMMARISED, _HUMAN),
    *_counted(_TUNED, "tuned", ", fine-tuned on VocalGrad"),
    *_counted(_HEAD_TUNED, "tuned", ", head fine-tuned on VocalGrad"),
    *_counted(_MODELS, "model"),
)
