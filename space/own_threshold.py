"""The part of the Listen tab in which a visitor measures their own threshold.

The browser keeps each attribute's seed and answers, from which every request replays the test.
"""

import random
from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from vocaleval.evaluation.experiments.threshold.curve import CRITERION, MEASURED
from vocaleval.evaluation.experiments.threshold.result import threshold_plot, threshold_text
from vocaleval.evaluation.models.baselines import MEANINGS
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.media import media_of
from vocaleval.loaders import vocalgrad
from vocaleval.metrics.uncertainty.intervals import wilson
from vocaleval.space import words
from vocaleval.space.controls import choice, kept, lead_to
from vocaleval.space.hearing import BASELINE, BASELINE_TRIALS, TRIALS, VOICES, HearingTest, Voices

#: The chosen ``category``, and as ``tests``, the seed and the answers of each that was begun.
Progress = dict[str, Any]

_INTRODUCTION = f"""\
## How small a change can you hear?

You hear {TRIALS} clips of synthetic voices, which takes about four minutes. The changes grow or
shrink to find your threshold: the smallest change that you get right three times in four. Many
clips will be too subtle, so guess when you are unsure. Headphones help. Your browser keeps your
answers for each attribute, so you can leave and carry on. The app stores none.
"""
_ROUGH = (
    f"{TRIALS} trials give only a rough estimate: the range in brackets is its 95% interval, and a "
    "second try can easily come out at half or twice the value."
)
_PLOTS = (
    "In a plot, dots are the trials, and an upright line is the threshold. The result depends on "
    "your speakers and your room, and is no medical test."
)


def section(app: Any) -> None:
    """Lay the test out."""
    progress = kept("tests", {"category": words.ATTRIBUTES[0][1], "tests": {}})
    gr.Markdown(_INTRODUCTION)
    category = choice("Attribute to test", words.ATTRIBUTES)
    start = gr.Button("Start the test", elem_id="start-test", visible=False)
    shown = gr.HTML(elem_id="trial")
    with gr.Row(elem_id="trial-answers"):
        buttons = {
            label: gr.Button(f"It {label}s", variant="primary", min_width=100)
            for label in vocalgrad.DIRECTIONS.values()
        }
    with gr.Accordion("Start again", open=False, visible=False) as again:
        discard = gr.Button("Discard my answers for this attribute")
    voices, outputs = Voices(), [progress, shown, start, again]
    # One queue, so that replies come back in the order of the presses.
    shared = {"api_visibility": "private", "show_progress_on": shown, "concurrency_id": "trial"}
    resuming = app.load(partial(_resume, voices), progress, [category, *outputs], **shared)
    lead_to("#trial audio", resuming)
    chosen = [progress, category]
    category.input(partial(_choose, voices), chosen, outputs, trigger_mode="always_last", **shared)
    starting = start.click(partial(_start, voices), chosen, outputs, **shared)
    lead_to("#trial-answers button", starting)
    lead_to("#start-test", discard.click(partial(_discard, voices), progress, outputs, **shared))
    for label, button in buttons.items():
        answering = button.click(partial(_answer, voices, label), progress, outputs, **shared)
        lead_to("#trial .outcome", answering)  # Only the result has one.


def _resume(voices: Voices, progress: Progress) -> list[Any]:
    names = [name for _, name in words.ATTRIBUTES]  # A plug-in's attribute may have gone.
    category = progress["category"] if progress["category"] in names else names[0]
    return [category, *_choose(voices, progress, category)]


def _choose(voices: Voices, progress: Progress, category: str) -> list[Any]:
    return _view(voices, progress | {"category": category}, autoplay=False)


def _start(voices: Voices, progress: Progress, category: str) -> list[Any]:
    progress["tests"].setdefault(category, {"seed": random.randrange(2**31), "answers": []})
    return _view(voices, progress | {"category": category})


def _discard(voices: Voices, progress: Progress) -> list[Any]:
    progress["tests"].pop(progress["category"], None)
    return _view(voices, progress)


def _answer(voices: Voices, label: str, progress: Progress) -> list[Any]:
    if begun := progress["tests"].get(progress["category"]):
        begun["answers"].append(label)
    return _view(voices, progress)


def _view(voices: Voices, progress: Progress, *, autoplay: bool = True) -> list[Any]:
    category, closed = progress["category"], partial(gr.update, open=False)
    if not (begun := progress["tests"].get(category)):
        return [progress, "", gr.update(visible=True), closed(visible=False)]
    test = HearingTest(voices, category, begun["seed"])
    for answer in begun["answers"][:TRIALS]:
        test.answer(answer)
    # The baseline measures no other attributes. It works while the visitor listens.
    baseline = voices.baseline(category) if category in vocalgrad.CATEGORIES else None
    if test.trial:
        text = f"Clip {test.answered + 1} of {TRIALS}. {words.question(category)}"
        shown = html.part("notice", text)
        shown += html.part("player", media_of(test.clip()), seen=False, autoplay=autoplay)
        shown += html.part("aside", "You can answer once the clip has played to its end.")
    else:
        shown = _result(test.result(), baseline.result() if baseline else None)
    return [progress, shown, gr.update(visible=False), closed(visible=True)]


def _result(own: dict[str, Any], baseline: dict[str, Any] | None) -> str:
    plots, about = [replace(threshold_plot(own), title="You")], _PLOTS
    if baseline:
        plots.append(replace(threshold_plot(baseline), title=BASELINE))
        about += (
            f" A lower threshold is sharper. {BASELINE} is {MEANINGS[BASELINE]}. It had "
            f"{BASELINE_TRIALS} trials on the same {VOICES} voices."
        )
    shown = html.part("outcome", in_words(own)) + html.part("plots", plots, "curves")
    return shown + html.part("aside", about)


def in_words(own: dict[str, Any]) -> str:
    """Say how many answers were right, and what they show."""
    right = sum(level["correct"] for level in own["levels"])
    low, high = wilson(right / TRIALS, TRIALS).ends
    count = f"You got {right} of {TRIALS} right."
    if low <= 0.5 <= high:
        count += " Guessing often scores the same."
    if own["status"] == MEASURED:
        return f"{count} Your threshold: {threshold_text(own)}. It is {own['meaning']}. {_ROUGH}"
    if high < 0.5:
        found = "That is fewer than guessing gets, so you may have had the two answers swapped."
    elif low <= 0.5:
        found = "So these answers show no threshold. Check your sound, or try another attribute."
    elif own["curve"][0][1] >= CRITERION:
        found = (
            f"You heard changes even near the smallest, {own['weakest']:g} {own['unit']}, so your "
            "threshold is about that or lower: too fine for this test."
        )
    else:
        found = "That beats guessing, but the mistakes are too scattered to place a threshold."
    return f"{count} {found}"
