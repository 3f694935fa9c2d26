"""A score's signature holds the audio that was heard, and needs only the run's folder."""

import html
import re
import shutil

import numpy as np
import pytest
import soundfile

import vocaleval
from support.calls import write_calls
from support.releases import listener, release_rows, write_release
from vocaleval.evaluation.core.signature import Signature


def add_noise(path):
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples + np.random.default_rng(0).normal(0, 0.01, len(samples)), rate)


def benchmark(folder):
    return "vocalgrad", {"data": write_release(folder, release_rows()[:8])}


def own_task(folder):
    return write_calls(folder), {}


@pytest.fixture(params=[benchmark, own_task])
def run_copy(request, tmp_path):
    """Writes a set, adds noise to so many of its clips, and runs a baseline into `runs`."""

    def run_copy(name, noisy=0):
        task, options = request.param(tmp_path / "sets" / name)
        for path in sorted((tmp_path / "sets" / name).rglob("*.wav"))[:noisy]:
            add_noise(path)
        out = tmp_path / "runs" / name
        (result,) = vocaleval.run(task, "baseline:majority", out=out, name=name, **options).values()
        return Signature.parse(result.signature)

    return run_copy


def test_one_noisy_clip_changes_the_signature(run_copy):
    assert run_copy("clean").differences(run_copy("noisy", 1)) == ["clips"]


def test_an_intact_copy_elsewhere_does_not(run_copy):
    assert run_copy("clean") == run_copy("copy")


def test_the_folders_tell_the_copies_apart_without_the_data(run_copy, tmp_path):
    signatures = {"clean": run_copy("clean"), "copy": run_copy("copy")}
    signatures["noisy"] = run_copy("noisy", 8)
    shutil.rmtree(tmp_path / "sets")
    for name, signature in signatures.items():
        assert vocaleval.score(signature.name, tmp_path / "runs" / name).signature == str(signature)
    runs = vocaleval.leaderboard(tmp_path / "runs").query("kind == 'run'").set_index("name")
    assert runs.board["clean"] == runs.board["copy"]
    assert runs.board["clean"] != runs.board["noisy"]
    assert runs["rank"].tolist() == [1, 1, 1]


def test_each_repeat_command_names_its_own_copy(run_copy, tmp_path):
    run_copy("clean")
    run_copy("noisy", 8)
    shutil.rmtree(tmp_path / "sets")
    page = html.unescape(vocaleval.report(tmp_path / "runs", tmp_path / "page.html").read_text())
    # Your own task's data is named in the task file, which follows the command.
    commands = re.findall(r'(?s)To run it again.*?</pre>(?:<p class="label">With.*?</pre>)?', page)
    named = [("sets/clean" in text, "sets/noisy" in text) for text in commands]
    assert named == [(True, False), (False, True)]


def test_audio_outside_the_sample_does_not_count(run, release):
    first = run(listener, category="volume", out=None)
    add_noise(release / release_rows()[-1]["file_name"])  # A clip of the other category.
    assert run(listener, category="volume", out=None).signature == first.signature


def test_two_clips_that_swap_places_count(run, release, tmp_path):
    first = run(listener, out=None)
    one, two = (release / row["file_name"] for row in release_rows()[:2])
    one.rename(tmp_path / "spare")
    two.rename(one)
    (tmp_path / "spare").rename(two)
    assert run(listener, out=None).signature != first.signature


def test_the_model_and_the_order_of_its_replies_do_not_count(run):
    assert run(listener, out=None, concurrency=4).signature == run("baseline:majority").signature
