"""Whether a model's answers follow the voice or the words.

A score cannot say. Where tone and words agree, either earns it, and where they conflict, a model
that goes by the words scores at chance. So each test asks whether the answers follow one source
among items on which the other source is the same.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import fmean
from typing import Any

from scipy.stats import binom

from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.metrics.agreement import agreement
from vocaleval.metrics.dependence import following_p_value, words_of
from vocaleval.metrics.uncertainty.intervals import wilson
from vocaleval.metrics.uncertainty.significance import LEVEL

# A clip has kept its words if the recogniser's error rate on it is below this.
_KEPT_BELOW = 0.75
# "Neither" is a claim too. It needs so many items, and agreement that is surely below so much.
_LEAST_ITEMS, _SLIGHT_KAPPA = 20, 0.3
_HIGH_KAPPA = 0.8
_FINDINGS = {(True, True): "both", (True, False): "voice", (False, True): "words"}
_VERDICTS = {
    "both": "The model goes by both the voice and the words: its answers change with each, when "
    "the other is held fixed.",
    "voice": "The model goes by the voice: its answers change with it, when the words are held "
    "fixed. No use of the words was found, which does not rule out a little.",
    "words": "The model goes by the words: its answers change with them, when the voice is held "
    "fixed. No use of the voice was found, which does not rule out a little.",
    "neither": "The model goes by neither the voice nor the words: its answers follow them "
    "slightly at most.",
}
_SAME_WORDS = "the same words come with different labels, so the words do not give the answer"


@dataclass(frozen=True)
class Answered:
    """What is known about one item. An answer that could not be parsed is the empty string.

    Attributes:
        prompt: The question without its audio.
        real: The score with the real audio.
        read: The answer to the transcript alone, if that was asked.
        muffled: The answer to the audio without its words, if that was asked.
        transcript: The words, if they are known.
        error_rate: The recogniser's on the audio without its words, if there is a recogniser.
        implied: The label that the words imply, if the task names one.
    """

    prompt: Hashable
    real: ItemScore
    read: str | None = None
    muffled: str | None = None
    transcript: str | None = None
    error_rate: float | None = None
    implied: str | None = None

    @property
    def answer(self) -> str:
        """The answer to the real audio."""
        return self.real.prediction or ""

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The transcript, without case or punctuation."""
        return words_of(self.transcript or "")

    @property
    def kept_words(self) -> bool:
        """True if the recogniser still found the words in the audio that should lack them."""
        return self.error_rate is not None and self.error_rate < _KEPT_BELOW


@dataclass(frozen=True)
class Evidence:
    """An audit's items. A cascade's text model ``hears`` nothing but the words."""

    items: Sequence[Answered]
    hears: bool = True

    def p_values(self) -> dict[str, float]:
        """Return each test that the items allow. Its name starts with what it would show."""
        items, hears = self.items, self.hears
        implying = [i for i in items if i.implied]
        # If each label always meets the same other one, no two items differ in one source alone.
        pairs = {(i.real.label, i.implied) for i in implying}
        is_crossed = len(dict(pairs)) < len(pairs) or any(a == b for a, b in pairs)
        tests = {
            "words_by_transcript": self._by_transcript(),
            "words_by_label": _test(implying, lambda i: (i.implied, is_crossed and i.real.label)),
        }
        if hears:
            tests |= {
                "voice_by_no_words": self._by_no_words(),
                "voice_by_same_words": _test(
                    [i for i in items if i.words], lambda i: (i.real.label, (i.words, i.implied))
                ),
                "voice_by_label": _test(
                    implying, lambda i: (i.real.label, is_crossed and i.implied)
                ),
            }
        return {name: p for name, p in tests.items() if p is not None}

    def found(self, p_values: Mapping[str, float], *, uses_audio: bool) -> dict[str, Any]:
        """Return the audit's fields, given the tests' corrected p-values."""
        significant = [name for name, p in p_values.items() if p <= LEVEL]
        shown = {name.partition("_")[0] for name in significant}
        finding = _FINDINGS.get(("voice" in shown, "words" in shown))
        if not (finding or uses_audio) and self._follows_neither():
            finding = "neither"
        text = _VERDICTS[finding] if finding else self._cannot_tell()
        if [name for name in significant if name.startswith("voice")] == ["voice_by_same_words"]:
            text += " That takes clips with the same transcript to have the same words."
        rates = [i.error_rate for i in self.items if i.error_rate is not None and i.words]
        return {
            "goes_by": finding or "cannot_tell",
            "tone_or_words": " ".join([text, *self._limits(finding)]),
            "following": dict(p_values),
            "kappa": _kappa(self._with_read),
            "no_words_error_rate": fmean(rates) if rates else None,
            "conflicts": self._conflicts(),
        }

    def _by_transcript(self) -> float | None:
        """Hold the label fixed too: the low-passed answer is too noisy to stand for the voice.

        That leaves nothing to test in a model that is always right. So it is not needed where the
        transcript gives nearly all the answers, and the voice hardly any.
        """
        is_plain = (_kappa(self._with_read) or 0) >= _HIGH_KAPPA
        is_plain &= (_kappa(self._with_muffled) or 0) < _SLIGHT_KAPPA
        read = [i for i in self.items if i.read is not None]
        if is_plain or not self.hears:
            return _test(read, lambda i: (i.read, self.hears and i.muffled))
        return _test(read, lambda i: (i.read, (i.muffled, i.real.label)))

    def _by_no_words(self) -> float | None:
        """Also ask that the voice's answers agree more with the real ones than with the words'.

        Otherwise tone that merely goes with the words would pass for tone that is used.
        """
        items = [i for i in self.items if i.muffled is not None and not i.kept_words]
        if self._is_leaky or (follows := _test(items, lambda i: (i.muffled, i.read))) is None:
            return None
        closer = Counter((i.answer == i.muffled) - (i.read == i.muffled) for i in items)
        return max(follows, float(binom.sf(closer[1] - 1, closer[1] + closer[-1], 0.5)))

    @property
    def _with_read(self) -> list[tuple[str, str]]:
        return [(i.answer, i.read) for i in self.items if i.read is not None]

    @property
    def _with_muffled(self) -> list[tuple[str, str]]:
        return [(i.answer, i.muffled) for i in self.items if i.muffled is not None]

    @property
    def _is_leaky(self) -> bool:
        """If a recogniser finds the words of most clips, a larger model may find the others'."""
        return 2 * sum(i.kept_words for i in self.items) > len(self.items)

    @property
    def _has_same_words(self) -> bool:
        """True if most transcripts come with several labels, and nothing says what they imply."""
        labels: dict[Hashable, set[str | None]] = {}
        for i in self.items:
            labels.setdefault((i.prompt, i.words), set()).add(i.real.label)
        shared = [i for i in self.items if len(labels[i.prompt, i.words]) > 1]
        return 2 * len(shared) > len(self.items) and not any(i.implied for i in self.items)

    @property
    def _has_own_prompts(self) -> bool:
        return 2 * len({i.prompt for i in self.items}) > len(self.items)

    def _follows_neither(self) -> bool:
        items = self.items
        if len(items) < _LEAST_ITEMS or self._has_same_words or self._has_own_prompts:
            return False
        if len({(i.prompt, i.answer) for i in items}) == len({i.prompt for i in items}):
            return True
        return _is_slight(self._with_muffled) and _is_slight(self._with_read)

    def _cannot_tell(self) -> str:
        reason = "these answers follow neither significantly. A larger sample may settle it"
        if self._has_own_prompts:
            reason = "most items have a question of their own, which may explain any agreement"
        elif self._has_same_words:
            reason = f"{_SAME_WORDS}, and no use of the voice was found"
        elif len({i.answer for i in self.items}) > 1 and all(
            i.answer == i.read == i.muffled or i.answer == i.implied == i.real.label
            for i in self.items
        ):
            reason = "both give the same answers here. Add clips in which they conflict"
        return f"The data cannot tell whether the model goes by the voice or the words: {reason}."

    def _limits(self, finding: str | None) -> list[str]:
        """Say what the controls could not have shown."""
        items, first, limits = self.items, self.items[0], []
        if finding == "voice" and self._has_same_words:
            limits.append(f"Here {_SAME_WORDS}.")
        if first.muffled is None or not self.hears:
            return limits
        others = {"voice": self._with_read, "words": self._with_muffled}.get(finding or "", [])
        if (_kappa(others) or 0) >= _SLIGHT_KAPPA:
            limits.append("The two often agree here, so it may use the other too.")
        if kept := sum(i.kept_words for i in items):
            unused = "that control is" if self._is_leaky else "those are"
            limits.append(
                f"The low-pass left words in {kept} of {len(items)} items, so {unused} no "
                "evidence of the voice."
            )
        if first.error_rate is None and finding in ("voice", "both"):
            limits.append("No recogniser has confirmed that the low-pass removed the words.")
        if finding not in ("voice", "both"):
            limits.append("The low-pass also removes voice quality, which the model may use.")
        return limits

    def _conflicts(self) -> dict[str, Any] | None:
        """Count whom the model follows where the words imply a label that the row does not have."""
        if not any(i.implied for i in self.items):
            return None
        rows = [i for i in self.items if i.implied and i.implied not in i.real.accepted]
        conflicts: dict[str, Any] = {"items": len(rows)}
        if rows:
            shares = {
                "voice": fmean(bool(i.real.correct) for i in rows),
                "words": fmean(i.answer == i.implied for i in rows),
            }
            for name, share in shares.items():
                conflicts[name] = {"value": share, "interval": wilson(share, len(rows)).ends}
        return conflicts


def _test(
    items: Sequence[Answered], source_and_same: Callable[[Answered], tuple[Hashable, Hashable]]
) -> float | None:
    """Test whether the answers follow a source, among items with one prompt that are the same."""
    if not items:
        return None
    sources, same = zip(*map(source_and_same, items), strict=True)
    strata = [(i.prompt, value) for i, value in zip(items, same, strict=True)]
    return following_p_value([i.answer for i in items], sources, strata)


def _kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    kappa: float | None = agreement(pairs, ())["kappa"]
    return kappa


def _is_slight(pairs: Sequence[tuple[str, str]]) -> bool:
    """Bound kappa from above, one-sided at 95%, by Cohen's standard error."""
    if (kappa := _kappa(pairs)) is None or kappa >= _SLIGHT_KAPPA:
        return False
    same = fmean(first == second for first, second in pairs)
    error = sqrt(same * (1 - same) / len(pairs)) * (1 - kappa) / (1 - same)
    return kappa + 1.645 * error < _SLIGHT_KAPPA
