import csv
import hashlib
import json

import datasets
import numpy as np
import pytest
import soundfile
from datasets.distributed import split_dataset_by_node

import vocaleval
from support import cli, shared
from support.releases import CATEGORIES, official_prompt, release_rows, row_id, write_release
from vocaleval import InputError
from vocaleval.loaders.vocalgrad import official_index, open_release


def test_the_built_in_ids_have_the_published_hash():
    items = official_index().items
    assert len(items) == 21_600
    for category in CATEGORIES:
        ids = sorted(i.id.split("__", 1)[1] for i in items if i.id.startswith(f"{category}__"))
        digest = hashlib.sha256("\n".join(ids).encode()).hexdigest()
        assert digest == "0ed4dd6472cdf8ae9e3b2fd45fbef6b506b52021f896a9093fe0124fba9114e8"


def test_a_copy_of_the_release_is_official_until_it_changes(tmp_path):
    with shared("cases/vocalgrad_sources.csv").open() as file:
        sources = [(row["source_item_id"], row["source_clip_id"]) for row in csv.DictReader(file)]
    rows = release_rows(CATEGORIES, sources)
    assert open_release(write_release(tmp_path, rows[::-1], audio=False)).difference is None
    assert open_release(write_release(tmp_path, rows[1:], audio=False)).difference
    rows[5] |= {"label": "increase", "direction": "up"}
    assert open_release(write_release(tmp_path, rows, audio=False)).difference


@pytest.mark.parametrize("streaming", [False, True])
def test_rows(release, streaming):
    rows = vocaleval.load_dataset("vocalgrad", release, streaming=streaming)
    assert isinstance(rows, datasets.IterableDataset if streaming else datasets.Dataset)
    assert rows.features["audio"] == datasets.Audio(decode=False)
    assert [row["id"] for row in rows] == list(map(row_id, release_rows()))

    first, written = next(iter(rows)), release_rows()[0]
    assert first["prompt"] == official_prompt("volume")
    assert first["release_prompt"] == written["prompt"]
    assert (first["label"], first["sentence_id"], first["duration_sec"]) == ("increase", "007", 1.0)
    assert first["source_text"] == written["source_text"]
    expected, _ = soundfile.read(release / written["file_name"], dtype="float32")
    np.testing.assert_array_equal(vocaleval.read_audio(first["audio"]), expected)

    kept = rows.filter(lambda row: row["tier"] == "low").map(lambda row: {"n": len(row["id"])})
    assert len(list(kept.shuffle(seed=0))) == 32


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_stream_splits_over_ranks_and_resumes(release, ranks):
    stream = vocaleval.load_dataset("vocalgrad", release, streaming=True)
    parts = [split_dataset_by_node(stream, rank, ranks) for rank in range(ranks)]
    ids = list(map(row_id, release_rows()))
    assert sorted(row["id"] for part in parts for row in part) == sorted(ids)

    reader = iter(stream)
    for _ in range(20 * ranks):
        next(reader)
    again = vocaleval.load_dataset("vocalgrad", release, streaming=True)
    again.load_state_dict(json.loads(json.dumps(stream.state_dict())))
    assert [row["id"] for row in again] == ids[20 * ranks :]


def test_category_and_limit(release):
    rows = vocaleval.load_dataset("vocalgrad", release, category="Echo", limit=5)
    assert list(rows["category"]) == ["echo"] * 5
    with pytest.raises(InputError, match=r"Unknown category 'ecko'\. Did you mean 'echo'"):
        vocaleval.load_dataset("vocalgrad", release, category=["ecko"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "louder"}, "unknown label 'louder'"),
        ({"label": "increase"}, "contradicts the direction 'down'"),
        ({"file_name": "../../secret.wav"}, "points outside the release"),
        ({"file_name": "/etc/secret.wav"}, "points outside the release"),
        ({"category": ""}, "category is empty"),
        ({"duration_sec": "long"}, "duration_sec is 'long'"),
        (release_rows()[0], "listed twice"),
    ],
)
def test_a_faulty_index_names_the_line(tmp_path, change, message):
    rows = release_rows()
    rows[1] |= change
    with pytest.raises(InputError, match=f"metadata.csv, line 3: .*{message}"):
        open_release(write_release(tmp_path, rows, audio=False))


def test_a_wrong_path(tmp_path):
    with pytest.raises(InputError, match=r"has no metadata\.csv"):
        open_release(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        open_release(str(tmp_path / "absent"))


def test_data_check(release):
    clean = cli("data", "check", "vocalgrad", "--data", release)
    assert clean.exit_code == 0
    assert "96 clips" in clean.stdout
    assert "not the official release" in clean.stdout

    rows = release_rows()[1:]
    write_release(release, rows, audio=False)
    (release / rows[0]["file_name"]).unlink()
    (release / rows[1]["file_name"]).write_text("not audio")
    soundfile.write(release / rows[2]["file_name"], np.zeros(800), 8000)
    faulty = cli("data", "check", "vocalgrad", "--data", release, "--json")
    report = json.loads(faulty.stdout)
    assert faulty.exit_code == 2
    assert (report["items"], report["official"]) == (95, False)
    assert report["counts"]["label"] == {"decrease": 48, "increase": 47}
    assert "label" in report["unbalanced"]
    for kind, row in zip(("missing", "unreadable", "wrong_length"), rows, strict=False):
        assert [row["file_name"] in fault for fault in report[kind]] == [True]
