"""Direction alignment, and the figure that sets a probe beside its base model and its adapters."""

import csv
import json
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import soundfile
import torch
from scipy.spatial import distance

import vocaleval
from support import saving, tiny_models
from support.adapters import inputs_of
from support.releases import official_prompt, release_rows, write_csv
from support.tiny_models import saved
from vocaleval.evaluation.core.layers import Site
from vocaleval.evaluation.experiments.probe.alignment import alignment_of
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders.audio import Clip

CATEGORIES = ("volume", "echo", "voice_pitch")
QUICK = {"max_new_tokens": 1, "fast_path": False, "batch_size": 1}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A tiny model, its adapter, and clips. One source has more pairs, and one clip no twin."""
    home = tmp_path_factory.mktemp("alignment")
    model, processor = saved.save("qwen2_audio", home / "base")
    saving.adapter(model, processor, home / "adapter")
    saved.edit_json(
        home / "adapter/adapter_config.json", base_model_name_or_path=str(home / "base")
    )
    kept = {"a": 6, "b": 2, "c": 3}
    rows = [
        row
        for category in CATEGORIES
        for who, count in kept.items()
        for row in release_rows([category], [(f"{who}_01", f"{who}_007")])[:count]
    ]
    write_csv(home / "data/metadata.csv", rows)
    (home / "data/audio/00000").mkdir(parents=True)
    for seed, row in enumerate(rows):
        random = np.random.default_rng(seed)
        tone = np.sin(np.arange(16_000) * random.uniform(0.05, 2)) * random.uniform(0.01, 0.5)
        soundfile.write(home / "data" / row["file_name"], tone, 16_000)
    return home


@pytest.fixture(scope="module")
def found(home):
    options = {"data": home / "data", "out": home / "probe", "segments": 1, **QUICK}
    return vocaleval.probe("vocalgrad", home / "base", **options)


def first_layer_state(model, processor, category, path):
    clip = Clip(*soundfile.read(path, dtype="float32"))
    inputs = inputs_of(
        model, processor, replace(saved.REQUEST, parts=(official_prompt(category), clip))
    )
    with torch.no_grad():
        return model(**inputs, output_hidden_states=True).hidden_states[1][0, -1].double().numpy()


def test_the_cosines_are_those_of_the_librarys_own_hidden_states(home, found):
    model, processor = tiny_models.build("qwen2_audio", home)
    clips = pandas.read_csv(home / "data/metadata.csv")
    states = pandas.DataFrame(
        first_layer_state(model, processor, clip.category, home / "data" / clip.file_name)
        for clip in clips.itertuples()
    ).set_index([clips[name] for name in ("direction", "category", "speaker_id", "curve")])
    differences = (states.loc["up"] - states.loc["down"]).dropna()
    means = differences.groupby(["category", "speaker_id"]).mean().groupby("category").mean()
    expected = {
        frozenset(pair): 1 - distance.cosine(*means.loc[list(pair)].to_numpy())
        for pair in combinations(CATEGORIES, 2)
    }
    rows = [row for row in found.alignment if row["layer"] == 1]
    cosines = {frozenset((row["first"], row["second"])): row["cosine"] for row in rows}
    assert cosines == pytest.approx(expected, abs=0.01)
    assert {row["pairs"] for row in rows} == {5}
    curve = next(plot for plot in found.as_report().plots if plot.title == "direction alignment")
    mean = np.mean(np.abs(list(expected.values())))
    assert curve.series[0].points[0].y == pytest.approx(mean, abs=0.01)


def test_the_few_pairs_of_a_sample_give_no_alignment():
    task = get_task("vocalgrad")
    sample = task.sampling.select(task.dataset.load(None, False).items, 1728)
    categories = {c: [i for i in sample if i.columns["category"] == c] for c in CATEGORIES}
    clips = SimpleNamespace(store=SimpleNamespace(sites=[Site("decoder_answer", 1)]))
    assert alignment_of(clips, categories) == []


def test_a_probe_that_was_stored_without_alignment_opens(home, found, tmp_path):
    document = {k: v for k, v in found.to_dict().items() if k not in ("alignment", "marks")}
    (tmp_path / "probe.json").write_text(json.dumps(document))
    report = type(found).read(tmp_path / "probe.json").as_report()
    assert [plot.title for plot in report.plots] == list(CATEGORIES)


def test_base_probe_and_adapter_stand_side_by_side_on_the_same_clips(home, found, tmp_path):
    options = {"data": home / "data", "out": tmp_path / "tuned", "category": "echo", **QUICK}
    tuned = vocaleval.run("vocalgrad", home / "adapter", **options)["vocalgrad"]
    vocaleval.report([home / "probe", tmp_path / "tuned"], figures=tmp_path / "figures")
    (figure,) = (tmp_path / "figures").glob("side-by-side*.csv")
    with figure.open() as file:
        bars = {row["name"]: float(row["value"]) for row in csv.DictReader(file)}
    (echo,) = (verdict for verdict in found.verdicts if verdict["category"] == "echo")
    assert bars == {
        "echo: base": echo["own_accuracy"],
        "echo: probe": echo["best_accuracy"],
        "echo: adapter": tuned.metrics["accuracy"],
    }


@pytest.mark.parametrize("change", [{"limit": 6}, {"answer": "choices"}])
def test_an_adapter_that_was_tested_otherwise_is_kept_apart(change, home, found, tmp_path):
    options = {"data": home / "data", "out": tmp_path / "tuned", "category": "echo", **QUICK}
    vocaleval.run("vocalgrad", home / "adapter", **options | change)
    page = vocaleval.report([home / "probe", tmp_path / "tuned"], tmp_path / "p.html", audio=False)
    assert 'id="side-by-side"' not in page.read_text()
    assert "is not shown beside its probes and adapters" in page.read_text()
    assert "direction alignment" in page.read_text()
