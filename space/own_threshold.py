"""The part of the Listen tab in which a visitor measures their own threshold."""

from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from vocaleval.evaluation.experiments.threshold.curve import MEASURED
from vocaleval.evaluation.experiments.threshold.result import threshold_plot, threshold_text
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.media import media_of
from vocaleval.loaders import vocalgrad
from vocaleval.space import words
from vocaleval.space.controls import choice, focus
from vocaleval.space.hearing import BASELINE_TRIALS, TRIALS, VOICES, HearingTest, Voices

_KEPT_SECONDS = 3600
_INTRODUCTION = f"""\
## How small a change can you hear?

You hear {TRIALS} clips of synthetic voices, which takes about four minutes. The changes grow or
shrink to find your threshold: the smallest change that you get right three times in four. Many
clips will be too subtle, so guess when you are unsure. Headphones help. Nothing is stored.
"""
_ROUGH = (
    f"{TRIALS} trials give only a rough estimate: the range in brackets is its 95% interval, and a "
    "second try can easily come out at half or twice the value. It also depends on your speakers "
    "and your room, and is no medical test. The acoustic baseline is a program that measures the "
    f"signal. It had {BASELINE_TRIALS} trials on the same {VOICES} voices. In each plot, dots are "
    "the trials, and the upright line is the threshold."
)


def section() -> None:
    """Lay the test out."""
    test = gr.State(None, time_to_live=_KEPT_SECONDS)
    gr.Markdown(_INTRODUCTION)
    category = choice("Attribute to test", words.ATTRIBUTES)
    start = gr.Button("Start the test")
    shown = gr.HTML(elem_id="trial")
    with gr.Row(visible=False, elem_id="trial-answers") as answers:
        buttons = {
            label: gr.Button(f"It {label}s", variant="primary", min_width=100)
            for label in vocalgrad.DIRECTIONS.values()
        }
    private: dict[str, Any] = {"api_visibility": "private", "show_progress_on": shown}
    outputs = [test, shown, answers]
    starting = start.click(partial(_start, Voices()), category, outputs, **private)
    starting.then(None, js=focus("#trial-answers button"))
    for label, button in buttons.items():
        # One queue for both buttons, so that two quick clicks cannot answer one trial twice.
        answering = button.click(
            partial(_answer, label), test, outputs, concurrency_id="trial", **private
        )
        answering.then(None, js=focus("#trial .outcome"))  # Only the result has one.


def _start(voices: Voices, category: str) -> list[Any]:
    test = HearingTest(voices, category)
    if category in vocalgrad.CATEGORIES:
        voices.baseline(category)
    return [test, _trial(test), gr.update(visible=True)]


def _answer(label: str, test: HearingTest | None) -> list[Any]:
    if test is None or test.trial is None:
        return [gr.skip(), gr.skip(), gr.update(visible=False)]
    test.answer(label)
    if test.trial is None:
        return [None, _result(test), gr.update(visible=False)]
    return [test, _trial(test), gr.skip()]


def _trial(test: HearingTest) -> str:
    text = f"Clip {test.answered + 1} of {TRIALS}. {words.question(test.category)}"
    player = html.part("player", media_of(test.clip()), seen=False, autoplay=True)
    return html.part("notice", text) + player


def _result(test: HearingTest) -> str:
    own = test.result()
    entries = {"You": own}
    text = f"Your threshold: {threshold_text(own)}."
    if own["status"] != MEASURED:
        text += " These trials did not place it within the range that was played."
    if test.category in vocalgrad.CATEGORIES:  # The baseline measures no other.
        entries["The acoustic baseline"] = baseline = test.voices.baseline(test.category).result()
        text += f" The acoustic baseline's: {threshold_text(baseline)}. Lower is sharper."
    plots = [replace(threshold_plot(entry), title=name) for name, entry in entries.items()]
    return html.part("outcome", text) + html.part("plots", plots) + html.part("aside", _ROUGH)
