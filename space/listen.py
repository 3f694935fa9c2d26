"""The Listen tab: hear a VocalGrad clip, guess, and see how people and models do."""

import logging
import random
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import gradio as gr

from vocaleval._errors import InputError, RunError, describe
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad.attributes import named_attribute
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.evaluation.benchmarks.vocalgrad.published import PUBLISHED
from vocaleval.evaluation.core.display import Bars
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.media import Media, media_of
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.audio import Clip, decode_clip
from vocaleval.loaders.dataset import Dataset
from vocaleval.loaders.sources import Data
from vocaleval.metrics.uncertainty.intervals import wilson
from vocaleval.space import own_threshold, words
from vocaleval.space.controls import choice, kept, lead_to

_log = logging.getLogger("vocaleval")

_PATIENCE_SECONDS = 10
_REST_SECONDS = 300  # After a failure, before the Hub is tried again.
_ANY = "any"
_GENERATED = "The Hub is out of reach, so this clip is generated, from a synthetic voice."

#: For each category, how many of a visitor's guesses were right, and how many there were.
Tally = dict[str, list[int]]


@dataclass(frozen=True)
class Round:
    """A clip and its answer, which stays on the server."""

    media: Media
    category: str
    label: str
    credit: str


class Clips:
    """Draws clips from a release, or makes them while that is out of reach."""

    def __init__(self, data: Data) -> None:
        self._data, self._resting_until = data, 0.0
        if data is not None:
            _ = self._release  # The owner's own choice is checked at once.

    def draw(self, category: str | None) -> Round:
        """Return a clip of a category, or of any."""
        if time.monotonic() >= self._resting_until:
            fetched: Future[Round | None] = Future()
            threading.Thread(target=self._fetch, args=(category, fetched), daemon=True).start()
            try:
                if found := fetched.result(_PATIENCE_SECONDS):
                    return found
                return replace(
                    _generated(category), credit="The set lacks it, so this is generated."
                )
            except (InputError, RunError, TimeoutError) as error:
                _log.warning("Clips are generated for now: %s", describe(error))
                self._resting_until = time.monotonic() + _REST_SECONDS
        return _generated(category)

    @cached_property
    def _release(self) -> Dataset:
        return get_task("vocalgrad").dataset.load(self._data, True)

    def _fetch(self, category: str | None, result: "Future[Round | None]") -> None:
        try:
            dataset = self._release
            items = [i for i in dataset.items if category in (None, i.columns["category"])]
            if not items:
                return result.set_result(None)
            item = random.choice(items)
            clip = decode_clip(dataset.source.read(item.files[0]), "A clip")
            credit = "This clip is from a custom set." if dataset.difference else vocalgrad.CREDIT
            columns = item.columns
            result.set_result(Round(media_of(clip), columns["category"], columns["label"], credit))
        except Exception as error:
            result.set_exception(error)


def tab(app: Any, clips: Clips) -> None:
    """Lay the tab out."""
    asked, tally = gr.State(), kept("guesses", {})
    gr.Markdown(
        "## Which way does it change?\n\nPlay the clip, and say whether the attribute increases or "
        "decreases. Your score appears beside those of people and of published models."
    )
    with gr.Row():
        with gr.Column():
            names = [(_ANY, _ANY), *words.ATTRIBUTES]
            category = choice("Attribute", names)
            question = gr.HTML(elem_id="question")
            with gr.Row():
                buttons = [
                    gr.Button(label.capitalize(), variant="primary", min_width=100)
                    for label in vocalgrad.DIRECTIONS.values()
                ]
            following = gr.Button("Next clip", elem_id="next-clip")
        with gr.Column():
            standing = gr.HTML(_standing({}), elem_id="standing")
            with gr.Accordion("Reset my score", open=False):
                reset = gr.Button("Discard my guesses")

    def ask(name: str) -> list[Any]:
        found = clips.draw(None if name == _ANY else name)
        return [found, _question(found), *[gr.update(interactive=True)] * 2]

    private = {"api_visibility": "private"}
    asking = ask, category, [asked, question, *buttons]
    app.load(*asking, **private)
    app.load(_standing, tally, standing, **private)
    category.input(*asking, trigger_mode="always_last", **private)
    lead_to("#question audio", following.click(*asking, **private))
    reset.click(lambda: [{}, _standing({})], None, [tally, standing], **private)
    for label, button in zip(vocalgrad.DIRECTIONS.values(), buttons, strict=True):
        guess = partial(_guess, label), [asked, tally], [asked, tally, question, standing, *buttons]
        # One queue for both buttons, so that two quick presses count once.
        lead_to("#next-clip", button.click(*guess, concurrency_id="guess", **private))
    own_threshold.section(app)


def _generated(category: str | None) -> Round:
    category = category or random.choice(vocalgrad.CATEGORIES)
    tier, curve, direction = random.choice(vocalgrad.CONDITIONS)
    speech = Speech.of(Clip(babble(random.randrange(1, 1000)), RATE), "The synthetic voice")
    clip = speech.changed(named_attribute(category), tier, curve, direction, str(random.random()))
    return Round(media_of(clip), category, vocalgrad.DIRECTIONS[direction], _GENERATED)


def _guess(label: str, asked: Round | None, tally: Tally) -> list[Any]:
    closed = [gr.update(interactive=False)] * 2
    if asked is None:
        return [gr.skip()] * 4 + closed
    is_right = label == asked.label
    right, total = tally.get(asked.category, (0, 0))
    tally = tally | {asked.category: [right + is_right, total + 1]}
    attribute = asked.category.replace("_", " ")
    text = f"{'Right' if is_right else 'Not quite'}: the {attribute} {asked.label}s."
    shown = html.part("notice", text, "right" if is_right else "wrong")
    shown += html.part("player", asked.media) + html.part("aside", asked.credit)
    return [None, tally, shown, _standing(tally), *closed]


def _question(asked: Round) -> str:
    player = html.part("player", asked.media, seen=False)  # The spectrogram would give it away.
    text = html.part("notice", words.question(asked.category))
    return text + player + html.part("aside", asked.credit)


def _standing(tally: Tally) -> str:
    right, total = (sum(counts[at] for counts in tally.values()) for at in (0, 1))
    heard = {name: counts[1] for name, counts in tally.items() if name in vocalgrad.CATEGORIES}
    heard = heard or dict.fromkeys(vocalgrad.CATEGORIES, 1)
    rows: list[tuple[str, float, Any]] = [
        (
            figure.name.partition(",")[0],
            fmean([figure.by_category[name] for name in heard], list(heard.values())),
            None,
        )
        for figure in PUBLISHED
        if figure.kind != "tuned"
    ]
    if total:
        rows.append((f"You: {right} of {total}", right / total, wilson(right / total, total).ends))
    note = (
        "Published by Ryu and Yanaka for the official clips"
        f"{', and weighted here by the attributes that you heard' if total else ''}. "
        "The line marks chance."
    )
    return html.part("plot", Bars("Accuracy", sorted(rows, key=lambda row: -row[1]), 0.5, note))
