"""Releases assembled from real speech and singing, with a tiny model and every provider."""

import json

import pytest

import vocaleval
from support import cli
from support.other_releases import real_releases

TASKS = ("vocalaffect", "vocalcoach-segment", "vocalcoach-pairwise")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return real_releases(tmp_path_factory.mktemp("real"))


def test_a_tiny_model(qwen, data):
    options = {"data": data, "audio_dir": data / "singing", "limit": 1, "max_new_tokens": 2}
    results = vocaleval.run(TASKS, qwen[0], processor=qwen[1], **options)
    assert len(results) == 3
    for result in results.values():
        assert result.details["n_failed"] == 0
        assert result.details["n_missing_audio"] == 0


@pytest.mark.parametrize("spec", ["openai:m", "gemini:m", "modal:m", "oruk:resonance-2"])
def test_each_provider(spec, provider, data):
    provider.say = lambda call: "B" if len(call.clips) == 2 else "sad"
    coaching = (
        ()
        if spec.startswith(("oruk", "modal"))
        else ("vocalcoach", "--audio-dir", data / "singing")
    )
    options = ("--model", spec, "--base-url", provider.url, "--data", data, "--limit", 7, "--json")
    results = json.loads(cli("run", "vocalaffect", *coaching, *options).stdout)
    assert len(results) == (6 if coaching else 1)
    assert results["vocalaffect"]["metrics"]["accuracy"] == 1 / 7
    assert {result["details"]["n_failed"] for result in results.values()} == {0}
