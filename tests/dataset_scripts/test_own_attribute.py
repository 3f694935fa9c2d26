"""An attribute that is defined outside the package."""

import json
import sys
import types

import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, python
from vocaleval import Attribute, InputError
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.loaders.vocalgrad import CATEGORIES


def offset(samples, sample_rate, amount, rng):
    return samples + amount / 1000


def drift(sweep=offset, **keys):
    return Attribute("Slow drift", sweep, **{"unit": "‰", "tiers": (10, 20, 40)} | keys)


def change_in(samples):
    return 1000 * (samples[-2000:].mean() - samples[:2000].mean())


def listener(request):
    assert "Does the slow drift increase or decrease" in request.text
    return "increase" if change_in(request.audio[0].samples) > 0 else "decrease"


@pytest.fixture
def speech(tmp_path):
    (folder := tmp_path / "speech").mkdir()
    for voice in range(1, 6):
        soundfile.write(folder / f"voice{voice}_1.wav", babble(voice, syllables=4), 48_000)
    return folder


@pytest.fixture
def generate(speech, tmp_path, monkeypatch):
    module = types.SimpleNamespace()
    monkeypatch.setitem(sys.modules, "my_voice", module)

    def run(attribute, category="python:my_voice:DRIFT"):
        module.DRIFT = attribute
        flags = "--speech", speech, "--out", tmp_path / "set", "--max-sources", 1
        return cli("data", "generate", "vocalgrad", *flags, "--category", category)

    return run


def test_each_clip_has_its_tiers_amount_in_its_direction():
    rows = list(vocaleval.training_data(synthetic_voices=1, category=drift()).take(24))
    assert len({(row["tier"], row["curve"], row["label"]) for row in rows}) == 24
    for row in rows:
        size = {"low": 10, "mid": 20, "high": 40}[row["tier"]]
        expected = size if row["label"] == "increase" else -size
        assert change_in(vocaleval.read_audio(row["audio"])) == pytest.approx(expected, abs=0.1)


def test_a_generated_set_runs_without_the_attribute(generate, tmp_path):
    assert generate(drift(lambda *given: offset(*given))).exit_code == 0
    del sys.modules["my_voice"].DRIFT
    options = {"data": tmp_path / "set", "category": "slow drift"}
    result = vocaleval.run("vocalgrad", listener, **options)["vocalgrad"]
    assert result.breakdowns["by_category"]["slow_drift"]["accuracy"] == 1
    assert (result.metrics["n_rows"], result.official) == (24, False)


def test_a_set_does_not_mix_two_versions(generate, tmp_path):
    assert generate(drift()).exit_code == 0
    assert generate(drift()).exit_code == 0
    assert "made with another slow_drift" in generate(drift(tiers=(10, 20, 50))).stderr
    other = drift(lambda samples, rate, amount, rng: samples - amount / 1000)
    assert "made with another slow_drift" in generate(other).stderr
    assert "Give that attribute again" in generate(None, "volume").stderr
    assert json.loads((tmp_path / "set/metadata/summary.json").read_text())["rows"] == 24


def test_a_threshold_asks_anew_once_the_sweep_has_changed(speech, tmp_path):
    def measured(sweep):
        options = {"category": drift(sweep), "trials": 40, "out": tmp_path / "out"}
        found = vocaleval.threshold(listener, speech, **options)
        (entry,) = found.thresholds
        assert (entry["category"], entry["unit"], entry["weakest"]) == ("slow_drift", "‰", 1)
        return found.signature, sum(level["correct"] for level in entry["levels"])

    first = measured(offset)
    second = measured(lambda samples, rate, amount, rng: samples - amount / 1000)
    assert (first[1], second[1]) == (40, 0)
    assert first[0] != second[0]


def test_an_installed_attribute_has_a_name_and_a_place_in_the_app_but_in_no_default(tmp_path):
    (info := tmp_path / "my_voice-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-voice\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[vocaleval.attributes]\nslow-drift = my_voice:DRIFT\n")
    (tmp_path / "my_voice.py").write_text(
        "import vocaleval\n"
        "DRIFT = vocaleval.Attribute('slow drift', lambda x, r, a, g: x + a / 9, increase='up')\n"
    )
    program = f"""
import sys
sys.path.append({str(tmp_path)!r})
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.space import hearing, listen, own_threshold, voice, words
print(len(chosen_attributes(None)), words.ATTRIBUTES[-1], listen._generated("slow_drift").category)
voices = hearing.Voices()
progress, trial, *_ = own_threshold._start(voices, {{"tests": {{}}}}, "slow_drift")
print("Increase means that up." in trial)
progress["tests"]["slow_drift"]["answers"] = ["increase"] * 35
shown = own_threshold._answer(voices, "increase", progress)[1]
print("You got 18 of 36 right" in shown)
choices = "slow_drift", "high", "linear", "up"
clip = listen.Clip(listen.babble(1), 48_000)
answerer = voice.Answerer("baseline:acoustic")
print("own attributes" in voice._transformed(answerer, clip, "", *choices))
"""
    done = python("-c", program)
    lines = ["9 ('slow drift', 'slow_drift') slow_drift", "True", "True", "True"]
    assert done.stdout.splitlines() == lines, done.stderr


def test_the_benchmarks_come_first_whatever_the_order():
    names = [
        attribute.name for attribute in chosen_attributes([drift(), "Echo", "volume", drift()])
    ]
    assert names == ["volume", "echo", "slow_drift"]
    assert tuple(attribute.name for attribute in chosen_attributes(None)) == CATEGORIES


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Attribute("../up", offset), "cannot be named"),
        (lambda: Attribute("a__b", offset), "cannot be named"),
        (lambda: Attribute("Volume", offset), "one of the benchmark's"),
        (lambda: drift(tiers=(3, 2, 1)), "three rising tiers"),
        (lambda: drift(tiers=(1, 2)), "three rising tiers"),
        (lambda: drift(weakest=0), "weakest"),
        (lambda: drift(lambda samples, amount: samples), "must take samples, sample_rate"),
        (lambda: drift(lambda samples, *_: None), "Return the samples alone"),
        (lambda: drift(lambda samples, *_: samples * np.nan), "NaN"),
        (lambda: drift(lambda x, rate, amount, rng: x * amount.max()), "sound the same"),
        (lambda: drift(lambda x, *_: x + np.random.rand(len(x))), "randomness from rng"),
        (lambda: [drift(), drift(tiers=(1, 2, 3))], "Two attributes"),
        (lambda: offset, "Give a vocaleval.Attribute"),
    ],
)
def test_what_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        vocaleval.training_data(synthetic_voices=1, category=make())
