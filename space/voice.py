"""The Try your voice tab: transform a visitor's speech, and ask a model about it."""

import logging
import threading
from functools import partial
from pathlib import Path

import gradio as gr
import numpy as np

from vocaleval._errors import InputError, RunError, describe
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad.attributes import named_attribute
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.evaluation.core.requests import REASONING_BUDGET, Question
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.baselines import MEANINGS
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.media import media_of
from vocaleval.evaluation.report.names import short_name
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.audio import Clip, decode_start, read_bytes
from vocaleval.loaders.decoding import Limit
from vocaleval.loaders.suffixes import AUDIO_FORMATS
from vocaleval.metrics.vocalgrad import MAIN
from vocaleval.space import words
from vocaleval.space.controls import choice, lead_to
from vocaleval.space.guard import KEPT_SECONDS, MAX_UPLOAD_BYTES

_log = logging.getLogger("vocaleval")

# A small file can unpack into hours, or into many channels.
_LIMIT = Limit(seconds=20, samples=8_000_000)
_NAME = "The recording"
# By the number of directions that a reply names.
_UNREAD = {
    0: "names neither “increase” nor “decrease”, and so counts as wrong",
    2: "names both “increase” and “decrease”, and so counts as wrong",
}


class Answerer:
    """The owner's model, which is loaded for the first visitor who asks it."""

    def __init__(self, spec: str) -> None:
        self._task, self._lock = get_task("vocalgrad"), threading.Lock()
        self._session = Session(get_model(spec), quiet=True)
        question = self._question("volume", Clip(np.zeros(1, np.float32), 16_000))
        self._session.model.caveats(question.example(self._task.decoding))
        self.name = Path(spec).name if Path(spec).exists() else short_name(spec)
        self.description = f"{spec}, {MEANINGS[spec]}" if spec in MEANINGS else self.name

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
    gr.Markdown(
        "## Does a model hear your voice change?\n\nRecord or upload a sentence or two. The app "
        "changes it as VocalGrad changes its clips, and asks a model which way it changed."
    )
    with gr.Row():
        with gr.Column():
            # The recorder's own upload would refuse what a browser takes for video, such as WebM.
            audio = gr.Audio(sources="microphone", type="filepath", label="Your voice", buttons=[])
            upload = gr.UploadButton("Upload a recording")
            gr.Markdown(
                f"{AUDIO_FORMATS}, of up to {MAX_UPLOAD_BYTES // 10**6} MB. The first "
                f"{_LIMIT.seconds} seconds are used, and the file is deleted after about "
                f"{KEPT_SECONDS // 60} minutes."
            )
            tiers = "VocalGrad calls these tiers: low, mid and high."
            curves = "How it unfolds over the speech. VocalGrad calls these curves."
            choices = [
                choice("Attribute to change", words.ATTRIBUTES),
                choice("Size of the change", words.TIERS, value="high", info=tiers),
                choice("Shape of the change", words.CURVES, info=curves),
                gr.Radio(list(vocalgrad.DIRECTIONS), value="up", label="Direction"),
            ]
            button = gr.Button("Transform and ask", variant="primary")
            supplied = gr.Button("No recording? Use a supplied voice")
        with gr.Column():
            start = f"Hear and see the change here, with the answer of {answerer.description}."
            result = gr.HTML(html.part("aside", start), elem_id="voice-result")
    upload.upload(None, upload, audio, js="file => file")
    on_upload, on_supplied = partial(_on_upload, answerer), partial(_on_supplied, answerer)
    lead_to(
        "#voice-result",
        button.click(on_upload, [audio, *choices], result, api_name="transform"),
        supplied.click(on_supplied, choices, result, api_visibility="private"),
    )


def _on_upload(
    answerer: Answerer, upload: str | None, category: str, tier: str, curve: str, direction: str
) -> str:
    if not upload:
        text = "Record or upload some speech first, or use the supplied voice."
        return html.part("notice", text, "wrong")
    if not Path(upload).is_file():
        text = "The recording has been deleted. Record or upload it again."
        return html.part("notice", text, "wrong")
    try:
        original, is_cut = decode_start(read_bytes(Path(upload)), _NAME, _LIMIT)
    except InputError as error:
        return html.part("notice", str(error), "wrong")
    text = f"The recording is long, so only its first {original.duration_seconds:.0f} s are used."
    notice = html.part("notice", text) if is_cut else ""
    change = category, tier, curve, direction
    return notice + _transformed(answerer, original, "As you gave it", *change)


def _on_supplied(answerer: Answerer, category: str, tier: str, curve: str, direction: str) -> str:
    title = "A synthetic voice: syllables, with no words"
    return _transformed(answerer, Clip(babble(2), RATE), title, category, tier, curve, direction)


def _transformed(
    answerer: Answerer,
    original: Clip,
    title: str,
    category: str,
    tier: str,
    curve: str,
    direction: str,
) -> str:
    if not (category and tier and curve and direction):
        return html.part("notice", "Make each of the four choices first.", "wrong")
    try:
        speech, attribute = Speech.of(original, _NAME), named_attribute(category)
        changed = speech.changed(attribute, tier, curve, direction, "visitor")
    except InputError as error:
        return html.part("notice", str(error), "wrong")
    label = vocalgrad.DIRECTIONS[direction]
    clips = [(title, media_of(original))]
    clips.append((f"The {category.replace('_', ' ')} {label}s", media_of(changed)))
    try:
        reply = answerer.reply(category, changed)
    except Exception as error:  # Its text may name the owner's server or files.
        _log.warning("%s failed: %s", answerer.name, describe(error))
        text, kind = f"{answerer.name} could not answer. The app's log says why.", "wrong"
        if answerer.name == "baseline:acoustic" and category not in vocalgrad.CATEGORIES:
            text, kind = f"{answerer.name} measures only the benchmark's own attributes.", ""
    else:
        kind = "right" if MAIN(reply) == label else "wrong"
        verdict = _UNREAD.get(len(MAIN.directions(reply)), f"is {kind}")
        text = f"{answerer.name} answers “{reply[:2000]}”, which {verdict}."
    pictures = "Each picture is a spectrogram: time runs across, pitch upwards, and bright is loud."
    return (
        html.part("notice", text, kind) + html.part("players", clips) + html.part("aside", pictures)
    )
