"""Thresholds of listeners whose limit is known, and the clips that they are played."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, read_rows
from vocaleval import InputError, RunError
from vocaleval.evaluation.experiments.threshold import curve, schedule


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """Six speakers, each a steady tone of 1 s between silences."""
    folder = tmp_path_factory.mktemp("tones")
    for number in range(6):
        tone = 0.3 * np.sin(2 * np.pi * (200 + 40 * number) * np.arange(48_000) / 48_000)
        soundfile.write(folder / f"s{number}_1.wav", np.pad(tone, 14_400), 48_000)
    return folder


def rise(request):
    """Return the dB between the first and the last 50 ms of the tone."""
    samples = request.audio[0].samples
    return 20 * np.log10(samples[60_000:62_400].std() / samples[14_400:16_800].std())


def hears_from(decibels, otherwise="increase"):
    def listener(request):
        change = rise(request)
        return otherwise if abs(change) < decibels else "increase" if change > 0 else "decrease"

    return listener


def volume(model, speech, **options):
    (entry,) = vocaleval.threshold(model, speech, category="volume", **options).thresholds
    return entry


@pytest.mark.parametrize("otherwise", ["increase", "decrease", "I hear no change."])
def test_a_listener_with_a_sharp_limit(tones, otherwise):
    entry = volume(hears_from(7, otherwise), tones, trials=120)
    assert (entry["status"], entry["unit"], entry["trials"]) == ("measured", "dB", 120)
    assert entry["threshold"] == pytest.approx(7, rel=0.15)
    assert entry["interval"][0] < entry["threshold"] < entry["interval"][1]


@pytest.mark.parametrize(
    ("model", "status"),
    [
        (hears_from(0), "below_weakest"),
        (hears_from(100), "above_strongest"),
        ("baseline:random", "above_strongest"),
    ],
    ids=["hears all", "one answer", "guesses"],
)
def test_nothing_is_extrapolated(tones, model, status):
    entry = volume(model, tones, trials=96)
    assert (entry["status"], entry["threshold"], entry["interval"]) == (status, None, None)


def test_a_listener_that_fails_again_at_large_changes(tones):
    def listener(request):
        return hears_from(1.2)(request) if abs(rise(request)) < 9 else "increase"

    found = vocaleval.threshold(listener, tones, category="volume")
    assert found.thresholds[0]["threshold"] == pytest.approx(1.2, rel=0.25)
    assert "falls again above" in found.warnings[0]


def test_a_listener_that_gives_the_opposite_answer(tones):
    def listener(request):
        return "decrease" if rise(request) > 0 else "increase"

    found = vocaleval.threshold(listener, tones, category="volume", trials=48)
    assert found.thresholds[0]["status"] == "above_strongest"
    assert "gives the opposite answer" in found.warnings[0]


def test_speakers_and_recordings_as_people_bring_them(tones, tmp_path, caplog):
    tone = soundfile.read(tones / "s0_1.wav")[0]
    late = np.concatenate([tone[:24_000], np.zeros(11 * 48_000), tone])
    for name, samples in {"Ann_1": tone, "ann_2": tone / 2, "bo_1": late}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 48_000)
    found = vocaleval.threshold("baseline:majority", tmp_path, category="volume", trials=24)
    assert found.speakers == 1
    assert "Skipped: The 10 s of" in caplog.text


@pytest.mark.parametrize(
    ("names", "known", "status"),
    [
        ("a_1 b_1 c_1 d_1 e_1 e_2", 5, "measured"),
        ("a_1 b_1 c_1 d_1 D_2 d_3", 4, "undecided"),
        ("a_1 b_1 c_1 d_1 memo note", 4, "undecided"),
        ("one two three four five six", 0, "undecided"),
        (" ".join(f"19-198-000{take}" for take in range(6)), 1, "undecided"),
    ],
    ids=["five", "four", "four and unknown ones", "unknown", "one in LibriSpeech"],
)
def test_a_threshold_needs_five_known_speakers(tones, tmp_path, names, known, status):
    for path, name in zip(sorted(tones.iterdir()), names.split(), strict=True):
        shutil.copyfile(path, tmp_path / f"{name}.wav")
    found = vocaleval.threshold(hears_from(7), tmp_path, category="volume", trials=48)
    assert found.speakers == known
    assert found.thresholds[0]["status"] == status
    assert (found.thresholds[0]["threshold"] is None) == (status == "undecided")


def test_copies_of_one_recording_are_one_speaker(tones, tmp_path):
    for name in "abcdef":
        shutil.copyfile(tones / "s0_1.wav", tmp_path / f"{name}_1.wav")
    found = vocaleval.threshold(hears_from(7), tmp_path, category="volume", trials=24)
    assert (found.speakers, found.thresholds[0]["status"]) == (1, "undecided")


def test_trials_are_balanced_seeded_and_resumed(tones, tmp_path):
    asked = []

    def listener(request):
        asked.append(request)
        return hears_from(5)(request)

    whole = volume(listener, tones, trials=72)
    prompt = 'Does the volume increase or decrease over time?\n\nAnswer with only one word: "inc'
    assert all(request.text.startswith(prompt) for request in asked)
    played = Counter(
        (int(np.abs(np.fft.rfft(r.audio[0].samples, 48_000)).argmax()), rise(r) > 0) for r in asked
    )
    assert list(played.values()) == [6] * 12

    asked.clear()
    volume(listener, tones, trials=48, out=tmp_path)
    assert volume(listener, tones, trials=72, out=tmp_path, accept_changes=True) == whole
    assert volume(listener, tones, trials=72, out=tmp_path, accept_changes=True) == whole
    assert len(asked) == 72
    with pytest.raises(InputError, match="already holds this work, finished"):
        volume(listener, tones, trials=72, out=tmp_path)
    assert len(read_rows(tmp_path / "vocalgrad@threshold/replies/vocalgrad/responses.jsonl")) == 72
    with pytest.raises(InputError, match=r"\bseed\b"):
        volume(listener, tones, out=tmp_path, seed=1)
    with pytest.raises(InputError, match="holds another run"):
        volume("baseline:random", tones, out=tmp_path)


def test_partial_leaves_failed_requests_out_until_they_are_asked_again(tones, tmp_path):
    calls = []

    def flaky(request):
        calls.append(1)
        if len(calls) in (3, 30):
            raise TimeoutError("no reply")
        return hears_from(5)(request)

    options = {"category": "volume", "trials": 72, "out": tmp_path, "partial": True}
    found = vocaleval.threshold(flaky, tones, **options)
    assert found.thresholds[0]["trials"] == 68
    assert "leaves out 2 failed requests" in found.warnings[0]
    assert "|replies:partial-70-of-72|" in found.signature
    assert volume(flaky, tones, trials=72, out=tmp_path, accept_changes=True)["trials"] == 72
    assert len(calls) == 74
    with pytest.raises(RunError, match="ZeroDivisionError"):
        volume(lambda request: 1 / 0, tones, partial=True)


def test_a_failed_request_leaves_no_result_until_it_is_answered(tones, tmp_path):
    calls = []

    def flaky(request):
        calls.append(1)
        return 1 / 0 if len(calls) == 30 else hears_from(5)(request)

    with pytest.raises(RunError, match="There is no result, since 1 of the requests"):
        volume(flaky, tones, trials=48, out=tmp_path)
    assert not (tmp_path / "vocalgrad@threshold/thresholds.json").exists()
    assert volume(flaky, tones, trials=48, out=tmp_path) == volume(hears_from(5), tones, trials=48)


def test_a_hosted_model(tones, provider):
    entry = volume("openai:m", tones, trials=24, base_url=provider.url + "/v1")
    assert entry["trials"] == 24
    assert len(provider.calls) >= 24


def test_a_transformers_model(tones, qwen):
    entry = volume(qwen[0], tones, trials=24, processor=qwen[1], answer="choices")
    assert (entry["trials"], entry["threshold"]) == (24, None)


def test_the_command_and_the_report(speech, tmp_path):
    command = ("threshold", "--model", "baseline:acoustic", "--speech", speech, "--out", tmp_path)
    command += ("--category", "Voice vibration", "--trials", 96)
    document = json.loads(cli(*command, "--json").stdout)
    assert document == json.loads((tmp_path / "vocalgrad@threshold/thresholds.json").read_text())
    (entry,) = document["thresholds"]
    assert entry["threshold"] < 60  # The baseline solves the benchmark's low tier.
    assert f"{entry['threshold']:.3g}" in cli(*command).stdout
    page = vocaleval.report(tmp_path, tmp_path / "page.html").read_text()
    assert f"Threshold: {entry['threshold']:.3g} %" in page
    assert ">size of the change (%)</text>" in page


def test_python_results(tones, tmp_path):
    found = vocaleval.threshold(hears_from(5), tones, category="volume", trials=48, name="<b>")
    assert found.to_pandas()["unit"].tolist() == ["dB"]
    assert "<svg" in found._repr_html_()
    assert "<b>" not in vocaleval.report(found, tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"trials": 10}, "24 or more"), ({"category": "pitch"}, "Did you mean 'voice_pitch'")],
)
def test_bad_arguments(tones, options, message):
    with pytest.raises(InputError, match=message):
        vocaleval.threshold("baseline:random", tones, **options)


def test_the_interval_widens_when_speakers_differ():
    def width(limits):
        trials = []
        for pairs in schedule.rounds(480):
            for pair, level in zip(pairs, schedule.levels_for(pairs, trials, [0]), strict=True):
                speaker = pair % len(limits)
                hears = level >= limits[speaker]
                trials += [curve.Trial(level, str(speaker), right) for right in (True, hears)]
        low, high = curve.estimate(trials).interval
        return (high - low) * curve.STEPS

    # The mean of these limits has a standard error of 3.8 levels, whatever the number of trials.
    assert width([18, 23, 28, 33, 38, 43]) > 15
    assert width([30] * 6) < 3
