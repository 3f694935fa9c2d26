"""Training prompts that vary, so that a model learns the question and not one string."""

from dataclasses import dataclass

import numpy as np

from vocaleval.loaders.vocalgrad import QUESTION, instruction
from vocaleval.metrics.vocalgrad import LABELS

# Only the main protocol's question is here, so the benchmark's other wordings stay held out.
_QUESTIONS = (
    QUESTION,
    "Listen to the clip. Does the {attribute} {0} or {1}?",
    "From start to finish, does the {attribute} {0} or {1}?",
    "Decide whether you hear the {attribute} {0} or {1}.",
    "Would you say that the {attribute} tends to {0} or to {1}?",
    "Pay attention to the {attribute}. Does it {0} or {1} by the end?",
)
_INSTRUCTIONS = (
    instruction(("{0}", "{1}")),
    'Reply with "{0}" or "{1}", and nothing else.',
    "Give a one-word answer: {0} or {1}.",
)


@dataclass(frozen=True)
class PromptVariation:
    """What varies between prompts. If nothing does, each is the official one."""

    vary_wording: bool
    vary_order: bool

    def draw(self, category: str, rng: np.random.Generator) -> str:
        """Return a prompt about a category. The right answer is still one of ``LABELS``."""
        question, request, swap = rng.integers([len(_QUESTIONS), len(_INSTRUCTIONS), 2])
        if not self.vary_wording:
            question = request = 0
        words = LABELS[::-1] if self.vary_order and swap else LABELS
        template = f"{_QUESTIONS[question]}\n\n{_INSTRUCTIONS[request]}"
        return template.format(*words, attribute=category.replace("_", " "))
