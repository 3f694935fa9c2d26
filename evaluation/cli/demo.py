"""``vocaleval demo``: the whole path in a few minutes, with no GPU and no key."""

import tempfile
from pathlib import Path
from typing import Any

import vocaleval
from vocaleval.dataset_scripts.babble import write_babble
from vocaleval.dataset_scripts.vocalgrad.generate import generate
from vocaleval.evaluation.cli.output import show_report, show_result, warn

_SOURCES = 2
_MODEL_CLIPS = 36
_MODEL_TOKENS = 8
_VOICES = 8  # A verdict takes six.
_PROBED, _MEASURED = "background_noise", ("volume", "voice_vibration")


def run_demo(speech: Path | None, out: Path | None) -> None:
    """Generate a set, score two models on it, show a probe and a threshold, and say what next."""
    with tempfile.TemporaryDirectory(prefix="vocaleval-demo-") as scratch:
        folder = out or Path(scratch)
        data = folder / "data"
        if speech is None:
            _say("1. Generating a VocalGrad set from two synthetic voices: syllables, no words.")
            speech = Path(scratch, "speech")
            write_babble(speech, _VOICES)
        else:
            _say(f"1. Generating a VocalGrad set from up to {_SOURCES} recordings in {speech}.")
        generate(speech, data, max_sources=_SOURCES)

        _say("\n2. The acoustic baseline measures the signal. It shows that the set is solvable.\n")
        results = vocaleval.run(
            "vocalgrad", "baseline:acoustic", data=data, out=folder / "acoustic"
        )
        _show(results["vocalgrad"])

        _say(
            "\n3. A real Transformers audio-LM: whisper-tiny's encoder joined to SmolLM2-135M.\n"
            "   The join is untrained, so it cannot hear and should score at chance.\n"
        )
        from vocaleval.evaluation.models.transformers.small_lm import small_audio_lm

        results = vocaleval.run(
            "vocalgrad",
            small_audio_lm(),
            data=data,
            out=folder / "small-audio-lm",
            limit=_MODEL_CLIPS,
            max_new_tokens=_MODEL_TOKENS,
        )
        _show(results["vocalgrad"])

        _show_probe(speech, folder)
        _say("\n5. Thresholds: the smallest changes that the acoustic baseline hears.\n")
        options: dict[str, Any] = {"category": _MEASURED, "trials": 120, "out": folder / "acoustic"}
        found = vocaleval.threshold("baseline:acoustic", speech, **options)
        show_report(found.as_report())
        warn(*found.warnings)

    _say(
        "\nFor the real benchmark, 21,600 clips streamed from the Hub:\n\n"
        "    vocaleval run vocalgrad --model Qwen/Qwen2-Audio-7B-Instruct --out runs/qwen2-audio"
    )


def _show_probe(speech: Path, folder: Path) -> None:
    _say(
        "\n4. Where is a cue lost? Linear probes ask each layer of the pretrained whisper-tiny\n"
        "   whether the noise rises or falls, for voices that they were not trained on.\n"
    )
    data = folder / "probe-data"
    generate(speech, data, categories=[_PROBED], max_sources=_VOICES)
    if len(set(vocaleval.load_dataset("vocalgrad", data)["speaker_id"])) < 2:
        _say("   That takes two speakers or more, so it is skipped.")
        return
    found = vocaleval.probe("vocalgrad", "openai/whisper-tiny", data=data, out=folder / "whisper")
    assert found
    show_report(found.as_report())
    warn(*found.warnings)


def _show(result: vocaleval.Result) -> None:
    show_result(result)
    warn(*result.warnings)


def _say(text: str) -> None:
    print(text, flush=True)
