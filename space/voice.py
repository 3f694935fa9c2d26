"""The Try your voice tab: transform a visitor's speech, and ask a model about it."""

import logging
import threading
from functools import partial
from pathlib import Path

import gradio as gr
import numpy as np

from vocaleval._errors import InputError, RunError, describe
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.evaluation.core.requests import REASONING_BUDGET, Question
from vocaleval.evaluation.inference.jobs import Workload
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.media import media_of
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.audio import Clip, decode_clip, read_bytes
from vocaleval.loaders.decoding import Limit, TooLongError, all_frames
from vocaleval.loaders.suffixes import AUDIO_FORMATS
from vocaleval.metrics.vocalgrad import MAIN
from vocaleval.space.guard import KEPT_SECONDS

_log = logging.getLogger("vocaleval")

_MAX_SECONDS, _MAX_MEGABYTES, _MAX_SAMPLES = 20, 10, 8_000_000
_NAME = "The recording"
_CURVES = {
    "steady": "linear",
    "slow, then fast": "quad_first_flat",
    "fast, then slow": "quad_last_flat",
    "one jump": "jump",
}


class Answerer:
    """The owner's model, which is loaded for the first visitor who asks it."""

    def __init__(self, spec: str) -> None:
        self._task, self._lock = get_task("vocalgrad"), threading.Lock()
        self._session = Session(get_model(spec), quiet=True)
        question = self._question("volume", Clip(np.zeros(1, np.float32), 16_000))
        self._session.model.caveats(question.example(self._task.decoding))
        self.name = Path(spec).name if Path(spec).exists() else spec

    def reply(self, category: str, clip: Clip) -> str:
        """Ask VocalGrad's question, under its protocol."""
        task = self._task
        work = Workload(
            task.name,
            [self._question(category, clip)],
            task.decoding,
            task.retry,
            reasoning_budget=REASONING_BUDGET,
        )
        with self._lock:
            (row,) = self._session.ask(work)
        if row.response is None:
            raise RunError(row.error)
        return row.response

    def _question(self, category: str, clip: Clip) -> Question:
        return Question("visitor", (vocalgrad.prompt(category), clip), self._task.prompt.answers)


def tab(answerer: Answerer) -> None:
    """Lay the tab out."""
    with gr.Row():
        with gr.Column():
            audio = gr.Audio(
                sources=["upload", "microphone"],
                type="filepath",
                label="A sentence or two",
                buttons=[],
            )
            gr.Markdown(
                f"{AUDIO_FORMATS}, of up to {_MAX_SECONDS} seconds and {_MAX_MEGABYTES} "
                f"MB. It is deleted after about {KEPT_SECONDS // 60} minutes."
            )
            names = [(name.replace("_", " "), name) for name in vocalgrad.CATEGORIES]
            choices = [
                gr.Dropdown(names, label="Attribute to change", filterable=False),
                gr.Radio(list(vocalgrad.TIERS), value="high", label="Tier"),
                gr.Radio(list(_CURVES.items()), value="linear", label="Curve"),
                gr.Radio(list(vocalgrad.DIRECTIONS), value="up", label="Direction"),
            ]
            button = gr.Button("Transform and ask", variant="primary")
        with gr.Column():
            start = html.part(
                "aside", f"Hear and see the change here, with {answerer.name}'s answer."
            )
            result = gr.HTML(start, elem_id="voice-result")
    button.click(partial(_transform, answerer), [audio, *choices], result, api_name="transform")


def _transform(
    answerer: Answerer, upload: str | None, category: str, tier: str, curve: str, direction: str
) -> str:
    try:
        if not (upload and category and tier and curve and direction):
            raise InputError("Record or upload some speech first, and make each choice.")
        original = _read(Path(upload))
        changed = Speech.of(original, _NAME).changed(category, tier, curve, direction, "visitor")
    except InputError as error:
        return html.part("notice", str(error), "wrong")
    label = vocalgrad.DIRECTIONS[direction]
    clips = [("As you gave it", media_of(original))]
    clips.append((f"The {category.replace('_', ' ')} {label}s", media_of(changed)))
    try:
        reply = answerer.reply(category, changed)
    except Exception as error:  # Its text may name the owner's server or files.
        _log.warning("%s failed: %s", answerer.name, describe(error))
        text, kind = f"{answerer.name} could not answer. The app's log says why.", "wrong"
    else:
        kind = "right" if MAIN(reply) == label else "wrong"
        text = f"{answerer.name} answers “{reply[:2000]}”, which is {kind}."
    return html.part("notice", text, kind) + html.part("players", clips)


def _read(path: Path) -> Clip:
    """Decode within the app's own limits first, since a small file can unpack into hours."""
    if not path.is_file():
        raise InputError("The recording has been deleted. Record or upload it again.")
    if (size := path.stat().st_size / 1e6) > _MAX_MEGABYTES:
        raise InputError(
            f"{_NAME} takes {size:.0f} MB, and the limit is {_MAX_MEGABYTES}. Shorten it."
        )
    data = read_bytes(path)
    try:
        all_frames(data, _NAME, Limit(_MAX_SECONDS, _MAX_SAMPLES))
    except TooLongError:
        raise InputError(
            f"{_NAME} is too long: the limit is {_MAX_SECONDS} s in stereo. Shorten it."
        ) from None
    return decode_clip(data, _NAME)
