"""Running the audit's conditions, and testing whether the audio earns the score."""

import functools
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from vocaleval._errors import RunError
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.scores import Scores
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.audit.result import (
    CLIPS,
    NO_WORDS,
    ORDER,
    OTHER,
    REAL,
    SILENCE,
    TRANSCRIPT,
    Audit,
)
from vocaleval.evaluation.experiments.audit.tone_or_words import Answered, Evidence
from vocaleval.evaluation.experiments.audit.transcripts import (
    Transcripts,
    from_column,
    transcribed,
    why_unread,
)
from vocaleval.evaluation.experiments.conditions import ConditionRuns, run_conditions, with_audio
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.cascade.model import Cascade
from vocaleval.evaluation.models.cascade.transcriber import Transcriber
from vocaleval.evaluation.result import keeping
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.tasks.conditioned import under
from vocaleval.evaluation.tasks.words_label import implied_labels
from vocaleval.loaders.conditions import condition_of
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.selection import derangement
from vocaleval.metrics.measures import Measure, measure_of
from vocaleval.metrics.uncertainty.intervals import interval
from vocaleval.metrics.uncertainty.significance import LEVEL, detectable_gap, holm, paired_test

#: Each item's choices by its id, in the order of the unchanged task.
Options = Mapping[str, tuple[str, ...]]


def run_audit(
    plan: Plan,
    model: Backend,
    out: Path | None,
    seed: int,
    asr: Transcriber | str | None,
    *,
    partial: bool,
) -> Audit:
    """Run a plan's sample under each condition, and test whether the audio earns the score.

    With ``out``, each condition is stored as a run of its own, and resumes. ``asr`` is a
    speech recogniser, or a column of transcripts.
    """
    task, plan = plan.task, with_audio(plan, "An audit")
    words, warnings = None, []
    if isinstance(asr, str):
        words = from_column(asr, plan)
    elif asr:
        model.check_credentials()
        words = transcribed(asr, plan, out, partial=partial)
        if asr.asr not in model.parts.values():
            asr.release()
        kept = task.sampling.complete([item for item in plan.items if item.id in words.texts])
        if len(kept) < 2:
            raise RunError(f"{asr.name} transcribed too few {task.info.noun}. Rerun to try again.")
        if lost := len(plan.items) - len(kept):
            warnings.append(f"--partial leaves out {lost} {task.info.noun} with no transcript.")
        plan = replace(plan, items=kept)
    conditions = _conditions(plan, seed, words)
    if words and (reason := why_unread(model, conditions[TRANSCRIPT])):
        del conditions[TRANSCRIPT]
        warnings.append(f"The model was not given the transcripts alone, since {reason}.")
    assess = functools.partial(_assess, seed, words, not isinstance(model, Cascade), warnings)
    return run_conditions("audit", conditions, assess, model, out, partial=partial, key=[seed])


def _conditions(plan: Plan, seed: int, words: Transcripts | None) -> dict[str, Plan]:
    """Return each condition's plan, which has a folder of its own."""

    def control(task: Task, items: list[Item], name: str) -> Plan:
        changed = {item.id: item for item in items}
        dataset = replace(
            plan.dataset,
            items=[changed.get(item.id, item) for item in plan.dataset.items],
            fingerprint=hashlib.sha256(f"{plan.dataset.fingerprint} {name}".encode()).hexdigest(),
            difference="it is a control of the listening audit",
        )
        place = f"{name}/{task.folder_name}"
        return replace(plan, task=task, dataset=dataset, items=items, place=place)

    def changed_by(condition: str, name: str) -> Plan:
        task = under(plan.task, condition_of(condition))
        return replace(plan, task=task, place=f"{name}/{task.folder_name}")

    items = {item.id: item for item in plan.items}
    partners = derangement(items, seed)
    swapped = [replace(item, audio=items[partners[name]].audio) for name, item in items.items()]
    # Another limit or seed pairs the items differently, and so gets another folder.
    pairing = digest(sorted(partners.items()))[:7]
    conditions = {
        REAL: replace(plan, place=f"{REAL}/{plan.task.folder_name}"),
        SILENCE: changed_by("silence", SILENCE),
        OTHER: control(plan.task, swapped, f"{OTHER}-{pairing}"),
    }
    if plan.task.reordered and (reordered := plan.task.reordered()):
        info = replace(reordered.info, options=plan.task.info.options)
        reordered = replace(
            reordered, decoding=plan.task.decoding, retry=plan.task.retry, info=info
        )
        conditions[ORDER] = control(reordered, plan.items, ORDER)
    if plan.task.info.definition and plan.task.dataset.clips > 1:
        backwards = [replace(item, audio=item.audio[::-1]) for item in plan.items]
        conditions[CLIPS] = control(plan.task, backwards, CLIPS)
    if words:
        name = f"{TRANSCRIPT}-{digest(sorted(words.texts.items()))[:7]}"
        conditions[TRANSCRIPT] = control(words.task_in_words(plan.task), plan.items, name)
        conditions[NO_WORDS] = changed_by("no-words", NO_WORDS)
    return conditions


def _assess(
    seed: int,
    words: Transcripts | None,
    hears: bool,
    warnings: list[str],
    common: ConditionRuns,
) -> Audit:
    task, items, metric = common.first.task, common.items, common.metric
    scores = {name: run.scores for name, run in common.runs.items()}
    statistics = {name: found.statistics[metric].unclustered() for name, found in scores.items()}
    real, measure = statistics[REAL], measure_of(metric)

    # Whether the labels hold for reversed clips is not known, so that control has no loss to test.
    names = [name for name in statistics if name not in (REAL, CLIPS)]
    evidence = Evidence(list(_answered(task, items, scores, words)), hears)
    following = evidence.p_values()
    tests = {name: paired_test(real, statistics[name]).p_value for name in names} | following
    p_values = dict(zip(tests, holm(list(tests.values())), strict=True))
    conditions: dict[str, dict[str, Any]] = {}
    for name, control in statistics.items():
        ends = interval(control)
        conditions[name] = {"value": control.value, "interval": ends.ends if ends else None}
        if name != REAL:
            conditions[name]["changed_answers"] = fmean(common.is_changed(name, i) for i in items)
        if name in names:
            conditions[name] |= {
                "loss": measure.gain(real.value - control.value) + 0.0,  # Never -0.0.
                "p_value": p_values[name],
            }
    controls = [conditions[SILENCE], conditions[OTHER]]
    uses_audio = all(c["loss"] > 0 and c["p_value"] <= LEVEL for c in controls)
    detectable = max(detectable_gap(real, statistics[name]) for name in (SILENCE, OTHER))
    finding, verdict = _finding(uses_audio, controls, detectable, measure)
    options = {item.id: task.prompt.question(item).answers.choices for item in items}
    first = _first_option_share(options, scores) if ORDER in scores else None
    tone_or_words = {}
    if following or words:
        corrected = {name: p_values[name] for name in following}
        tone_or_words = evidence.found(corrected, uses_audio=uses_audio)
    found = Audit(
        task=task.name,
        model=common.first.summary.model,
        signature=common.first.summary.signature,
        seed=seed,
        metric=metric,
        items=len(items),
        cluster_unit=real.unit,
        uses_audio=uses_audio,
        finding=finding,
        verdict=verdict,
        detectable_effect=detectable,
        first_option_share=first,
        position=_position(options, first, conditions.get(ORDER)),
        clip_order=_clip_order(conditions.get(CLIPS)),
        conditions=conditions,
        warnings=[*warnings, *common.warnings],
        asr=words.source if words else None,
        transcripts={item.id: list(words.texts[item.id]) for item in items} if words else None,
        **tone_or_words,
    )
    return keeping(found, TaskRun.of(common.first))


def _answered(
    task: Task, items: list[Item], scores: Mapping[str, Scores], words: Transcripts | None
) -> Iterator[Answered]:
    implied = implied_labels(task, items)
    for item in items:
        answers = {name: found.items[item.id].prediction or "" for name, found in scores.items()}
        question = task.prompt.question(item)
        yield Answered(
            (question.system, question.text),
            scores[REAL].items[item.id],
            answers.get(TRANSCRIPT),
            answers.get(NO_WORDS),
            " ".join(words.texts[item.id]) if words else None,
            words.error_rates.get(item.id) if words else None,
            implied.get(item.id),
        )


def _finding(
    uses_audio: bool, controls: list[dict[str, Any]], detectable: float, measure: Measure
) -> tuple[str, str]:
    if uses_audio:
        return "uses_audio", "The model uses the audio: it beats both silence and other audio."
    gain = f"{detectable * 100:.0f} points" if measure.is_share else measure.amount(detectable)
    power = f"This sample could have detected a gain of about {gain}."
    if not any(control["changed_answers"] for control in controls):
        return "changes_nothing", f"The audio changes nothing: every answer stays. {power}"
    text = f"The audio changes the answers, but not significantly for the better. {power}"
    return "changes_not_for_the_better", text


def _first_option_share(options: Options, scores: Mapping[str, Scores]) -> float | None:
    """Return how often the answer is whichever option came first, over both orders."""
    picks = [
        item.prediction == options[key][first]
        for name, first in ((REAL, 0), (ORDER, -1))
        for key, item in scores[name].items.items()
        if item.prediction is not None and options.get(key)
    ]
    return fmean(picks) if picks else None


def _position(options: Options, first: float | None, order: dict[str, Any] | None) -> str | None:
    if order is None:
        return None
    text = f"Position: the other order changes {order['changed_answers']:.0%} of the answers."
    if first is None:
        return text
    counts = [len(choices) for choices in options.values() if choices]
    if len(set(counts)) == 1:
        return f"{text} The first of {counts[0]} options is picked {first:.0%} of the time."
    chance = fmean(1 / count for count in counts)
    return f"{text} The first option is picked {first:.0%} of the time, and {chance:.0%} by chance."


def _clip_order(reversed_clips: dict[str, Any] | None) -> str | None:
    if reversed_clips is None:
        return None
    return (
        f"Clips: reversing them changes {reversed_clips['changed_answers']:.0%} of the answers. "
        'That should be nearly all if their order decides the answer ("which is louder?"), and '
        'nearly none if it does not ("is it one speaker?"). The labels are left as they are, and '
        "this control is no part of the verdict."
    )
