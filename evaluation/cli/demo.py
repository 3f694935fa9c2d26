"""``vocaleval demo``: three models on one question, ending in a report, with no GPU and no key."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any

import vocaleval
from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.dataset_scripts.babble import write_babble
from vocaleval.dataset_scripts.vocalgrad.generate import generate
from vocaleval.evaluation.cli.output import show_table, warn
from vocaleval.evaluation.report.text import printable

_DATA = "probe-data"
_ENCODER = "openai/whisper-tiny"  # The small audio-LM has its weights.
_CATEGORY = "background_noise"
_VOICES = 8  # A verdict on three models takes seven.
_TRAINING_VOICES = 4
_CLIPS = 96
_ABOUT = (
    "This demo asks one of VocalGrad's questions, on clips made from {voices}: does the "
    "background noise rise or fall? The audio-LM joins Whisper's encoder to a small language model "
    "by an untrained projector, so it should only guess. Its examples let you hear what it misses, "
    "and the probes show whether the encoder kept the cue."
)
_ABOUT_READ_OUT = " The read-out is that same encoder with one layer, trained on other voices."
_REAL_BENCHMARK = (
    "vocaleval run vocalgrad --model Qwen/Qwen2-Audio-7B-Instruct --out runs/qwen2-audio"
)


def write_clips(speech: Path | None, out: Path | None) -> None:
    """Generate the demo's clips alone, which needs no download."""
    if out is None:
        raise InputError(f"{option('clips_only', True)} needs {option('out', 'DIR')}. Add it.")
    with _voices(speech) as voices:
        _say(f"Wrote {_generate(voices, out)} clips to {out / _DATA}.")


def run_demo(speech: Path | None, out: Path | None) -> None:
    """Score some models on generated clips, probe their encoder, and write a report."""
    page = out / "report.html" if out else Path("vocaleval-demo.html")
    _say("Does the background noise rise or fall? Each model is asked about the same clips.\n")
    with (
        tempfile.TemporaryDirectory(prefix="vocaleval-demo-") as scratch,
        _voices(speech) as voices,
    ):
        folder = out or Path(scratch)
        with _step(f"Generating clips from {speech or f'{_VOICES} synthetic voices'}."):
            _generate(voices, folder)
        with _step("The acoustic baseline measures the noise in the signal."):
            runs = [_run("baseline:acoustic", folder / "baseline")]
        audio_lm = vocaleval.small_audio_lm()  # Outside a step, so that a download is shown.
        with _step("A small audio-LM joins Whisper's encoder to SmolLM2. The join is untrained."):
            runs.append(_run(audio_lm, folder / "small-audio-lm", "Whisper + untrained audio-LM"))
        if speech is None:  # What it learns from synthetic voices does not carry over to real ones.
            with _step("A linear read-out of the same encoder is trained now, on other voices."):
                runs.append(_run_read_out(folder / "read-out", Path(scratch)))
        probes = None
        with _step("Probes ask each layer of that encoder."), _skipped_if_refused():
            probes = vocaleval.probe(
                "vocalgrad", _ENCODER, data=folder / _DATA, out=folder / "whisper"
            )
        with _step("Writing the report."):
            about = _ABOUT.format(voices="your speech" if speech else "synthetic voices")
            about += "" if speech else _ABOUT_READ_OUT
            _write_report([*runs, probes] if probes else runs, about, page)
        if out:
            with _step("Making a set with all nine attributes, for the manual's examples."):
                _write_examples(voices, out)
        _show_board(runs)
    if probes:
        _say(probes.verdicts[0]["verdict"])
        _say("If the audio-LM misses a cue that its encoder keeps, the fault lies further on.\n")
    _say(f"Open {page} to play the clips and read the replies.")
    _say(f"For the real benchmark, 21,600 clips streamed from the Hub:\n\n    {_REAL_BENCHMARK}")


@contextmanager
def _voices(speech: Path | None) -> Iterator[Path]:
    """Yield the user's speech, or else a folder of synthetic voices."""
    with tempfile.TemporaryDirectory(prefix="vocaleval-voices-") as scratch:
        if speech is None:
            write_babble(Path(scratch), _VOICES)
        yield speech or Path(scratch)


def _generate(voices: Path, folder: Path) -> int:
    summary = generate(voices, folder / _DATA, categories=[_CATEGORY], max_sources=_VOICES)
    return int(summary["rows"])


def _run(model: object, out: Path, name: str | None = None) -> Path:
    vocaleval.run("vocalgrad", model, name=name, data=out.with_name(_DATA), limit=_CLIPS, out=out)
    return out


def _run_read_out(out: Path, scratch: Path) -> Path:
    from vocaleval.evaluation.models.transformers.read_out import ReadOut

    write_babble(scratch / "others", _TRAINING_VOICES, first=_VOICES + 1)
    _generate(scratch / "others", scratch / "training")
    model = ReadOut(_ENCODER, vocaleval.load_dataset("vocalgrad", scratch / "training" / _DATA))
    shutil.rmtree(out / "vocalgrad", ignore_errors=True)  # An earlier demo fitted another one.
    return _run(model, out, "Whisper + trained read-out")


def _write_examples(speech: Path, out: Path) -> None:
    generate(speech, out / "data", max_sources=2)
    vocaleval.run("vocalgrad", "baseline:acoustic", data=out / "data", out=out / "acoustic")
    with _skipped_if_refused():
        measured = ("volume", "voice_vibration")
        vocaleval.threshold(
            "baseline:acoustic", speech, category=measured, trials=120, out=out / "acoustic"
        )


def _write_report(sources: Sequence[Any], about: str, page: Path) -> None:
    from vocaleval.evaluation.gathering import gather
    from vocaleval.evaluation.report.boards.build import boards_of
    from vocaleval.evaluation.report.page import write_page

    contents = replace(gather(sources, None), about=about)
    boards = boards_of(contents.runs, with_published=True)
    write_page(contents, boards, page, audio=True, all_audio=False)


def _show_board(runs: list[Path]) -> None:
    from vocaleval.evaluation.api.reports import leaderboards
    from vocaleval.evaluation.report.boards.tables import board_table

    for board in leaderboards(runs, None, published=False):
        table = board_table(board, intervals=True)
        width = table.columns.index("coverage")  # The report has the verdicts, which are long.
        sections = [[row[:width] for row in section] for section in table.sections]
        _say("")
        show_table(table.columns[:width], *sections, text_columns=["model"])
        _say("")


@contextmanager
def _step(title: str) -> Iterator[None]:
    """Name a step. Of its progress bars and notices, pass on only the warnings."""
    _say(f"- {title}")
    notices = io.StringIO()
    try:
        with redirect_stderr(notices):
            yield
    finally:
        warn(*re.findall(r"\bWarning: (.*)", notices.getvalue()))


@contextmanager
def _skipped_if_refused() -> Iterator[None]:
    """Go on without an experiment for which the user's speech has too few speakers."""
    try:
        yield
    except InputError as error:
        _say(f"  Skipped: {printable(str(error))}")


def _say(text: str) -> None:
    print(text, flush=True)
