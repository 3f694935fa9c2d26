"""The training stream, and sets with splits."""

import csv
import json
import re
from itertools import islice

import datasets
import numpy as np
import pytest
import soundfile
import torch
from datasets.distributed import split_dataset_by_node

import vocaleval
from support import cli
from support.releases import official_prompt
from vocaleval import InputError


def stream(speech, **options):
    return vocaleval.training_data(speech, **{"category": "volume"} | options)


def ids(rows, count):
    return [row["id"] for row in islice(rows, count)]


def test_examples_are_the_generators_own_clips(speech, tmp_path):
    cli(
        "data",
        "generate",
        "vocalgrad",
        "--speech",
        speech,
        "--out",
        tmp_path,
        "--category",
        "volume",
    )
    rows = list(stream(speech).take(4 * 24))
    for row in rows:
        (path,) = tmp_path.rglob(
            f"volume__{row['speaker_id']}_01__{row['id'].split('__', 2)[2]}.wav"
        )
        np.testing.assert_array_equal(
            vocaleval.read_audio(row["audio"]), vocaleval.read_audio(path)
        )
        assert row["label"] == {"up": "increase", "down": "decrease"}[row["direction"]]
        assert row["prompt"] == official_prompt("volume")
    assert len({row["audio"]["bytes"] for row in rows}) == 4 * 24


def test_it_is_seeded_and_resumes_at_every_position(speech):
    expected = ids(stream(speech), 14)
    assert expected == ids(stream(speech), 14) != ids(stream(speech, seed=1), 14)
    for done in (1, 2, 9):
        first, second = stream(speech), stream(speech)
        ids(first, done)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert ids(second, 14 - done) == expected[done:]


def test_varied_prompts_change_nothing_else(speech):
    varied = list(stream(speech, vary_wording=True, vary_order=True).take(40))
    prompts = [row["prompt"] for row in varied]
    assert [row | {"prompt": official_prompt("volume")} for row in varied] == list(
        stream(speech).take(40)
    )
    assert prompts[::2] == prompts[1::2]
    assert len(set(prompts)) > 10
    orders = {tuple(re.findall("increase|decrease|volume", prompt)) for prompt in prompts}
    assert orders == {
        ("volume", "increase", "decrease", "increase", "decrease"),
        ("volume", "decrease", "increase", "decrease", "increase"),
    }


def test_the_order_and_the_wording_vary_apart(speech):
    def prompts(**options):
        return {row["prompt"] for row in stream(speech, **options).take(16)}

    swapped = (
        "Does the volume decrease or increase over time?\n\n"
        'Answer with only one word: "decrease" or "increase".'
    )
    assert prompts(vary_order=True) == {official_prompt("volume"), swapped}
    reworded = prompts(vary_wording=True)
    assert len(reworded) > 2
    assert all(prompt.index("increase") < prompt.index("decrease") for prompt in reworded)


def test_varied_prompts_resume_and_divide(speech):
    def varied():
        return stream(speech, vary_wording=True, vary_order=True)

    whole, first, second = list(varied().take(8)), varied(), varied()
    ids(first, 3)
    second.load_state_dict(first.state_dict())
    assert list(islice(second, 5)) == whole[3:]
    assert list(split_dataset_by_node(varied(), 1, 2).take(4)) == whole[2:4] + whole[6:]


def test_workers_and_ranks_divide_it(speech, monkeypatch):
    def loaded(rows):
        return ids(torch.utils.data.DataLoader(rows, batch_size=None, num_workers=2), 8)

    whole = sorted(ids(stream(speech), 24))
    parts = [loaded(split_dataset_by_node(stream(speech), rank, 3)) for rank in range(3)]
    assert sorted(name for part in parts for name in part) == whole
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank, part in enumerate(parts):
        monkeypatch.setenv("RANK", str(rank))
        assert loaded(stream(speech)) == part


def as_dataset(speech):
    paths = sorted(speech.iterdir())
    audio = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    return datasets.Dataset.from_dict({"audio": audio}).cast_column("audio", datasets.Audio())


def as_arrays(speech):
    rows = [
        {
            "sound": {"array": soundfile.read(path)[0], "sampling_rate": 48_000},
            "Speaker": path.stem[:-4],
        }
        for path in sorted(speech.iterdir())
    ]
    return datasets.Dataset.from_list(rows)


@pytest.mark.parametrize(
    "kind", [str, as_dataset, as_arrays, lambda s: as_dataset(s).to_iterable_dataset()]
)
def test_any_speech_serves_and_test_speakers_are_left_out(speech, kind, caplog):
    def speakers(**options):
        column = "sound" if kind is as_arrays else "audio"
        return {
            row["speaker_id"]
            for row in stream(kind(speech), audio_column=column, **options).take(20)
        }

    assert speakers() == {"ann", "bo", "cy", "di"}
    assert "test speakers" in caplog.text
    assert "p226" in speakers(include_test_speakers=True)


def test_crops_synthetic_voices_and_unusable_files(tmp_path, caplog):
    (tmp_path / "bad_1.wav").write_text("not audio")
    rows = list(stream(tmp_path, synthetic_voices=1, max_seconds=1.5).take(6))
    assert {len(vocaleval.read_audio(row["audio"])) for row in rows} == {72_000}
    assert caplog.text.count("Skipped") == 1
    with pytest.raises(InputError, match="None of the speech is usable"):
        next(iter(stream(tmp_path)))
    with pytest.raises(InputError, match="one split of a dataset"):
        stream(datasets.DatasetDict())


def test_splits_share_no_speaker(speech, tmp_path):
    def split(out, *more):
        options = ("--speech", speech, "--category", "volume", "--splits", "--out", out, *more)
        done, found = cli("data", "generate", "vocalgrad", *options), {}
        for name in ("train", "validation", "test"):
            rows = list(csv.DictReader((out / name / "metadata.csv").read_text().splitlines()))
            assert {row["split"] for row in rows} == {name}
            found[name] = {row["speaker_id"] for row in rows}
        assert sorted(name for part in found.values() for name in part) == [
            "ann",
            "bo",
            "cy",
            "di",
            "p226",
        ]
        return found, done.stderr

    found, said = split(tmp_path / "held")
    assert (found["test"], len(found["validation"]), "(p226)" in said) == ({"p226"}, 1, True)
    assert split(tmp_path / "held")[0] == found
    assert "test speakers" not in split(tmp_path / "mixed", "--include-test-speakers")[1]


def test_the_usual_operations_of_datasets_work_on_it(speech):
    rows = stream(speech).shuffle(seed=0, buffer_size=4).map(lambda row: {"n": len(row["label"])})
    taken = list(rows.filter(lambda row: row["direction"] == "up").skip(1).take(5))
    assert ({row["n"] for row in taken}, len({row["id"] for row in taken})) == ({8}, 5)
