"""From answered trials to the fields of ``thresholds.json``."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vocaleval._errors import RunError
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource, unknown_speakers
from vocaleval.dataset_scripts.vocalgrad.strengths import SCALES
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.evaluation.analysis.outcomes import Outcomes
from vocaleval.evaluation.analysis.request_notes import request_notes
from vocaleval.evaluation.analysis.signing import asking_fields
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.signature import Signature, heard_fields, replies_field
from vocaleval.evaluation.experiments.threshold import curve
from vocaleval.evaluation.experiments.threshold.curve import STEPS
from vocaleval.evaluation.experiments.threshold.trials import Series
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage.record import RunRecord, with_provenance
from vocaleval.metrics.uncertainty.intervals import MIN_CLUSTERS, wilson

Rows = Mapping[str, Response]


def document_of(
    plan: Plan,
    record: RunRecord,
    series: Sequence[Series],
    rows: Rows,
    sources: Sequence[SpeechSource],
    trials: int,
    seed: int,
) -> dict[str, Any]:
    """Fit each category, and say what a reader should know."""
    task, choices = plan.task, plan.task.prompt.answers.choices
    asked = [item for own in series for pair in own.pairs for item in pair.items(choices)]
    predictions = with_provenance(Predictions(asked, rows), record)
    notes, outcomes = request_notes(predictions), Outcomes(predictions)
    for own in series:
        if not own.answered(rows):
            raise RunError(
                f"No trial of {own.category} was answered in both directions. Rerun to ask again. "
                f"The first error: {outcomes.failed[0].error}"
            )
    played = list({pair.source: None for own in series for pair in own.pairs})
    speakers = len({source.recording.speaker for source in played} - {""})
    parts = {
        "speech": f"{len(sources)}-{plan.dataset.fingerprint[:7]}",
        "trials": trials,
        "replies": replies_field(len(outcomes.replies), outcomes.total, is_partial=True),
        **asking_fields(task, predictions),
        **heard_fields(outcomes.rows),
        "clips": None,  # They follow from the speech, the seed and the model's own answers.
        "seed": seed,
    }
    thresholds = [entry_of(own, rows, choices[0]) for own in series]
    warnings = [
        *predictions.caveats,
        *outcomes.deviations(task),
        *notes.warnings,
        *outcomes.remarks(),
    ]
    warnings += _sample_warnings(series, rows, outcomes, played, speakers)
    warnings += [text for own in series for text in _shape_warnings(own, rows)]
    return {
        "model": predictions.model,
        "signature": str(Signature.of(f"{task.name}@threshold", parts)),
        "seed": seed,
        "trials": trials,
        "speakers": speakers,
        "thresholds": thresholds,
        "warnings": warnings,
    }


def entry_of(series: Series, rows: Rows, increase: str) -> dict[str, Any]:
    """Fit one category. ``increase`` is the answer that means up."""
    scale, trials, answers = SCALES[series.category], series.trials(rows), series.answers(rows)
    found, played = curve.estimate(trials), Counter(trial.level for trial in trials)
    right = Counter(trial.level for trial in trials if trial.is_right)
    return {
        "category": series.category,
        "threshold": None if found.position is None else scale.at(found.position),
        "interval": found.interval and list(map(scale.at, found.interval)),
        "unit": scale.unit,
        "status": found.status,
        "meaning": scale.meaning,
        "weakest": scale.weakest,
        "strongest": scale.strongest,
        "tiers": list(scale.tiers),
        "lapse": found.lapse,
        "trials": len(trials),
        "increase_share": answers.count(increase) / len(answers),
        "levels": [
            {"strength": scale.at(level / STEPS), "trials": count, "correct": right[level]}
            for level, count in sorted(played.items())
        ],
        "curve": [
            [round(scale.at(level / STEPS), 6), round(value, 4)]
            for level, value in enumerate(found.curve.tolist())
        ],
    }


def _shape_warnings(series: Series, rows: Rows) -> Iterator[str]:
    """Describe what a rising curve cannot show."""
    name, scale, trials = series.category, SCALES[series.category], series.trials(rows)
    if (peak := curve.peak_of(trials)) is not None:
        yield (
            f"{name}: accuracy passes 75%, and falls again above {scale.at(peak / STEPS):.3g} "
            f"{scale.unit}. The fit leaves those stronger trials out."
        )
    answered = zip(trials, series.answers(rows), strict=True)
    strong = [trial.is_right for trial, answer in answered if answer and trial.level > STEPS / 2]
    if strong and wilson(share := sum(strong) / len(strong), len(strong)).high < 0.4:
        yield (
            f"{name}: only {share:.0%} of the stronger changes are answered rightly. The model "
            "hears them, and gives the opposite answer."
        )


def _sample_warnings(
    series: Sequence[Series],
    rows: Rows,
    outcomes: Outcomes,
    played: Sequence[SpeechSource],
    speakers: int,
) -> list[str]:
    found = []
    if speakers < MIN_CLUSTERS:
        remedy = unknown_speakers([one.recording for one in played]) or "Add speech of others."
        found.append(
            f"Every threshold is undecided: that takes at least {MIN_CLUSTERS} speakers, and the "
            f"speech has {speakers} that are known. {remedy}"
        )
    if failed := outcomes.failed:
        found.append(
            f"--partial leaves out {len(failed)} failed requests, with their minimal pairs. "
            f"The first error: {failed[0].error}"
        )
    answers = [answer for own in series for answer in own.answers(rows)]
    if unparsed := answers.count(None):
        found.append(
            f"{unparsed} of {len(answers)} replies name no single answer, and count as wrong."
        )
    narrow = sum(source.sample_rate < RATE for source in played)
    if narrow and any(own.category == "voice_clarity" for own in series):
        found.append(
            f"{narrow} of {len(played)} recordings are below 48 kHz. The weaker settings of "
            "voice_clarity change nothing in them, which raises its threshold."
        )
    return found
