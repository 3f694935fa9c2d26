"""The same recordings in every layout that a task's data may have."""

import shutil
import unicodedata
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import vocaleval
from support import cli, write_rows
from support.calls import PROMPT, call_rows, hears_mood, misses_degree, write_calls
from support.hub import COMMIT
from support.releases import write_csv
from vocaleval import InputError

NAMES = ["very angry", "bored", "calm", "angry"]


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "arrow")
    return write_calls(tmp_path / "project").parent / "calls"


def run(data, model=misses_degree, out=None, **keys):
    task = vocaleval.choice_task("calls", data, prompt=PROMPT, **keys)
    return vocaleval.run(task, model, out=out)["calls"]


def counts(result):
    return result.metrics["n_correct"], result.metrics["n_rows"]


def copy(calls, rows, target):
    for row in rows:
        target(row).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(calls / row["file"], target(row))


def by_label(calls, folder, rows=None):
    copy(calls, rows or call_rows(), lambda row: folder / row["mood"] / row["file"])
    return folder


def audiofolder(calls, folder):
    for split, rows in (("train", call_rows()[:8]), ("test", call_rows()[8:])):
        copy(calls, rows, lambda row, split=split: folder / split / row["file"])
        listed = [{"file_name": row["file"], "label": row["mood"]} for row in rows]
        write_rows(folder / split / "metadata.jsonl", listed)
    return folder


def arrow_table(calls, rows):
    """As push_to_hub writes one: embedded audio, and a ClassLabel's indices."""
    features = datasets.Features(
        {"Audio": datasets.Audio(), "label": datasets.ClassLabel(names=NAMES)}
    )
    cells = [
        {"Audio": {"bytes": (calls / row["file"]).read_bytes(), "path": "clip.wav"}}
        | {"label": NAMES.index(row["mood"])}
        for row in rows
    ]
    return pa.Table.from_pylist(cells, schema=features.arrow_schema)


def parquet(calls, folder):
    folder.mkdir(parents=True)
    shards = {"train-00000-of-00001": (0, 8), "test-00000-of-00002": (8, 20)}
    for name, span in (shards | {"test-00001-of-00002": (20, 32)}).items():
        pq.write_table(arrow_table(calls, call_rows()[slice(*span)]), folder / f"{name}.parquet")
    return folder


def test_a_subfolder_for_each_label(calls, tmp_path):
    folder = by_label(calls, tmp_path / "sorted/deep")
    (folder / "calm/.DS_Store").touch()
    (folder / "notes.txt").touch()
    assert counts(run(tmp_path / "sorted")) == (24, 32)
    with pytest.raises(InputError, match="has subfolders, and no table"):
        run(folder, cluster_by="caller")
    shutil.copyfile(calls / "audio/0_0.wav", folder / "stray.wav")
    with pytest.raises(InputError, match=r"stray\.wav is not in one of several subfolders"):
        run(folder)


def test_a_label_may_be_named_like_a_split(calls, tmp_path):
    folder = tmp_path / "sounds"
    copy(calls, call_rows(), lambda row: folder / row["mood"] / Path(row["file"]).name)
    (folder / "calm").rename(folder / "train")
    assert run(folder).metrics["confusion_matrix"]["labels"] == ["angry", "train", "very angry"]


def test_subfolders_within_splits(calls, tmp_path):
    by_label(calls, tmp_path / "data/train", call_rows()[:8])
    by_label(calls, tmp_path / "data/dev", call_rows()[8:])
    assert counts(run(tmp_path / "data", split="validation")) == (18, 24)
    with pytest.raises(
        InputError, match=r"several splits\. Give one of these as split: dev, train"
    ):
        run(tmp_path / "data")


@pytest.mark.parametrize("layout", ["subfolders", "audiofolder", "parquet"])
def test_a_split_with_an_unusual_name_is_not_merged(layout, calls, tmp_path):
    folder = tmp_path / "data"
    if layout == "audiofolder":
        (audiofolder(calls, folder) / "test").rename(folder / "holdout")
    for name, rows in (("train", call_rows()[:8]), ("holdout", call_rows()[8:])):
        if layout == "subfolders":
            by_label(calls, folder / name, rows)
        elif layout == "parquet":
            folder.mkdir(exist_ok=True)
            pq.write_table(arrow_table(calls, rows), folder / f"{name}.parquet")
    with pytest.raises(InputError, match="Give one of these as split: holdout, train"):
        run(folder)
    assert counts(run(folder, split="holdout")) == (18, 24)


def test_shards_that_number_their_classes_differently(calls, tmp_path):
    (tmp_path / "data").mkdir()
    for name, classes in (("one", ["calm", "angry"]), ("two", ["angry", "calm"])):
        dataset = datasets.Dataset.from_dict({"file": ["a.wav", "b.wav"], "label": [0, 1]})
        dataset = dataset.cast_column("label", datasets.ClassLabel(names=classes))
        dataset.to_parquet(tmp_path / f"data/{name}.parquet")
    with pytest.raises(InputError, match="number their classes differently"):
        run(tmp_path / "data")


def test_a_misspelt_label_does_not_fall_back_to_subfolders(calls, tmp_path):
    rows = [row | {"file": f"{row['caller']}/{row['file']}"} for row in call_rows()]
    copy(calls, call_rows(), lambda row: tmp_path / "data" / row["caller"] / row["file"])
    write_csv(tmp_path / "data/labels.csv", rows)
    with pytest.raises(InputError, match="has no column 'modo'"):
        run(tmp_path / "data", label="modo")


def test_a_dataset_with_a_column_of_splits(calls):
    table = arrow_table(calls, call_rows()).append_column("split", [["train"] * 8 + ["test"] * 24])
    assert counts(run(datasets.Dataset(table), split="train")) == (6, 8)
    assert counts(run(datasets.Dataset(table))) == (18, 24)
    assert counts(run(datasets.DatasetDict(train=datasets.Dataset(table)))) == (18, 24)


def test_a_split_that_is_given_twice():
    with pytest.raises(InputError, match="Keep one of them"):
        run("lab/calls:train", split="test")


def test_a_folder_with_its_table(calls):
    assert counts(run(calls, label="mood")) == (24, 32)
    with pytest.raises(InputError, match="has no column 'label'"):
        run(calls)


def test_a_table_with_a_column_of_splits(calls):
    rows = [row | {"Split": "Test" if at >= 8 else "train"} for at, row in enumerate(call_rows())]
    table = write_csv(calls / "labels.csv", rows)
    assert counts(run(table, label="mood", split="test")) == (18, 24)
    assert counts(run(table, label="mood")) == (18, 24)
    assert counts(run(calls, label="mood")) == (18, 24)
    assert counts(run(table, label="mood", split="all")) == (24, 32)


def with_splits(calls, first, rest):
    rows = [row | {"split": rest if at >= 8 else first} for at, row in enumerate(call_rows())]
    return write_csv(calls / "labels.csv", rows)


@pytest.mark.parametrize("cells", [("yes", "no"), ("train", "train"), ("", "")])
def test_a_split_column_that_divides_nothing(calls, cells):
    assert counts(run(with_splits(calls, *cells), label="mood")) == (24, 32)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("train", "holdout"), "as split: train, holdout"),
        (("train", ""), "line 10: split is empty"),
    ],
)
def test_a_split_column_that_shows_no_test_rows_is_refused(calls, cells, message):
    with pytest.raises(InputError, match=message):
        run(with_splits(calls, *cells), label="mood")


@pytest.mark.parametrize(
    ("place", "split"), [(".", None), ("train", None), ("test", None), ("test", "test")]
)
def test_a_split_column_in_metadata(calls, tmp_path, place, split):
    table = tmp_path / "data" / place / "metadata.csv"
    copy(calls, call_rows(), lambda row: table.parent / row["file"])
    shutil.copyfile(with_splits(calls, "train", "test"), table)
    assert counts(run(tmp_path / "data", label="mood", split=split)) == (18, 24)


@pytest.mark.parametrize(("on_disk", "in_table"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_file_names_match_however_their_accents_are_stored(calls, tmp_path, on_disk, in_table):
    def name(row, form):
        split = "train" if row["caller"] < "002" else "test"
        return unicodedata.normalize(form, f"{split}/Zoé/été {Path(row['file']).name}")

    folder = tmp_path / "data"
    copy(calls, call_rows(), lambda row: folder / name(row, on_disk))
    rows = [{"file": name(row, in_table), "label": row["mood"]} for row in call_rows()]
    table = write_csv(folder / "metadata.csv", rows)
    assert counts(run(folder)) == (18, 24)
    assert counts(run(table)) == (24, 32)
    replies = [{"id": name(row, on_disk), "response": row["mood"]} for row in call_rows()]
    task = vocaleval.choice_task("calls", table, prompt=PROMPT)
    assert counts(vocaleval.score(task, replies)) == (32, 32)


def test_a_folder_of_splits_alone_has_no_labels(calls, tmp_path):
    for split, rows in (("Train", call_rows()[:8]), ("test", call_rows()[8:])):
        copy(calls, rows, lambda row, split=split: tmp_path / "d" / split / Path(row["file"]).name)
    with pytest.raises(InputError, match="has no labels: its subfolders Train, test are splits"):
        run(tmp_path / "d")


@pytest.mark.parametrize("layout", [audiofolder, parquet])
@pytest.mark.parametrize("is_on_hub", [False, True])
def test_splits(layout, is_on_hub, calls, hub, tmp_path):
    layout(calls, tmp_path / "repo/data")
    hub.serve("lab/calls", tmp_path / "repo")
    data = "lab/calls" if is_on_hub else tmp_path / "repo"
    assert counts(run(data)) == (18, 24)
    assert not any("train" in path for _, path in hub.requests)
    assert counts(run(data, split="train")) == (6, 8)
    with pytest.raises(
        InputError, match=r"no split 'dev'\. Give one of these as split: test, train"
    ):
        run(data, split="dev")


@pytest.mark.parametrize("layout", [audiofolder, parquet, by_label])
def test_a_hub_dataset_is_pinned_and_then_works_offline(layout, calls, hub, tmp_path, monkeypatch):
    hub.serve("lab/calls", layout(calls, tmp_path / "repo/test").parent, tags=["v1"])
    first = run("lab/calls@v1:test", out=tmp_path / "run")
    assert COMMIT in (tmp_path / "run/calls/run.json").read_text()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert run("lab/calls@v1:test") == first
    assert "<audio" in vocaleval.report(tmp_path / "run", tmp_path / "page.html").read_text()
    assert hub.requests == []


def test_configurations_are_not_mixed(calls, hub, tmp_path):
    for name in ("en", "es"):
        parquet(calls, tmp_path / "repo" / name)
    hub.serve("lab/calls", tmp_path / "repo")
    with pytest.raises(InputError, match=r"several folders: en, es\. .* such as es/test"):
        run("lab/calls:test")
    assert counts(run("lab/calls:es/train")) == (6, 8)


def test_a_missing_hub_dataset_or_file(calls, hub, tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a dataset on the Hub"):
        run("lab/nothing")
    folder = audiofolder(calls, tmp_path / "repo")
    (folder / "test/audio/2_1.wav").unlink()
    hub.serve("lab/calls", folder)
    with pytest.raises(InputError, match=r"line 2: the audio file test/audio/2_1\.wav does not"):
        run("lab/calls")


def test_a_class_label_gives_the_choices_and_their_order(calls, tmp_path):
    dataset = datasets.Dataset(arrow_table(calls, call_rows())).shuffle(seed=0).select(range(30))
    seen = set()
    result = run(dataset, lambda r: seen.add(r.text) or hears_mood(r), out=tmp_path / "run")
    assert seen == {PROMPT.format(choices="very angry, bored, calm, angry")}
    assert (result.metrics["accuracy"], result.metrics["macro_f1"]) == (1, 1)
    assert vocaleval.score("calls", tmp_path / "run") == result
    assert "<audio" in vocaleval.report(result, tmp_path / "page.html").read_text()
    assert "<audio" not in vocaleval.report(tmp_path / "run", tmp_path / "page.html").read_text()


@pytest.mark.parametrize("form", ["paths", "audio", "arrays", "saved", "splits"])
def test_the_forms_of_a_dataset(form, calls, tmp_path):
    paths = [str(calls / row["file"]) for row in call_rows()]
    columns = {"sound": paths, "label": [row["mood"] for row in call_rows()]}
    if form == "arrays":
        columns["sound"] = [{"array": soundfile.read(p)[0], "sampling_rate": 8000} for p in paths]
    dataset = datasets.Dataset.from_dict(columns)
    if form == "audio":
        dataset = dataset.cast_column("sound", datasets.Audio())
    elif form == "saved":
        dataset.save_to_disk(tmp_path / "saved")
        dataset = tmp_path / "saved"
    elif form == "splits":
        dataset = datasets.DatasetDict(train=dataset.select(range(4)), test=dataset)
    assert counts(run(dataset)) == (24, 32)


def test_faults_in_a_dataset(calls):
    table = arrow_table(calls, call_rows())
    with pytest.raises(InputError, match="has no column 'lable'"):
        run(datasets.Dataset(table), label="lable")
    integers = {"audio": [{"array": [0, 90000], "sampling_rate": 8000}] * 2, "label": ["a", "b"]}
    with pytest.raises(InputError, match="int64 samples of unknown scale"):
        run(datasets.Dataset.from_dict(integers))
    unlabelled = table.set_column(1, "label", pa.array([2, -1] * 16))
    with pytest.raises(InputError, match="row 1: label is empty"):
        run(datasets.Dataset(unlabelled))


def test_another_dataset_with_the_same_labels_does_not_resume(calls, tmp_path):
    run(datasets.Dataset(arrow_table(calls, call_rows()[:8])), out=tmp_path / "run")
    with pytest.raises(InputError, match="has changed since it was answered"):
        run(datasets.Dataset(arrow_table(calls, call_rows()[8:16])), out=tmp_path / "run")


def test_load_dataset_and_export_take_a_task(calls, tmp_path):
    task = calls.parent / "complaints.yaml"
    row = vocaleval.load_dataset(task)[3]
    assert (row["label"], row["caller"]) == ("very angry", "000")
    assert row["prompt"] == PROMPT.format(choices="angry, calm, very angry")
    assert cli("data", "export", task, "--out", tmp_path / "export").exit_code == 0
    assert counts(run(tmp_path / "export", label="mood")) == (24, 32)


def test_common_voices_table_in_which_a_quote_is_text(calls):
    sentences = ['"The ferry left.', "One.", 'Nobody saw it go."', '"Is it far?" she asked.'] * 8
    lines = [
        f"{r['file']}\t{s}\t{r['mood']}\t" for r, s in zip(call_rows(), sentences, strict=True)
    ]
    (calls / "test.tsv").write_text("\n".join(["path\tsentence\tlabel\tsegment", *lines]))
    assert counts(run(calls / "test.tsv")) == (24, 32)
