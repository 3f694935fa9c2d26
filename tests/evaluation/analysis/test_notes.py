"""An ordinary sound run prints two notes at most."""

import pytest

from support import cli
from support.calls import write_calls
from support.other_releases import coach, hertz_of

STRONG = "python:support.scripted:strong"


def expert(request):
    """Ranks and rates as `coach` does, and names each segment's own issue."""
    hertz = hertz_of(request.audio[0].samples, request.audio[0].sample_rate)
    issue = {500: "PITCH", 300: "VOCALIZATION"}.get(hertz, "BREATH")
    return coach(request).replace('"category": "BREATH"', f'"category": "{issue}"')


def notes(*arguments):
    done = cli(*arguments)
    assert done.exit_code == 0, done.stderr
    return [line for line in done.stderr.splitlines() if line.startswith("Warning")]


@pytest.mark.parametrize(
    "options", [(), ("--limit", 48), ("--limit", 48, "--temperature", 0.7, "--max-new-tokens", 9)]
)
def test_every_departure_from_the_protocol_is_in_one_note(speakers, options):
    (note,) = notes("run", "vocalgrad", "--model", STRONG, "--data", speakers, *options)
    assert "The data is custom" in note
    assert ("a sample: 48 of the data's 288" in note) == ("--limit" in options)
    assert ("The decoding is not the standard one" in note) == ("--temperature" in options)


def test_an_own_task_has_none(tmp_path):
    assert notes("run", write_calls(tmp_path), "--model", "python:support.calls:hears_mood") == []


def test_vocalaffect(affect):
    model = "python:support.other_releases:empath"
    assert len(notes("run", "vocalaffect", "--model", model, "--data", affect)) <= 2


@pytest.mark.parametrize("task", ["top3", "segment", "pairwise", "score"])
def test_vocalcoach(singing, task):
    options = ("--data", singing["data"], "--audio-dir", singing["audio_dir"])
    model = f"python:{__name__}:expert"
    assert len(notes("run", f"vocalcoach-{task}", "--model", model, *options)) <= 2
