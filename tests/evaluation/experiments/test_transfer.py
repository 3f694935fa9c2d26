"""The transfer matrix: trained on a tiny model, and assessed on scripted replies."""

import csv
import json
import re
from dataclasses import asdict
from statistics import fmean

import pytest

import vocaleval
from support import cli, shared
from support.releases import listener, release_rows, write_release
from support.scripted import twelve_speakers
from support.tiny_models import saved
from vocaleval import Attribute, InputError
from vocaleval.evaluation.benchmarks.vocalgrad import published
from vocaleval.evaluation.experiments.transfer.result import Transfer
from vocaleval.evaluation.experiments.transfer.run import _assessed
from vocaleval.evaluation.result import run_of
from vocaleval.evaluation.training.recipe import Recipe

QUICK = {"steps": 1, "clips_per_step": 2, "limit": 4, "max_new_tokens": 1}
DRIFT = Attribute(
    "drift", lambda x, rate, amount, rng: x + amount, unit="", tiers=(0.01, 0.02, 0.04)
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    saved.save("qwen2_audio", folder := tmp_path_factory.mktemp("tiny"))
    return folder


def written(folder):
    files = (*folder.rglob("*.safetensors"), *folder.rglob("run.json"))
    return {
        "/".join(file.parts[-3:-1]): len(json.loads(file.read_text())["invocations"])
        if file.suffix == ".json"
        else file.stat().st_mtime_ns
        for file in files
    }


def test_a_new_category_trains_and_asks_only_what_is_new(model, speech, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]
    options += ["--model", model, "--speech", speech, "--out", tmp_path]
    shown = cli("transfer", *options, "--category", "volume")
    assert shown.exit_code == 0, shown.output
    assert "Kimi-Audio 7B" in shown.stdout
    folder = tmp_path / "vocalgrad@transfer"
    before = written(folder)

    found = vocaleval.transfer(model, speech, out=tmp_path, category=["volume", DRIFT], **QUICK)
    assert written(folder).items() > before.items()
    assert found.to_pandas()[["trained_on", "tested_on"]].values.tolist() == [
        [row, column] for row in ("volume", "drift") for column in ("volume", "drift")
    ]
    assert Transfer.read(folder / "transfer.json") == found
    assert "no gap can be significant among 4 comparisons" in found.warnings[0]

    record = json.loads((folder / "cells/tuned-volume/drift/run.json").read_text())
    assert record["model"]["name"] == str(folder / "adapters/volume")
    assert record["data"]["location"] == str(folder / "clips/drift")
    with (folder / "clips/drift/metadata.csv").open() as file:
        tested = {row["speaker_id"] for row in csv.DictReader(file)}
    assert len(tested) + found.training_speakers == 5

    who = min({"ann", "bo", "cy", "di"} - tested)
    heard = write_release(tmp_path / "heard", release_rows(["volume"], [(who, f"{who}_002")]))
    with pytest.raises(InputError, match="training data"):
        vocaleval.transfer(model, speech, out=tmp_path, data=heard, **QUICK)


def test_given_clips_and_another_task(model, speech, release, affect, tmp_path):
    options = {"data": release, "category": "echo", "also": f"vocalaffect={affect}"}
    found = vocaleval.transfer(
        model, speech, out=tmp_path / "out", scope="head", **options, **QUICK
    )
    assert [(row["trained_on"], row["tested_on"]) for row in found.other_tasks] == [
        (None, "vocalaffect"),
        ("echo", "vocalaffect"),
    ]
    assert "among 2 comparisons" in found.warnings[0]
    assert [mark["role"] for mark in found.marks] == ["base", "adapter"]
    assert len({(mark["base"], mark["setting"]) for mark in found.marks}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"also": "vocalcoach-claims"}, "needs a judge"),
        ({"category": "voice_pitch"}, "voice_pitch"),
        ({"model": "baseline:majority"}, "cannot be trained"),
    ],
)
def test_bad_input_leaves_nothing_behind(options, message, model, speech, release, tmp_path):
    options = {"model": model, "speech": speech, "data": release} | options
    with pytest.raises(InputError, match=message):
        vocaleval.transfer(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """Each adapter is right on its own category. On the other, one is inverted and one is mute."""
    data = twelve_speakers(tmp_path_factory.mktemp("twelve"), ("volume", "echo"))

    def run(category, reply):
        results = vocaleval.run("vocalgrad", reply, data=data, category=category)
        return run_of(results["vocalgrad"]).open()

    def inverted(request):
        return "decrease" if "increases" in listener(request) else "increase"

    base = [run(category, lambda _: "increase") for category in ("volume", "echo")]
    rows = {
        "volume": [run("volume", listener), run("echo", inverted)],
        "echo": [run("volume", lambda _: "Hm."), run("echo", listener)],
    }
    about = {"signature": "vocalgrad@transfer|scope:all", "recipe": asdict(Recipe(steps=1))}
    return Transfer(**about, training_speakers=2, **_assessed(base, rows))


def test_the_cells_are_tested_against_the_base_together(scripted):
    cells = scripted.to_pandas()
    assert cells.accuracy.tolist() == [1, 0, 0, 1]
    assert cells.difference.tolist() == [0.5, -0.5, -0.5, 0.5]
    assert cells.parsed.tolist() == [1, 1, 0, 1]
    # All twelve speakers agree: two of the 4,096 patterns of signs, in each of four tests.
    assert cells.p_value.tolist() == pytest.approx([4 * 2 / 4096] * 4, rel=0.2)
    for cell in cells.itertuples():
        assert cell.interval[0] <= cell.accuracy <= cell.interval[1]


def test_a_mute_adapter_does_not_look_inverted(scripted):
    ours, theirs = scripted.as_report().plots
    assert [[cell.shade for cell in row] for row in ours.rows.values()] == [[0, 0], [1, -1], [0, 1]]
    assert ours.rows["echo"][0].remark.endswith("0% parsed")
    assert [cell.is_outlined for cell in ours.rows["echo"]] == [False, True]
    assert theirs.rows["echo"][0].text == "1.7%"
    assert "Ryu and Yanaka" in theirs.note


def test_the_published_matrix_is_that_of_the_specification():
    lines = shared("spec/finetuning.md").read_text().splitlines()
    rows = [line.split("|")[1:-1] for line in lines if re.match(r"\|[a-z]+\|\d", line)]
    assert len(rows) == 9
    for (name, *cells), (category, ours) in zip(
        rows, published.TRANSFER.accuracies.items(), strict=True
    ):
        assert category.endswith(name)
        assert [100 * value for value in ours.values()] == pytest.approx(list(map(float, cells)))


def test_the_published_means():
    rows = published.TRANSFER.accuracies
    cells = [v for row, own in rows.items() for c, v in own.items() if c != row]
    assert round(fmean(cells), 3) == 0.509
    (head,) = (s for s in published.PUBLISHED if s.name.startswith("Kimi-Audio 7B, head"))
    assert round(head.metrics["accuracy"], 3) == 0.710
    assert round(head.by_category["speaking_speed"], 3) == 0.732
