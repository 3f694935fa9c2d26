"""``baseline:acoustic``: measure the attribute that the prompt names, and see which way it goes."""

from vocaleval._errors import InputError
from vocaleval.dataset_scripts.vocalgrad.attributes import ATTRIBUTES
from vocaleval.dataset_scripts.vocalgrad.trends import Sound
from vocaleval.evaluation.core.requests import Request
from vocaleval.evaluation.models.baselines import Baseline
from vocaleval.loaders.audio import Clip
from vocaleval.metrics.vocalgrad import DECREASE, INCREASE


class AcousticBaseline(Baseline):
    """Answers VocalGrad's questions from signal measurements."""

    name = "baseline:acoustic"

    def caveats(self, example: Request) -> list[str]:
        """Refuse a task that does not ask for a direction."""
        if INCREASE not in example.answers.choices:
            raise InputError(f"{self.name} answers only vocalgrad. Try baseline:majority.")
        return []

    def _rule(self, request: Request) -> str:
        return direction(request.text, request.audio[0])


def direction(prompt: str, clip: Clip) -> str:
    """Answer a VocalGrad question about a clip."""
    known = {name.replace("_", " "): attribute for name, attribute in ATTRIBUTES.items()}
    for name, attribute in known.items():
        if name in prompt.lower():
            return INCREASE if attribute.trend(Sound(clip)) > 0 else DECREASE
    raise ValueError(f"baseline:acoustic measures only these: {', '.join(known)}.")
