"""Integer labels. The expected figures are counted by hand."""

import datasets
import evaluate
import numpy as np
import pandas as pd
import pytest
import torch

from vocaleval import InputError

NAMES = ["decrease", "increase"]
# Both increases are right, and one of three decreases.
SAID, GOLD = [1, 1, 1, 1, 0], [1, 1, 0, 0, 0]
ISSUES = ["expression", "phonation", "pitch", "breath", "diction"]


@pytest.fixture
def metric():
    return evaluate.load("vocalgrad_accuracy")


def by_direction(scores):
    return scores["accuracy_up"], scores["accuracy_down"]


@pytest.mark.parametrize(
    "container",
    [list, np.array, torch.tensor, pd.Series, np.uint8, lambda ids: list(torch.tensor(ids))],
)
def test_containers(metric, container):
    given = {"predictions": container(SAID), "references": container(GOLD)}
    assert by_direction(metric.compute(**given, label_names=NAMES)) == (1, 1 / 3)
    assert by_direction(metric.compute(**given, label_names=NAMES[::-1])) == (1 / 3, 1)


@pytest.mark.parametrize(
    "names",
    [
        datasets.ClassLabel(names=NAMES),
        datasets.Sequence(datasets.ClassLabel(names=NAMES)),
        {1: "increase", 0: "decrease"},
        {"1": "increase", "0": "decrease"},
        np.array(NAMES),
        ["Down", "UP"],  # As a reply, "up" would be unparsed.
    ],
)
def test_kinds_of_names(metric, names):
    scores = metric.compute(predictions=SAID, references=GOLD, label_names=names)
    assert by_direction(scores) == (1, 1 / 3)


def test_text_failures_and_rows_mix_with_integers(metric):
    rows = datasets.Dataset.from_dict({"label": [1, 1, 1, 0], "tier": ["a", "a", "b", "b"]})
    scores = metric.compute(
        predictions=["It increases.", "1", None, 0],
        references=rows.with_format("torch"),
        label_names=NAMES,
    )
    assert (scores["n_correct"], scores["n_unparsed"], scores["n_error"]) == (2, 2, 1)
    assert scores["by_tier"]["a"]["accuracy"] == 0.5
    nullable = pd.Series([1, None], dtype="Int64")
    scores = metric.compute(predictions=nullable, references=["up", "up"], label_names=NAMES)
    assert (scores["n_correct"], scores["n_error"]) == (1, 1)


def test_added_integers_wait_for_their_names_and_survive_a_mistake(metric):
    buffer = torch.tensor(SAID[:3])
    metric.add_batch(predictions=buffer, references=np.array(GOLD[:3]))
    buffer.zero_()
    metric.add(prediction=torch.tensor(1), reference=np.int64(0))
    metric.add(prediction=1, reference=1, label_names=NAMES[::-1])
    assert len(metric) == 5
    with pytest.raises(InputError, match=r"need label_names.* 5 rows added earlier are kept"):
        metric.compute()
    with pytest.raises(InputError, match="unknown label 'LABEL_1'"):
        metric.compute(label_names=["LABEL_0", "LABEL_1"])
    scores = metric.compute(label_names=NAMES)
    assert (scores["n_rows"], *by_direction(scores)) == (5, 1, 1 / 3)
    assert len(metric) == 0


def test_combine_takes_names_in_compute_or_from_load(metric):
    combined = evaluate.combine({"a": metric, "b": "vocalgrad_accuracy"})
    combined.add_batch(SAID[:4], GOLD[:4])
    combined.add(SAID[4], GOLD[4])
    scores = combined.compute(label_names=NAMES)
    assert (scores["a_accuracy_down"], scores["b_accuracy_down"]) == (1 / 3, 1 / 3)
    loaded = evaluate.load("vocalgrad_accuracy", label_names=NAMES, flat=True)
    scores = evaluate.combine([loaded]).compute(SAID, GOLD)
    assert scores["confusion_matrix/counts/tp_increase_increase"] == 2


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ([1, 1], [1, -100], r"references\[1\] is -100, which marks padding"),
        ([1, -1], [1, 1], r"predictions\[1\] is -1"),
        ([True], [1], "a bool"),
        ([1], torch.tensor([True]), "a bool"),
        ([1], np.array([1.0]), "a float"),
        (torch.tensor([0.9]), [1], "a float"),
        (np.zeros((1, 2)), [1], r"shape \(1, 2\).*argmax"),
        ([[0.1, 0.9]], [1], "argmax"),
        ([1], torch.tensor([[0, 1]]), r"shape \(1, 2\)"),
        ([1], [[0, 1]], r"unknown label \[0, 1\]"),
        ([[1]], [1], "of type list"),
        ([1, 1], [1, None], r"references\[1\]: unknown label None"),
    ],
)
@pytest.mark.parametrize("names", [NAMES, None])
def test_other_numbers_are_refused_at_once(metric, predictions, references, message, names):
    with pytest.raises(InputError, match=message):
        metric.add_batch(predictions=predictions, references=references, label_names=names)
    assert len(metric) == 0


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (None, r"predictions\[0\] is 1, and integer labels need label_names"),
        (["increase"], "ids from 0 to 0"),
        (["quieter", "louder"], r"label_names\[1\]: unknown label 'louder'"),
        ({"decrease": 0, "increase": 1}, "id2label"),
        (set(NAMES), "in the order of their ids"),
        ("increase", "in the order of their ids"),
        ([], "in the order of their ids"),
    ],
)
def test_names_that_do_not_explain_the_ids(metric, names, message):
    with pytest.raises(InputError, match=message):
        metric.compute(predictions=[1], references=["up"], label_names=names)
    assert len(metric) == 0


def test_emotions():
    scores = evaluate.load("vocalaffect_accuracy").compute(
        predictions=[0, 1, 1], references=[0, 0, 1], label_names=["Sad", "angry", "unused"]
    )
    assert (scores["per_class"]["sad"]["recall"], scores["per_class"]["angry"]["recall"]) == (
        0.5,
        1,
    )


def test_top3():
    metric = evaluate.load("vocalcoach_top3")
    given = {"references": np.array([[0, 1, 2]]), "label_names": ISSUES}
    scores = metric.compute(predictions=torch.tensor([[0, 3, 1]]), **given)
    assert (scores["top1"], scores["f1_at_3"]) == pytest.approx((1, 2 / 3))
    with pytest.raises(InputError, match="one-hot"):
        metric.compute(predictions=[[1, 1, 0, 1, 0]], **given)
    with pytest.raises(InputError, match="argmax"):
        metric.compute(predictions=np.ones((1, 5)), **given)


def test_segments():
    metric = evaluate.load("vocalcoach_segment")
    scores = metric.compute(
        predictions=[1, 2, 3], references=[1, {"labels": [0, 2]}, "PITCH"], label_names=ISSUES
    )
    assert scores["match"] == 2 / 3
    with pytest.raises(InputError, match="one-hot"):
        metric.compute(predictions=[0], references=[[0, 1]], label_names=ISSUES[:2])


def test_a_side_is_a_label_and_a_rating_is_not():
    triplet = {"triplet_id": "t", "reference_orders": [["x", "y", "z"]]}
    pairs = [triplet | {"audio_a_id": a, "audio_b_id": b} for a, b in ("xy", "xz", "yz")]
    given = {"predictions": [1, 1, 0], "label_names": ["B", "A"]}
    scores = evaluate.load("vocalcoach_ranking").compute(references=pairs, **given)
    assert scores["direct_pairwise_accuracy"] == pytest.approx(2 / 3)
    takes = [{"audio_id": name, "triplets": [triplet]} for name in "xyz"]
    with pytest.raises(InputError, match="as a string"):
        evaluate.load("vocalcoach_ranking", "score").compute(references=takes, **given)
