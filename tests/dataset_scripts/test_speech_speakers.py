"""Who speaks in a user's folder of speech, and splits that keep each voice on one side."""

import shutil

import pytest
import soundfile

from support import cli
from support.releases import write_csv
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad import splits
from vocaleval.dataset_scripts.vocalgrad.speech import find_recordings, with_copies_joined


def speakers_of(folder, names, listed=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    rows = [{"file_name": name, "speaker": who} for name, who in (listed or {}).items()]
    found = find_recordings(folder, write_csv(folder / "who.csv", rows) if rows else None)
    by_name = {one.path.relative_to(folder).as_posix(): one.speaker for one in found}
    return [by_name[name] for name in names]


@pytest.mark.parametrize(
    "expected",
    [
        {"ann_1.wav": "ann", "bo_take_2.wav": "bo", "bo_take_3.wav": "bo"},
        {"take1_clean.wav": "", "take2_clean.wav": ""},
        {"19/198/19-198-0001.flac": "19", "26/495/26-495-0000.flac": "26"},
        {"03-01-06-01-02-01-12.wav": "12", "1001_DFA_ANG_XX.wav": "1001"},
        {"Ann_1.wav": "Ann", "ann_2.wav": "Ann"},
        {"7_1.wav": "7", "7_2.wav": "7"},
        {"001_hello.wav": "", "002_hello.wav": ""},
        {"memo.wav": "", "take-2.wav": ""},
    ],
    ids=[
        "prefix",
        "a word each",
        "LibriSpeech",
        "actors",
        "spellings",
        "a number",
        "takes",
        "no prefix",
    ],
)
def test_speakers_from_file_names(tmp_path, expected):
    assert speakers_of(tmp_path, list(expected)) == list(expected.values())


def test_beside_a_table_a_prefix_counts_only_if_the_table_has_that_speaker(tmp_path):
    names = ["a.wav", "ann_2.wav", "annie_3.wav"]
    assert speakers_of(tmp_path, names, {"a.wav": "Ann"}) == ["Ann", "Ann", ""]


def write_speech(folder, names):
    folder.mkdir()
    for voice, name in enumerate(names, 1):
        soundfile.write(folder / name, babble(voice, syllables=4), 48_000)
    return folder


@pytest.fixture
def sources_by_split(monkeypatch):
    """Divide some speech, and return each split's stems. Making their clips would take long."""
    found = []

    def note(recordings, *_):
        found.append(sorted(recording.path.stem for recording in recordings))
        return {}

    def divide(speech):
        splits.generate_splits(speech, speech.parent / "set")
        return sorted(found)

    monkeypatch.setattr(splits, "generate_from", note)
    return divide


def test_a_librispeech_voice_is_in_one_split(tmp_path, sources_by_split):
    voices = [["19-198-0001", "19-227-0000"], ["26-495-0000"], ["27-123-0004"]]
    names = [f"{stem}.flac" for stems in voices for stem in stems]
    assert sources_by_split(write_speech(tmp_path / "speech", names)) == voices


def test_a_copy_under_another_name_stays_with_its_original(tmp_path, sources_by_split):
    speech = write_speech(tmp_path / "speech", ["ann_1.wav", "bo_1.wav", "cy_1.wav"])
    shutil.copyfile(speech / "ann_1.wav", speech / "di_1.wav")
    assert sources_by_split(speech) == [["ann_1", "di_1"], ["bo_1"], ["cy_1"]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["ann_1.wav", "bo_1.wav", "cy_1.wav", "memo.wav"], "such as memo.wav, are unknown"),
        (["Ann_1.wav", "ann_2.wav", "bo_1.wav"], "needs 3 speakers, and found 2"),
        (["19-198-0001.wav", "19-198-0002.wav", "19-227-0000.wav"], "and found 1"),
    ],
)
def test_splits_need_three_known_speakers(tmp_path, names, message):
    options = ("--speech", write_speech(tmp_path / "speech", names), "--out", tmp_path / "set")
    done = cli("data", "generate", "vocalgrad", *options, "--splits")
    assert done.exit_code == 2
    assert message in done.stderr
    assert not (tmp_path / "set").exists()


def test_an_unnamed_copy_takes_its_speakers_name(tmp_path):
    for name, content in (("a.wav", b"one"), ("ann_1.wav", b"one"), ("ann_2.wav", b"two")):
        (tmp_path / name).write_bytes(content)
    joined = with_copies_joined(find_recordings(tmp_path, None))
    assert [one.speaker for one in joined] == ["ann"] * 3
