"""From answered trials to the fields of ``thresholds.json``."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from vocaleval._errors import RunError
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource, unknown_speakers
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.evaluation.analysis.outcomes import Outcomes
from vocaleval.evaluation.analysis.request_notes import request_notes
from vocaleval.evaluation.analysis.signing import asking_fields
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.signature import Signature, heard_fields, replies_field
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.driver import Rows
from vocaleval.evaluation.experiments.threshold import curve
from vocaleval.evaluation.experiments.threshold.curve import STEPS
from vocaleval.evaluation.experiments.threshold.result import Thresholds
from vocaleval.evaluation.experiments.threshold.trials import Track
from vocaleval.evaluation.storage.record import RunRecord, with_provenance
from vocaleval.metrics.uncertainty.intervals import MIN_CLUSTERS, wilson


def thresholds_of(
    task: Task,
    record: RunRecord,
    tracks: Sequence[Track],
    rows: Rows,
    speech: str,
    trials: int,
    seed: int,
) -> Thresholds:
    """Fit each category, and say what a reader should know. ``speech`` signs the recordings."""
    choices = task.prompt.answers.choices
    asked = [item for track in tracks for pair in track.pairs for item in pair.items(choices)]
    predictions = with_provenance(Predictions(asked, rows), record)
    notes, outcomes = request_notes(predictions), Outcomes(predictions)
    for track in tracks:
        if not track.answered(rows):
            raise RunError(
                f"No trial of {track.attribute.name} was answered in both directions. Rerun to ask "
                f"again. The first error: {outcomes.failed[0].error}"
            )
    played = list({pair.source: None for track in tracks for pair in track.pairs})
    speakers = len({source.recording.speaker for source in played} - {""})
    parts = {
        "speech": speech,
        "attributes": ",".join(t.key for t in tracks if t.attribute.identity) or None,
        "trials": trials,
        "replies": replies_field(len(outcomes.replies), outcomes.total, is_partial=True),
        **asking_fields(task, predictions),
        **heard_fields(outcomes.rows),
        "clips": None,  # They follow from the speech, the seed and the model's own answers.
        "seed": seed,
    }
    thresholds = [entry_of(track, rows) for track in tracks]
    warnings = [
        *predictions.caveats,
        *outcomes.deviations(task),
        *notes.warnings,
        *outcomes.remarks(),
    ]
    warnings += _sample_warnings(tracks, rows, outcomes, played, speakers)
    warnings += [text for track in tracks for text in _shape_warnings(track, rows)]
    return Thresholds(
        model=record["model"]["name"],
        signature=str(Signature.of(f"{task.name}@threshold", parts)),
        seed=seed,
        trials=trials,
        speakers=speakers,
        thresholds=thresholds,
        warnings=warnings,
    )


def entry_of(track: Track, rows: Rows) -> dict[str, Any]:
    """Fit one category."""
    attribute, trials, answers = track.attribute, track.trials(rows), track.answers(rows)
    found, played = curve.estimate(trials), Counter(trial.level for trial in trials)
    right = Counter(trial.level for trial in trials if trial.is_right)
    return {
        "category": attribute.name,
        "threshold": None if found.position is None else attribute.strength_at(found.position),
        "interval": found.interval and list(map(attribute.strength_at, found.interval)),
        "unit": attribute.unit,
        "status": found.status,
        "meaning": attribute.meaning,
        "weakest": attribute.weakest,
        "strongest": attribute.strongest,
        "tiers": list(attribute.tiers),
        "lapse": found.lapse,
        "trials": len(trials),
        "increase_share": answers.count(track.choices[0]) / len(answers),
        "levels": [
            {
                "strength": attribute.strength_at(level / STEPS),
                "trials": count,
                "correct": right[level],
            }
            for level, count in sorted(played.items())
        ],
        "curve": [
            [round(attribute.strength_at(level / STEPS), 6), round(value, 4)]
            for level, value in enumerate(found.curve.tolist())
        ],
    }


def _shape_warnings(track: Track, rows: Rows) -> Iterator[str]:
    """Describe what a rising curve cannot show."""
    attribute, trials = track.attribute, track.trials(rows)
    if (peak := curve.peak_of(trials)) is not None:
        strength = attribute.strength_at(peak / STEPS)
        yield (
            f"{attribute.name}: accuracy passes 75%, and falls again above {strength:.3g} "
            f"{attribute.unit}. The fit leaves those stronger trials out."
        )
    answered = zip(trials, track.answers(rows), strict=True)
    strong = [trial.is_right for trial, answer in answered if answer and trial.level > STEPS / 2]
    if strong and wilson(share := sum(strong) / len(strong), len(strong)).high < 0.4:
        yield (
            f"{attribute.name}: only {share:.0%} of the stronger changes are answered rightly. "
            "The model hears them, and gives the opposite answer."
        )


def _sample_warnings(
    tracks: Sequence[Track],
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
    answers = [answer for track in tracks for answer in track.answers(rows)]
    if unparsed := answers.count(None):
        found.append(
            f"{unparsed} of {len(answers)} replies name no single answer, and count as wrong."
        )
    narrow = sum(source.sample_rate < RATE for source in played)
    if narrow and any(track.attribute.name == "voice_clarity" for track in tracks):
        found.append(
            f"{narrow} of {len(played)} recordings are below 48 kHz. The weaker settings of "
            "voice_clarity change nothing in them, which raises its threshold."
        )
    return found
