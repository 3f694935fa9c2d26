"""The protocols, as data: how each one words its question, and which items it asks about."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from vocaleval._errors import unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalgrad import items as sets
from vocaleval.evaluation.core.requests import Answers
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.vocalgrad import QUESTION, instruction
from vocaleval.metrics.vocalgrad import LABELS, MAIN, SYNONYMS
from vocaleval.metrics.vocalgrad_change import TERNARY, VARIATION, FirstWord

PARSERS = {"main": MAIN, "synonyms": SYNONYMS}

_REFERENCE = "Does the {attribute} of this audio clip {0} or {1} over time?"


@dataclass(frozen=True)
class Variant:
    """One protocol.

    Attributes:
        name: What the variant is stored under.
        question: Takes the ``attribute`` and, by position, the words.
        words: The answers that the instruction quotes.
        audio_first: True if the clip comes before the text.
        prepare: Derives its items from a release's.
        stratify_by: Columns that ``prepare`` adds, which a sample is spread over too.
        parser: The name of its parser.
        detector: The parser itself, for a protocol that asks whether there is any change.
        budgets: The tokens of the first attempt and of the retry.
        plays_sources: True if the unmodified speech is played too.
        has_gold: True if each item has a right answer.
        clips: The number of clips in a request.
    """

    name: str
    question: str = QUESTION
    words: tuple[str, ...] = LABELS
    audio_first: bool = False
    prepare: Callable[[Dataset, sets.ExtraAudio], list[Item]] | None = None
    stratify_by: tuple[str, ...] = ()
    parser: str = "main"
    detector: FirstWord | None = None
    budgets: tuple[int, int] = (128, 256)
    plays_sources: bool = False
    has_gold: bool = True
    clips: int = 1

    @property
    def is_main(self) -> bool:
        """True for the benchmark's main protocol."""
        return self.name == "main"

    @cached_property
    def prompt_settings(self) -> dict[str, bool]:
        """How the authors' rows describe the variant's prompt."""
        return {
            "swap_direction_order": self.words == LABELS[::-1],
            "explicit_audio_clip_reference": self.question == _REFERENCE,
            "audio_before_text": self.audio_first,
        }

    @cached_property
    def answers(self) -> Answers:
        """The labels that a reply is parsed into."""
        labels = self.detector.labels if self.detector else LABELS
        return Answers(labels, labels)

    def lacks_answer(self, reply: str) -> bool:
        """Tell whether a reply has no answer word, which calls for the official retry."""
        return not (self.detector or PARSERS[self.parser].directions)(reply)

    def wording(self, columns: Mapping[str, Any], reordered: bool = False) -> tuple[str, Answers]:
        """Return an item's prompt, and what may be answered to it."""
        question, words, answers = self.question, self.words, self.answers
        if name := columns.get("prompt_variant") if self.parser == "synonyms" else None:
            _, question, *own = sets.PARAPHRASES[name]
            words, answers = tuple(own), Answers(guesses=tuple(own))
        words = words[::-1] if reordered else words
        attribute = (columns.get("prompt_attribute") or columns["category"]).replace("_", " ")
        return f"{question.format(*words, attribute=attribute)}\n\n{instruction(words)}", answers


_VARIANTS = (
    Variant("main"),
    Variant("order-swap", words=LABELS[::-1]),
    Variant("audio-reference", _REFERENCE),
    Variant("audio-first", audio_first=True),
    Variant(
        "paraphrases", prepare=sets.paraphrased, stratify_by=("prompt_variant",), parser="synonyms"
    ),
    Variant(
        "ternary",
        "How does the {attribute} vary with time?",
        TERNARY.labels,
        prepare=partial(sets.with_sources, unchanged="constant"),
        parser="first-word",
        detector=TERNARY,
        plays_sources=True,
    ),
    Variant(
        "variation-detection",
        "Does the {attribute} vary with time?",
        VARIATION.labels,
        prepare=partial(sets.with_sources, unchanged="no", changed="yes"),
        parser="first-word",
        detector=VARIATION,
        plays_sources=True,
    ),
    Variant("cross-attribute", prepare=sets.crossed, stratify_by=("prompt_attribute",)),
    Variant("few-shot", _REFERENCE, prepare=sets.with_examples, clips=5),
    Variant(
        "source-bias",
        prepare=sets.sources_alone,
        budgets=(16, 32),
        plays_sources=True,
        has_gold=False,
    ),
    Variant("beep", prepare=sets.beeps),
)
# The authors' own names, and others that come to mind.
_ALIASES = {
    "default": "main",
    "swap-order": "order-swap",
    "audio-ref": "audio-reference",
    "paraphrase": "paraphrases",
    "variation": "variation-detection",
    "fewshot": "few-shot",
    "beeps": "beep",
}


def variant_named(given: str | None) -> Variant:
    """Return a variant by its name or an alias. None is the main protocol."""
    name = str(given or "main").strip().lower().replace("_", "-")
    variants = {variant.name: variant for variant in _VARIANTS}
    if (name := _ALIASES.get(name, name)) not in variants:
        raise unknown_name(option("variant").rstrip("="), given, variants)
    return variants[name]
