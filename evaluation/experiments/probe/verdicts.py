"""From one category's probes, and the model's own answers, to where the information is lost.

What can be read at some layer was there at every earlier one, perhaps not linearly. So a stage
is credited with the best result from there on, and a loss is a fall from one stage to the next.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocaleval.evaluation.core.layers import DECODER_ANSWER, ENCODER, LOG_MEL, PROJECTOR, Site
from vocaleval.evaluation.experiments.probe.folds import Integers
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, ratios
from vocaleval.metrics.uncertainty.intervals import interval
from vocaleval.metrics.uncertainty.significance import LEVEL, clusters_needed, paired_test

Hits = NDArray[np.bool_]

#: Each finding in plain words. A bare encoder gives no answers, and so at best keeps a cue.
FINDINGS = {
    "not_in_input": "not present in the input",
    "lost_in_encoder": "lost in the encoder",
    "lost_in_projector": "lost in the projector",
    "lost_in_decoder": "lost in the decoder",
    "not_used": "present but not used",
    "used": "used",
    "kept": "kept by the encoder",
    "too_little_data": "too little data to tell",
    "unknown_speakers": "undecided",
}
# Where each stage ends, and the finding if accuracy has fallen most on the way there.
_POINTS = (
    (LOG_MEL, "the log-mel input", ""),
    (ENCODER, "the encoder's output", "lost_in_encoder"),
    (PROJECTOR, "the projector's output", "lost_in_projector"),
    (DECODER_ANSWER, "the answer position", "lost_in_decoder"),
)
# A loss matters if it is at least so many points, and this share of the lead over chance.
_LEAST_LOSS, _LEAST_SHARE = 0.05, 0.2
# A cue is absent if even the top of the best probe's interval is this near to chance.
_NEAR_CHANCE = 0.1
_LEAST_TRAINED = 100  # With fewer clips to learn from, a probe may miss a cue that is there.


@dataclass(frozen=True)
class Sample:
    """One category's test items: their labels, groups and folds, and how many clips trained.

    ``verdicts`` is the number of categories that are shown together, and so corrected together.
    """

    labels: Integers
    groups: Integers
    folds: Integers
    unit: str
    trained: int
    knows_speakers: bool = True
    verdicts: int = 1

    def p_value(self, statistics: ClusteredStatistics, baseline: ClusteredStatistics) -> float:
        """Test a difference, with Bonferroni's correction over the verdicts."""
        return min(1.0, paired_test(statistics, baseline, self.verdicts).p_value * self.verdicts)

    def statistics(self, hits: NDArray[Any]) -> ClusteredStatistics:
        """Return an accuracy, clustered by group."""
        return ClusteredStatistics(ratios(hits, 1), [(str(g),) for g in self.groups], self.unit)

    def figures(self, hits: NDArray[Any], prefix: str = "") -> dict[str, Any]:
        """Return an accuracy and its interval, as a probe's document holds them."""
        ends = interval(self.statistics(hits))
        return {f"{prefix}accuracy": float(hits.mean()), f"{prefix}interval": ends and ends.ends}

    def best_of(self, candidates: Sequence[Hits]) -> Hits:
        """Score each fold with the candidate that is best on the other folds, the last on a tie."""
        table, best = np.stack(candidates[::-1]), np.zeros(len(self.folds), bool)
        for held in (self.folds == fold for fold in np.unique(self.folds)):
            best[held] = table[table[:, ~held].sum(axis=1).argmax(), held]
        return best


@dataclass(frozen=True)
class _Stage:
    """What is right at some point, and the finding if that is where accuracy has fallen."""

    name: str
    statistics: ClusteredStatistics
    finding: str


def verdict_of(sample: Sample, probes: Mapping[Site, Hits], own: Hits | None) -> dict[str, Any]:
    """Return the finding, its sentence, and the figures behind it.

    Args:
        sample: The test items.
        probes: Which items each site's probe gets right, from the input to the answer.
        own: Which items the model itself answers rightly. A bare encoder has None.
    """
    chance = sample.statistics(sample.labels == np.bincount(sample.labels).argmax())
    best = sample.best_of(list(probes.values()))
    stages = _stages(sample, probes, own)
    finding, reason, p = _finding(stages, chance, sample, "kept" if own is None else "used")
    return {
        "finding": finding,
        "verdict": f"{FINDINGS[finding].capitalize()}: {reason}",
        "p_value": p,
        "clips": len(sample.labels),
        "clusters": chance.count,
        "chance": chance.value,
        **sample.figures(best, "best_"),
        **(
            {"own_accuracy": None, "own_interval": None}
            if own is None
            else sample.figures(own, "own_")
        ),
    }


def _stages(sample: Sample, probes: Mapping[Site, Hits], own: Hits | None) -> list[_Stage]:
    """Credit each stage with its own probe, the best later probe, or the next stage."""
    sites = list(probes)
    last = {site.feature: at for at, site in enumerate(sites)}
    stages = [] if own is None else [_Stage("the model itself", sample.statistics(own), "not_used")]
    for feature, name, finding in _POINTS[::-1]:
        if feature not in last:
            continue
        onwards = [probes[site] for site in sites[last[feature] :]]
        best = "the best layer" if feature == LOG_MEL else f"the best layer from {name} on"
        candidates = [
            *(replace(stage, finding=finding) for stage in stages[:1]),
            _Stage(f"a probe of {name}", sample.statistics(onwards[0]), finding),
            _Stage(f"a probe of {best}", sample.statistics(sample.best_of(onwards)), finding),
        ]
        stages.insert(0, max(candidates, key=lambda stage: stage.statistics.value))
    return stages


def _finding(
    stages: Sequence[_Stage], chance: ClusteredStatistics, sample: Sample, success: str
) -> tuple[str, str, float | None]:
    """Return the finding, the reason for it, and the p-value of the gap that it describes."""
    best, final = stages[0], stages[-1]
    if not sample.knows_speakers:
        reason = (
            "the data names no speakers, so these probes may have been tested on voices that they "
            "were trained on, and score too high. Add a column of speakers."
        )
        return "unknown_speakers", reason, None
    if chance.count < (needed := clusters_needed(LEVEL / sample.verdicts)):
        among = f" in each of {sample.verdicts} categories" if sample.verdicts > 1 else ""
        reason = f"a paired test{among} needs {needed} {chance.unit} or more"
        reason += f", and there are {chance.count}."
        return "too_little_data", reason, None
    # Unparsed replies can put a model below chance, which a probe beats with no information.
    levels = [s.statistics if s.statistics.value > chance.value else chance for s in stages]
    loss, lead = levels[0].value - levels[-1].value, levels[0].value - chance.value
    matters = loss >= max(_LEAST_LOSS, _LEAST_SHARE * lead)
    overall = _gets(final) if best.name == final.name else f"{_gets(best)}, and {_gets(final)}"
    p = sample.p_value(levels[0], levels[-1])

    if matters and p <= LEVEL:
        at = max(range(1, len(stages)), key=lambda n: levels[n - 1].value - levels[n].value)
        if (p := sample.p_value(levels[at - 1], levels[at])) > LEVEL:
            return "too_little_data", f"{overall}, but no one stage has a significant loss.", p
        return stages[at].finding, f"{_gets(stages[at - 1])}, and {_gets(stages[at])}.", p
    ends, is_above = interval(best.statistics), final.statistics.value > chance.value
    if not matters and is_above and sample.p_value(final.statistics, chance) <= LEVEL:
        barely = ", which is barely above chance" if lead < _NEAR_CHANCE else ""
        return success, f"{overall}{barely}.", p
    if ends and ends.high < chance.value + _NEAR_CHANCE:
        if sample.trained < _LEAST_TRAINED:
            return (
                "too_little_data",
                f"{overall}, with only {sample.trained} clips to learn from.",
                p,
            )
        reason = f"{_gets(best)}, and at most {ends.high:.1%}, where chance is {chance.value:.1%}."
        return "not_in_input", reason, p
    doubt = "that may be no better than chance"
    if matters:
        doubt = (
            f"it takes more than these {chance.count} {chance.unit} to show that the fall is real"
        )
    return "too_little_data", f"{overall}, but {doubt}.", p


def _gets(stage: _Stage) -> str:
    return f"{stage.name} gets {stage.statistics.value:.1%}"
