"""What people do with any ``datasets`` set or stream, done with ours, and with no torchcodec."""

import pickle
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import soundfile
import torch
from torch.utils.data import DataLoader

import vocaleval
from support import python
from support.calls import PROMPT, call_rows, write_calls
from support.releases import ramp, release_rows, row_id, write_csv, write_release
from vocaleval import InputError, read_audio

TONE = np.sin(np.arange(800) / 5).astype(np.float32) / 2
IDS = sorted(map(row_id, release_rows(("volume",))))
both_kinds = pytest.mark.parametrize("streaming", [False, True], ids=["set", "stream"])


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("release"), release_rows(("volume",)))


def halved(row):
    samples = read_audio(row["audio"], 8000) / 2
    return {"audio": row["audio"] | {"array": samples, "sampling_rate": 8000}}


def test_a_benchmark_has_a_test_split(release):
    rows = vocaleval.load_dataset("vocalgrad", release, split=datasets.Split.TEST)
    assert (len(rows), rows.split) == (48, "test")
    with pytest.raises(InputError, match=r"'train'.*test"):
        vocaleval.load_dataset("vocalgrad", release, split="train")


def test_a_folder_of_splits(tmp_path):
    for name, speaker in (("train", "a"), ("validation", "b")):
        write_release(tmp_path / name, release_rows(("echo",), [(f"{speaker}_1", f"{speaker}_7")]))
    rows = vocaleval.load_dataset("vocalgrad", tmp_path, split="validation")
    assert set(rows["speaker_id"]) == {"b"}
    with pytest.raises(InputError, match=r"'test'.*train, validation"):
        vocaleval.load_dataset("vocalgrad", tmp_path, split="test")


def test_the_splits_of_your_own_task(tmp_path):
    task = write_calls(tmp_path, rows := call_rows(2))
    assert len(vocaleval.load_dataset(task, split="test")) == 8
    with pytest.raises(InputError, match=r"'dev'.*test"):
        vocaleval.load_dataset(task, split="dev")
    split = {"000": "train", "001": "test"}
    write_csv(tmp_path / "calls/labels.csv", [r | {"split": split[r["caller"]]} for r in rows])
    task = vocaleval.choice_task(
        "calls", tmp_path / "calls/labels.csv", prompt=PROMPT, label="mood"
    )
    assert set(vocaleval.load_dataset(task, split="train")["caller"]) == {"000"}


@both_kinds
@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_gives_each_row_once(release, streaming, workers):
    rows = vocaleval.load_dataset("vocalgrad", release, streaming).with_format("torch")
    batches = list(DataLoader(rows, batch_size=2, num_workers=workers))
    assert sorted(name for batch in batches for name in batch["id"]) == IDS
    assert len(read_audio(batches[0]["audio"]["path"][0])) == 8000


def test_a_new_process_can_collate_pickled_rows(release, tmp_path):
    """A worker that is spawned, as on macOS and Windows, gets its rows this way."""
    (tmp_path / "rows").write_bytes(pickle.dumps(vocaleval.load_dataset("vocalgrad", release)))
    program = (
        "import pickle, torch; rows = pickle.load(open('rows', 'rb'));"
        "print(next(iter(torch.utils.data.DataLoader(rows, batch_size=2)))['audio']['bytes'])"
    )
    done = python("-c", program, cwd=tmp_path)
    assert done.stdout == "[None, None]\n", done.stderr


def test_a_local_stream_has_shards_for_several_workers(release):
    assert vocaleval.load_dataset("vocalgrad", release, True).n_shards >= 8


STEPS = {
    "map": lambda rows: rows.map(lambda row: {"n": len(row["id"])}),
    "batched map": lambda rows: rows.map(lambda batch: {"n": batch["tier"]}, batched=True),
    "map of the audio": lambda rows: rows.map(lambda row: {"audio": row["audio"]}),
    "map with features": lambda rows: rows.map(lambda row: row, features=rows.features),
    "filter": lambda rows: rows.filter(lambda row: row["tier"] == "low"),
    "shuffle": lambda rows: rows.shuffle(seed=0),
    "rename": lambda rows: rows.rename_column("label", "answer"),
    "columns": lambda rows: rows.select_columns(["id", "audio"]),
    "cast": lambda rows: rows.cast_column(
        "tier", datasets.ClassLabel(names=["low", "mid", "high"])
    ),
    "undecoded": lambda rows: rows.cast_column("audio", datasets.Audio(decode=False)),
    "numpy": lambda rows: rows.with_format("numpy"),
    "concatenate": lambda rows: datasets.concatenate_datasets([rows, rows]),
    "interleave": lambda rows: datasets.interleave_datasets([rows, rows]),
}


@both_kinds
@pytest.mark.parametrize("step", STEPS)
def test_a_transformation_keeps_the_audio(release, streaming, step):
    rows = STEPS[step](vocaleval.load_dataset("vocalgrad", release, streaming, limit=12))
    row = next(iter(rows.map(lambda row: {"seen": True})))
    expected, _ = soundfile.read(next(release.rglob(f"{row['id']}.wav")), dtype="float32")
    np.testing.assert_array_equal(read_audio(row["audio"]), expected)


@both_kinds
def test_augmented_audio_wins_over_the_file(release, streaming):
    rows = vocaleval.load_dataset("vocalgrad", release, streaming, limit=2)
    for before, after in zip(rows, rows.map(halved), strict=True):
        np.testing.assert_array_equal(read_audio(after["audio"]), read_audio(before["audio"]) / 2)


def test_a_set_that_was_saved_or_streamed_again(release, tmp_path):
    rows = vocaleval.load_dataset("vocalgrad", release, limit=2)
    rows.save_to_disk(tmp_path)
    for other in (datasets.load_from_disk(tmp_path), rows.to_iterable_dataset()):
        row = next(iter(other.map(lambda row: {"n": 1}).filter(lambda row: True)))
        np.testing.assert_array_equal(read_audio(row["audio"]), read_audio(rows[0]["audio"]))


@pytest.mark.parametrize(
    "array",
    [
        TONE,
        TONE.tolist(),
        torch.tensor(TONE)[None],
        np.stack([TONE, TONE]),
        np.stack([TONE, TONE], axis=1),
        np.rint(TONE * 32768).astype(np.int16),
    ],
    ids=["array", "list", "tensor", "channels first", "channels last", "int16"],
)
def test_a_decoded_row(array):
    audio = {"path": "gone.wav", "array": array, "sampling_rate": 8000}
    np.testing.assert_allclose(read_audio(audio), TONE, atol=1e-4)
    assert len(read_audio(audio, 16_000)) == 1600


def test_a_torchcodec_decoder():
    """Its documented interface: ``get_all_samples`` returns ``data`` of (channels, samples)."""
    samples = SimpleNamespace(data=torch.tensor(TONE)[None], sample_rate=8000)
    np.testing.assert_array_equal(
        read_audio(SimpleNamespace(get_all_samples=lambda: samples)), TONE
    )


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        ({"array": TONE, "path": "a.wav"}, "sampling_rate None"),
        ({"array": TONE * 32768, "sampling_rate": 8000}, "unknown scale"),
        ({"array": np.zeros((2, 2, 800)), "sampling_rate": 8000}, "shape"),
        (None, "None if the recording is missing"),
    ],
)
def test_samples_that_would_need_a_guess_are_refused(audio, message):
    with pytest.raises(InputError, match=message):
        read_audio(audio)


@pytest.mark.parametrize("decode", [True, False])
def test_training_data_mixes_with_our_rows_and_a_users_own(release, tmp_path, decode):
    soundfile.write(tmp_path / "own.wav", ramp(0.5), 8000)
    own = {"audio": [str(tmp_path / "own.wav")], "prompt": ["Who speaks?"], "label": ["nobody"]}
    paths = {"audio": [{"bytes": None, "path": own["audio"][0]}]}
    feature = datasets.Audio(sampling_rate=16_000, decode=decode)
    own = datasets.Dataset.from_dict(own | paths).cast_column("audio", feature)
    parts = [
        vocaleval.training_data(synthetic_voices=1, category="volume"),
        vocaleval.load_dataset("vocalgrad", release, True),
        own.to_iterable_dataset(),
    ]
    rows = list(datasets.interleave_datasets(parts).take(3))
    assert [row["label"] for row in rows] == ["increase", "increase", "nobody"]
    assert [len(read_audio(row["audio"])) for row in rows[1:]] == [8000, 4000]
    assert len(read_audio(rows[0]["audio"])) > 48_000
