"""The rule for who is speaking. File names follow each corpus's own layout."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from vocaleval.loaders.dataset import AudioFile, Item
from vocaleval.loaders.speakers import clusters_of, connected, speaker_in_corpus

# Two files of one speaker, and then one of another.
CORPORA = {
    "VCTK": ("p225/p225_001.wav", "p225/p225_002_mic1.flac", "s5/s5_001_mic2.flac"),
    "LibriSpeech": ("19/198/19-198-0001.flac", "19-227-0000.flac", "198-19-0001.flac"),
    "LibriTTS": ("84_121123_000007_000001.wav", "84_9_000008_000000.wav", "8_4_000007_000001.wav"),
    "MLS": ("10065_10039_000000.flac", "10065_9_000001.opus", "1006_10039_000000.flac"),
    "AISHELL-1": ("BAC009S0002W0122.wav", "BAC009S0002W0123.wav", "BAC009S0003W0122.wav"),
    "TIMIT": ("TRAIN/DR1/FCJF0/SA1.WAV", "train/dr1/fcjf0/si648.wav", "DR1/FDAW0/SA1.WAV.wav"),
    "VoxCeleb": (
        "id10001/1zcIwhmdeo4/00001.wav",
        "aac\\id10001\\7gWzIy6y-Ik\\00001.m4a",
        "id10002/1zcIwhmdeo4/00001.wav",
    ),
    "CMU ARCTIC": (
        "cmu_us_slt_arctic/wav/arctic_a0001.wav",
        "cmu_us_slt_arctic/wav/arctic_b0001.wav",
        "cmu_us_bdl_arctic/wav/arctic_a0001.wav",
    ),
    "Speech Commands": (
        "yes/0a7c2a8d_nohash_0.wav",
        "no/0a7c2a8d_nohash_1.wav",
        "yes/0a9f9af7_nohash_0.wav",
    ),
    "RAVDESS": ("03-01-06-01-02-01-12.wav", "03-01-01-01-01-02-12.wav", "03-01-06-01-02-01-01.wav"),
    "CREMA-D": ("1001_DFA_ANG_XX.wav", "1001_IEO_SAD_HI.wav", "1002_DFA_ANG_XX.wav"),
    "IEMOCAP": (
        "Ses01F_impro01_F000.wav",
        "Ses01M_script01_1_F012.wav",
        "Ses01F_impro01_M000.wav",
    ),
    "TESS": ("OAF_back_angry.wav", "OAF_bar_ps.wav", "YAF_back_angry.wav"),
    "SAVEE": ("DC/a01.wav", "DC_su15.wav", "JE/a01.wav"),
    "EMO-DB": ("03a01Fa.wav", "03b10Wc.wav", "08a01Fa.wav"),
    "ESD": ("0011/Angry/0011_000351.wav", "0011_001051.wav", "0012_000351.wav"),
    "processed copies": ("p225_001_noisy.wav", "p225_002-denoised.wav", "p226_001_noisy.wav"),
    "numbered speakers": ("speaker03_1.wav", "calls/Speaker3/hello.wav", "spk-30-1.wav"),
}


def items(names=None, **columns):
    names = names or [f"take{at}.wav" for at in range(len(next(iter(columns.values()))))]
    return [
        Item(str(at), (AudioFile(name),), {key: cells[at] for key, cells in columns.items()})
        for at, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    "column",
    [
        *("speaker_id", "speaker", "client_id", "spk", "spk_id", "spkid", "speaker_name"),
        *("talker", "actor", "singer", "reader", "caller", "participant_id", "patient"),
        *("customer_id", "user", "person", "subject_id", "voice_name"),
        *("speaker_no", "speaker_code", "speaker.id", "speakers", "spk_idx", "participant_code"),
    ],
)
def test_a_usual_column_names_the_speaker(column):
    found = clusters_of(items(**{column: ["ann", "bo", "ann"]}))
    assert found.numbers == [0, 1, 0]
    assert found.knows_speakers


@pytest.mark.parametrize("column", ["subject", "voice", "gender", "speaker_age"])
def test_another_column_does_not(column):
    found = clusters_of(items(**{column: ["a", "b", "a"]}))
    assert (found.numbers, found.unit) == ([0, 1, 2], "recordings")
    assert not found.knows_speakers


def test_speaker_id_comes_before_other_columns_and_file_names():
    rows = items(CORPORA["VCTK"], user=["x", "x", "x"], speaker_id=["a", "b", "b"])
    assert clusters_of(rows).numbers == [0, 1, 1]


def test_a_column_with_nothing_in_it_is_passed_over():
    rows = items(speaker=["", None, " "], actor=["a", "b", "a"])
    assert clusters_of(rows).numbers == [0, 1, 0]


def test_empty_cells_are_one_speaker_who_is_not_known():
    found = clusters_of(items(speaker=["", "ann", None]))
    assert found.numbers == [0, 1, 0]
    assert not found.knows_speakers


def test_the_label_of_a_speaker_identification_task_is_no_cluster():
    names = ["ann", "bo", "ann"]
    assert clusters_of(items(speaker=names, label=names)).numbers == [0, 1, 2]


@pytest.mark.parametrize("names", CORPORA.values(), ids=CORPORA)
def test_a_corpus_names_the_speaker_in_its_files(names):
    found = clusters_of(items(names))
    assert (found.numbers, found.unit) == ([0, 0, 1], "speakers in the file names")
    assert found.knows_speakers


def test_lj_speech_has_one_speaker():
    assert clusters_of(items(["wavs/LJ001-0001.wav", "wavs/LJ050-0278.wav"])).numbers == [0, 0]


@pytest.mark.parametrize(
    "name",
    ["call_17.wav", "2024-03-17.wav", "17-03-2024.wav", "20240317_101500.wav", "clip225_001.wav"],
)
def test_an_everyday_file_name_has_no_speaker(name):
    assert speaker_in_corpus(name) is None


def test_one_file_outside_a_corpus_leaves_the_speakers_unknown():
    found = clusters_of(items([*CORPORA["VCTK"], "memo.wav"]))
    assert found.numbers == [0, 0, 1, 2]
    assert not found.knows_speakers


@pytest.mark.parametrize(
    "spellings",
    [
        ("Ann", "ann", " ANN "),
        ("spk_01", "SPK-1", "spk 001", "spk1"),
        (7, "007", "7.0", 7.0),
        ("Zoë", "Zoe\u0308"),
        ("0", "00", 0),
    ],
)
def test_spellings_of_one_id_are_one_speaker(spellings):
    assert set(clusters_of(items(speaker=spellings)).numbers) == {0}


@pytest.mark.parametrize("ids", [("1", "10", "100", "101", "11"), ("1-11", "11-1", "111")])
def test_other_ids_stay_apart(ids):
    assert clusters_of(items(speaker=ids)).numbers == list(range(len(ids)))


@pytest.mark.parametrize("column", ["source_clip_id", "audio_id"])
def test_clips_of_one_recording_are_one_cluster(column):
    assert clusters_of(items(**{column: ["r1", "r2", "r1"]})).numbers == [0, 1, 0]


def test_a_copy_joins_the_speakers_that_have_it():
    rows = items(speaker=["ann", "ann", "bo", "bo", "cy", "di"])
    hashes = ["1", "same", "same", "2", None, None]
    assert clusters_of(rows, None, hashes).numbers == [0, 0, 0, 0, 1, 2]


def test_cluster_by_overrules_the_speaker():
    found = clusters_of(items(speaker=["a", "a", "b"], room=["1", "2", "02"]), "room")
    assert (found.numbers, found.unit) == ([0, 1, 1], "values of room")


def test_cluster_by_only_adds_to_the_rule_where_voices_are_held_out():
    rows = items(speaker=["a", "a", "b", "c"], room=["1", "2", "2", "3"])
    assert clusters_of(rows, "room", held_out=True).numbers == [0, 0, 0, 1]


def test_none_leaves_the_recordings():
    found = clusters_of(items(CORPORA["VCTK"], speaker=["a"] * 3), "none", ["x", "y", "x"])
    assert (found.numbers, found.unit) == ([0, 1, 0], "recordings")
    assert found.knows_speakers


def test_joined_sets_are_scipys_connected_components():
    links = np.random.default_rng(0).integers(300, size=(100, 2)).tolist()
    shares = np.array([[bool({*a} & {*b}) for a in links] for b in links])
    _, expected = connected_components(shares)
    assert connected(links) == expected.tolist()


@pytest.mark.parametrize(("column", "numbers"), [("user", [0, 0, 1]), ("speaker", [0, 1, 0])])
def test_only_the_plainest_columns_outrank_a_corpus_file_names(column, numbers):
    found = clusters_of(items(CORPORA["VCTK"], **{column: ["ann", "bo", "ann"]}))
    assert found.numbers == numbers
