import csv
import json
import re
import shutil

import datasets
import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, shared
from support.releases import CATEGORIES
from vocaleval import InputError
from vocaleval.dataset_scripts.babble import babble

COLUMNS = (
    "file_name category benchmark_clip_id source_text attribute prompt label direction curve tier "
    "source_clip_id speaker_id sentence_id duration_sec onset_sec offset_sec split"
)


@pytest.fixture
def speech(tmp_path):
    folder = tmp_path / "speech"
    (folder / "deep/er").mkdir(parents=True)
    soundfile.write(folder / "ann_007.wav", babble(1, syllables=4), 48_000)
    soundfile.write(folder / "deep/ann_008.FLAC", babble(3, syllables=4), 48_000)
    soundfile.write(folder / "deep/er/song (2).wav", babble(2, syllables=4)[::3], 16_000)
    return folder


def attempt(speech, out, *flags):
    return cli("data", "generate", "vocalgrad", "--speech", speech, "--out", out, *flags)


def generate(speech, out, *flags):
    done = attempt(speech, out, *flags)
    assert done.exit_code == 0, done.stderr


def refusal(speech, out, *flags):
    done = attempt(speech, out, *flags)
    assert done.exit_code == 2, done.stderr
    return " ".join(done.stderr.split())


def index(out):
    with (out / "metadata.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(out):
    return {p.relative_to(out): p.read_bytes() for p in out.rglob("[!.]*") if p.is_file()}


def test_layout_and_skipped_files(speech, tmp_path):
    soundfile.write(speech / "bob_short.wav", babble(1, syllables=1), 48_000)
    (speech / "bob_broken.mp3").write_text("not audio")
    (speech / "._ann_007.wav").write_text("a resource fork")
    out = speech / "set"
    done = attempt(speech, out, "--category", "echo", "--category", "volume")
    assert done.exit_code == 0
    for named in ("bob_short.wav has 0.", "bob_broken.mp3", "song (2), are below 48 kHz"):
        assert named in done.stderr

    rows = index(out)
    assert list(rows[0]) == COLUMNS.split()
    assert [row["category"] for row in rows] == ["volume"] * 72 + ["echo"] * 72
    assert [row["benchmark_clip_id"] for row in (rows[0], rows[1], rows[2], rows[47])] == [
        "ann_01__ann_007__linear__low__up",
        "ann_01__ann_007__linear__low__down",
        "ann_01__ann_007__quad_first_flat__low__up",
        "ann_02__ann_008__jump__high__down",
    ]
    assert rows[0]["file_name"] == "audio/00000/volume__ann_01__ann_007__linear__low__up.wav"
    assert (rows[0]["sentence_id"], rows[-1]["speaker_id"]) == ("007", "")
    assert "time? Answer" in rows[0]["prompt"]
    assert float(rows[0]["onset_sec"]) == pytest.approx(0.4, abs=0.02)
    info = soundfile.info(out / rows[-1]["file_name"])
    assert (info.samplerate, info.subtype) == (48_000, "PCM_16")
    assert "CSTR VCTK" in (out / "README.md").read_text()
    assert cli("data", "check", "vocalgrad", "--data", out).exit_code == 0
    # The set lies inside the speech folder, and is not taken for speech.
    assert "144 clips" in attempt(speech, out, "--category", "echo").stdout


def test_resuming_and_extending_give_the_set_of_one_pass(speech, tmp_path):
    whole, pieces = tmp_path / "whole", tmp_path / "pieces"
    generate(speech, whole, "--category=background_noise", "--category=volume")
    generate(speech, pieces, "--category=background_noise", "--max-sources=2")
    assert {row["source_clip_id"] for row in index(pieces)} == {"ann_007", "song (2)"}

    kept, lost, cut = (pieces / row["file_name"] for row in index(pieces)[:3])
    written = kept.stat().st_mtime_ns
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:999])
    (pieces / "metadata.csv").unlink()
    generate(speech, pieces, "--category=volume")
    assert contents(pieces) == contents(whole)
    assert kept.stat().st_mtime_ns == written

    soundfile.write(speech / "ann_007.wav", babble(5, syllables=4), 48_000)
    assert re.search(r"made from other speech.*ann_007", refusal(speech, pieces))
    summary = pieces / "metadata/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade vocaleval"):
        vocaleval.load_dataset("vocalgrad", pieces)


def test_metadata_gives_speakers_and_transcripts_which_stay_text(speech, tmp_path):
    table = tmp_path / "speakers.csv"
    lines = [
        "Title",
        "File;Speaker;Text",
        "ann_007.wav;007;=1+1",
        "",
        'Song\xa0(2);../NA;"a; é"',
    ]
    table.write_text("\r\n".join(lines), encoding="utf-8-sig")
    generate(speech, tmp_path / "set", "--category=volume", "--metadata", table)
    rows = vocaleval.load_dataset("vocalgrad", tmp_path / "set")
    assert set(zip(rows["speaker_id"], rows["source_text"], strict=True)) == {
        ("007", "=1+1"),
        ("../NA", "a; é"),
        ("", ""),  # The table has no row for ann_008, and no speaker called ann.
    }
    assert "'=1+1" in {row["source_text"] for row in index(tmp_path / "set")}
    assert {row["file_name"].count("/") for row in rows} == {2}


def test_refusals(speech, tmp_path):
    out = tmp_path / "set"
    assert "Unknown category 'pitch'" in refusal(speech, out, "--category=pitch")
    assert "is not a folder" in refusal(tmp_path / "absent", out)
    assert "already holds other files" in refusal(speech, speech / "deep")
    (table := tmp_path / "m.csv").write_text("file,speaker\nother.wav,x\n")
    assert "names none of the speech files" in refusal(speech, out, "--metadata", table)
    shutil.copy(speech / "ann_007.wav", speech / "deep")
    assert "would share the id 'ann_007'" in refusal(speech, out)
    silent = tmp_path / "silent"
    silent.mkdir()
    soundfile.write(silent / "a.wav", np.zeros(16_000), 16_000)
    assert re.search(r"None of the .* is usable", refusal(silent, out))
    assert not out.exists()


def test_the_acoustic_baseline_solves_real_speech_that_it_was_not_tuned_on(tmp_path):
    for name in ("p228_016", "p272_219"):  # One trimmed and at 16 kHz, and one neither.
        shutil.copy(shared(f"audio/speech/{name}.flac"), tmp_path)
    rows = list(vocaleval.training_data(tmp_path).take(60))
    assert {row["category"] for row in rows} == set(CATEGORIES)
    result = vocaleval.run("vocalgrad", "baseline:acoustic", data=datasets.Dataset.from_list(rows))
    assert result["vocalgrad"].metrics["accuracy"] >= 0.8
