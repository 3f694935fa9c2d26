"""A run is official only on audio that the stand-in Hub's hashes show to be the release's."""

import json
import shutil

import pytest
import soundfile

import vocaleval
from support import cli, read_rows, write_rows
from support.other_releases import affect_release, empath
from support.releases import listener, make_official, ramp, release_rows, write_release
from vocaleval.loaders import vocalaffect

ROWS = [row for row in release_rows(("volume",)) if row["curve"] == "jump"]


@pytest.fixture
def published(hub, tmp_path, monkeypatch):
    return make_official(write_release(tmp_path / "published", ROWS), hub, monkeypatch)


@pytest.fixture
def copy(published, tmp_path):
    return shutil.copytree(published, tmp_path / "copy")


def run(data=None, model=listener, **options):
    return vocaleval.run("vocalgrad", model, data=data, **options)["vocalgrad"]


def replace_clip(folder, row):
    """Write other noise, of the same length and direction."""
    samples = ramp(float(row["duration_sec"]), row["direction"] == "up", seed=999)
    soundfile.write(folder / row["file_name"], samples, 8000)


@pytest.mark.parametrize("storage", [{}, {"lfs": "*.wav"}], ids=["git", "lfs"])
def test_an_intact_copy_is_official_without_a_download(hub, tmp_path, monkeypatch, storage):
    make_official(write_release(tmp_path / "published", ROWS), hub, monkeypatch, **storage)
    result = run(write_release(tmp_path / "copy", ROWS))
    assert result.official
    assert result.warnings == []
    assert hub.audio_downloads() == []


def test_an_intact_copy_has_the_signature_of_the_hubs_own(copy):
    assert run(copy).signature == run().signature


def test_a_copy_may_keep_its_files_in_other_folders(published, tmp_path):
    rows = [row | {"file_name": f"clips/{at}.wav"} for at, row in enumerate(ROWS)]
    assert run(write_release(tmp_path / "copy", rows)).official


@pytest.mark.parametrize("at", [0, -1])
def test_one_clip_of_other_audio_makes_the_data_custom(copy, at):
    replace_clip(copy, ROWS[at])
    result = run(copy)
    assert result.metrics["accuracy"] == 1
    assert not result.official
    assert "|data:custom-" in result.signature
    assert f"in 1 of the files, such as {ROWS[at]['file_name']}" in result.warnings[0]


def test_the_releases_own_clips_under_each_others_ids_are_custom(copy):
    first, second = (copy / row["file_name"] for row in (ROWS[0], ROWS[2]))
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert "in 2 of the files" in run(copy).warnings[0]


def test_data_check_agrees_with_a_run(copy):
    def is_official():
        done = cli("data", "check", "vocalgrad", "--data", copy, "--json")
        return json.loads(done.stdout)["official"]

    assert is_official()
    replace_clip(copy, ROWS[3])
    assert not is_official()


def test_a_sample_vouches_for_no_clip_outside_it(copy, tmp_path):
    asked = run(copy, "baseline:majority", limit=2, out=tmp_path / "run").to_pandas()["id"]
    replace_clip(
        copy, next(r for r in ROWS if not asked.str.endswith(r["benchmark_clip_id"]).any())
    )
    assert not run(copy, "baseline:majority", out=tmp_path / "run").official


def test_without_the_hubs_hashes_a_copy_is_custom_until_they_are_had(copy, hub, tmp_path):
    repos, hub.repos = hub.repos, {}
    result = run(copy, "baseline:majority", out=tmp_path / "run")
    assert not result.official
    assert "could not be compared with the Hub's hashes" in result.warnings[0]
    hub.repos = repos
    assert run(copy, "baseline:majority", out=tmp_path / "run").official


def test_hashes_that_were_cached_serve_offline(copy, hub, monkeypatch):
    run(copy)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert run(copy).official
    assert hub.requests == []


def test_a_runs_folder_keeps_the_proof(copy, hub, tmp_path):
    run(copy, out=tmp_path / "intact")
    replace_clip(copy, ROWS[0])
    run(copy, out=tmp_path / "changed")
    shutil.rmtree(copy)
    hub.repos.clear()
    assert vocaleval.score("vocalgrad", tmp_path / "intact").official
    assert not vocaleval.score("vocalgrad", tmp_path / "changed").official


@pytest.mark.parametrize(
    ("options", "is_among_published"),
    [
        ({}, True),
        ({"limit": 6}, False),
        ({"temperature": 0.7}, False),
        ({"system_prompt": "system.txt"}, False),
        ({"data": "other"}, False),
    ],
    ids=["official", "sample", "sampled", "system prompt", "other audio"],
)
def test_only_an_official_run_ranks_among_published_figures(
    copy, tmp_path, monkeypatch, options, is_among_published
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "system.txt").write_text("Listen closely.")
    replace_clip(shutil.copytree(copy, tmp_path / "other"), ROWS[0])
    run(**{"data": copy, "out": "run"} | options)
    assert ("published" in set(vocaleval.leaderboard("run").kind)) == is_among_published


@pytest.fixture
def affect_copy(hub, tmp_path):
    """VocalAffectBench's forty clips of each emotion, on the Hub and in a folder."""
    folder = affect_release(tmp_path / "published", [0.1 + take / 1000 for take in range(40)])
    hub.serve(vocalaffect.OFFICIAL.location, folder, vocalaffect.OFFICIAL.revision)
    return shutil.copytree(folder, tmp_path / "copy")


def kind_of_affect_data(folder):
    result = vocaleval.run("vocalaffect", empath, data=folder, limit=7)["vocalaffect"]
    return result.details["scope"]["data"]


def test_an_intact_copy_of_vocalaffect_is_the_official_data(affect_copy):
    assert kind_of_affect_data(affect_copy) == "official"


def test_a_copy_of_vocalaffect_with_two_labels_exchanged_is_custom(affect_copy):
    rows = read_rows(affect_copy / "data/metadata.jsonl")
    key = "required_emotion"
    rows[0][key], rows[-1][key] = rows[-1][key], rows[0][key]
    write_rows(affect_copy / "data/metadata.jsonl", rows)
    assert kind_of_affect_data(affect_copy) == "custom"
