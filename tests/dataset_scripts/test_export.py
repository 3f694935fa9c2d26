"""Parquet exports: opened by plain ``datasets``, and read back as ``--data``."""

import json
import shutil

import datasets
import pytest

import vocaleval
from support import cli, coaching, python, read_rows
from support.other_releases import coach, empath
from support.releases import listener, official_prompt, release_rows, row_id
from vocaleval import InputError
from vocaleval.dataset_scripts.export import shards

PLAIN = """
import sys
sys.modules["vocaleval"] = sys.modules["torchcodec"] = None
import datasets, json
datasets.config.USE_PARQUET_EXPORT = False
for source, name, streaming in ("out", None, False), ("out", "echo", True), ("lab/set", None, True):
    rows = list(datasets.load_dataset(source, name, split="test", streaming=streaming))
    cells = [[r["id"], r["prompt"], r["duration_sec"], r["audio"]["bytes"].hex()] for r in rows]
    print(json.dumps(cells))
"""


def export(task, data, out, *more):
    done = cli("data", "export", task, "--data", data, "--out", out, "--json", *more)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_BYTES", 600_000)
    monkeypatch.setattr(shards, "_GROUP_BYTES", 100_000)


def test_plain_datasets_opens_it(release, hub, tmp_path, small_shards):
    assert export("vocalgrad", release, tmp_path / "out")["configs"] == [
        "default",
        "volume",
        "echo",
    ]
    assert cli("publish", "data", tmp_path / "out", "lab/set").exit_code == 0
    assert hub.private == {"lab/set"}
    done = python("-c", PLAIN, cwd=tmp_path, env=hub.environment(tmp_path / "hf"))
    assert done.returncode == 0, done.stderr
    expected = [
        [
            row_id(row),
            official_prompt(row["category"]),
            float(row["duration_sec"]),
            (release / row["file_name"]).read_bytes().hex(),
        ]
        for row in release_rows()
    ]
    assert list(map(json.loads, done.stdout.splitlines())) == [expected, expected[48:], expected]
    assert "Ryu and Hitomi Yanaka (CC BY 4.0)" in (tmp_path / "out/README.md").read_text()


def test_from_the_hub_it_takes_a_request_for_each_shard(release, hub, tmp_path, small_shards):
    assert export("vocalgrad", release, tmp_path / "out")["shards"] == 4
    hub.serve("lab/set", tmp_path / "out")
    source = vocaleval.run("vocalgrad", listener, data=release, out=tmp_path / "a")
    assert vocaleval.run("vocalgrad", listener, data="lab/set", out=tmp_path / "b") == source
    assert sum(method == "GET" and ".parquet" in path for method, path in hub.requests) == 4
    first, second = (read_rows(tmp_path / name / "vocalgrad/responses.jsonl") for name in "ab")
    assert [row["audio_hash"] for row in first] == [row["audio_hash"] for row in second]
    assert vocaleval.score("vocalgrad", tmp_path / "b") == source["vocalgrad"]
    assert cli("data", "check", "vocalgrad", "--data", "lab/set").exit_code == 0
    row = next(iter(vocaleval.load_dataset("vocalgrad", "lab/set", streaming=True)))
    assert row["audio"]["bytes"] == (release / release_rows()[0]["file_name"]).read_bytes()


@pytest.mark.parametrize(
    "task",
    [
        "vocalaffect",
        *(f"vocalcoach-{n}" for n in ("top3", "segment", "pairwise", "score", "claims")),
    ],
)
def test_every_task_scores_as_its_source_does(task, affect, singing, tmp_path):
    coaching.add_claims(singing["data"])
    source, more, model = {"data": affect}, (), empath
    if task != "vocalaffect":
        source, more = singing, ("--audio-dir", singing["audio_dir"])
        model = coaching.oracle if "claims" in task else coach
    judge = {"judge": coaching.judge} if "claims" in task else {}
    export(task, source["data"], tmp_path / "out", *more)
    expected = vocaleval.run(task, model, **source, **judge)[task]
    shutil.rmtree(singing["audio_dir"])
    found = vocaleval.run(task, model, data=tmp_path / "out", **judge)[task]
    assert (found.metrics, found.intervals) == (expected.metrics, expected.intervals)
    # A cropped segment is exported as a file of its own, which has another hash.
    differences = set(found.signature.split("|")) ^ set(expected.signature.split("|"))
    names = {field.partition(":")[0] for field in differences}
    assert names == ({"clips"} if task == "vocalcoach-segment" else set())
    rows = datasets.load_dataset(str(tmp_path / "out"), split="test", cache_dir=tmp_path / "cache")
    assert all(row["audio"] and row["prompt"] for row in rows)
    assert str(tmp_path) not in (tmp_path / "out/vocaleval.json").read_text()


def test_audio_that_is_not_redistributed_cannot_be_made_public(singing, hub, tmp_path):
    export(
        "vocalcoach-top3", singing["data"], tmp_path / "all", "--audio-dir", singing["audio_dir"]
    )
    export("vocalcoach-top3", tmp_path / "all", tmp_path / "again")
    for name in ("all", "again"):
        refused = cli("publish", "data", tmp_path / name, "lab/set", "--public")
        assert (refused.exit_code, "holds 4 recordings" in refused.stderr, hub.requests) == (
            2,
            True,
            [],
        )
    hub.create("lab/open")
    assert "exists and is public" in cli("publish", "data", tmp_path / "all", "lab/open").stderr
    assert list(hub.repos["lab/open"][0].iterdir()) == []

    assert export("vocalcoach-top3", singing["data"], tmp_path / "some")["missing_audio"] == 4
    assert cli("publish", "data", tmp_path / "some", "lab/set", "--public").exit_code == 0
    assert hub.private == set()


def test_an_interrupted_export_passes_for_nothing(release, tmp_path, small_shards):
    path, out = release / release_rows()[-1]["file_name"], tmp_path / "out"
    whole = path.read_bytes()
    path.write_bytes(whole[:999])
    assert "truncated" in cli("data", "export", "vocalgrad", "--data", release, "--out", out).stderr
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(str(out), split="test", cache_dir=tmp_path / "cache")
    with pytest.raises(InputError, match="unfinished export"):
        vocaleval.run("vocalgrad", listener, data=out)

    path.write_bytes(whole)
    assert export("vocalgrad", release, out)["rows"] == 96
    assert (
        "already holds"
        in cli("data", "export", "vocalgrad", "--data", release, "--out", out).stderr
    )
    with pytest.raises(InputError, match="an export of vocalgrad"):
        vocaleval.run("vocalaffect", empath, data=out)
