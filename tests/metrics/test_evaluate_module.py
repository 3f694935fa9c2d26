import json

import evaluate
import numpy as np
import pandas as pd
import pytest

import vocaleval
from support import ROOT, python

UP, DOWN = "increase", "decrease"


@pytest.fixture
def metric(tmp_path):
    return evaluate.load("vocalgrad_accuracy", cache_dir=str(tmp_path))


@pytest.mark.parametrize("position", range(3))
def test_none_is_a_failure_in_any_row(metric, position):
    predictions = [UP] * 3
    predictions[position] = None
    result = metric.compute(predictions=predictions, references=[UP] * 3)
    assert (result["accuracy"], result["n_error"]) == (2 / 3, 1)
    assert metric.name == "vocalgrad_accuracy"
    assert "by_category" not in result


def test_add_add_batch_and_compute_accumulate_and_then_reset(metric):
    metric.add(prediction=None, reference=UP)
    metric.add_batch(predictions=[], references=[])
    metric.add_batch(predictions=[UP, UP], references=["up", {"label": DOWN, "tier": "low"}])
    result = metric.compute(predictions=["half \ud83d decrease"], references=[DOWN])
    assert (result["n_rows"], result["n_correct"]) == (4, 2)
    assert {k: v["n_rows"] for k, v in result["by_tier"].items()} == {"unknown": 3, "low": 1}
    metric.add(prediction=UP, reference=UP)
    assert metric.compute()["n_rows"] == 1


def test_the_loaders_rows_add_the_breakdowns(metric, release):
    rows = vocaleval.load_dataset("vocalgrad", release)
    predictions = [row["label"] if row["category"] == "echo" else UP for row in rows]
    result = metric.compute(predictions=predictions, references=rows)

    def accuracies(key):
        return {name: part["accuracy"] for name, part in result[key].items()}

    assert accuracies("by_category") == {"volume": 0.5, "echo": 1.0}
    assert accuracies("by_direction") == {"up": 1.0, "down": 0.5}
    assert list(accuracies("by_tier").values()) == [0.75] * 3
    assert list(accuracies("by_curve").values()) == [0.75] * 4


def test_arrays_and_series(metric):
    result = metric.compute(
        predictions=pd.Series([UP, None, DOWN], index=[7, 8, 9]), references=np.array([UP] * 3)
    )
    assert (result["n_correct"], result["n_error"]) == (1, 1)


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("yes", [UP] * 3, "predictions must be a list"),
        ([UP], UP, "references must be a list"),
        ([UP], {"label": [UP]}, "references must be a list"),
        ([UP], pd.DataFrame({"label": [UP]}), "references must be a list"),
        ([UP], None, "references must be a list"),
        ([UP, UP], [UP], "2 predictions and 1 references"),
        ([UP, 1], [UP, UP], r"predictions\[1\] is 1"),
        ([UP, float("nan")], [UP, UP], r"predictions\[1\] is nan"),
        ([UP, UP], [UP, "louder"], r"references\[1\]: unknown label 'louder'"),
        ([UP, UP], [UP, 1], r"references\[1\] is 1, and integer labels need label_names"),
        ([UP, UP], [{"label": UP}, {"tier": "low"}], r"references\[1\] has no 'label'"),
        ([UP], [{"label": UP, "tier": 3}], "tier is 3"),
        ([], [], "nothing to score"),
    ],
)
def test_wrong_input_is_refused_and_leaves_nothing_behind(metric, predictions, references, message):
    with pytest.raises(ValueError, match=message):
        metric.compute(predictions=predictions, references=references)
    assert metric.compute(predictions=[UP], references=[UP])["n_rows"] == 1


def test_add_checks_its_input(metric):
    with pytest.raises(ValueError, match="prediction is"):
        metric.add(prediction=[UP], reference=UP)
    with pytest.raises(ValueError, match="needs prediction"):
        metric.add(reference=UP)


def test_combine(metric):
    combined = evaluate.combine({"a": "vocalgrad_accuracy", "b": metric})
    combined.add(None, UP)
    combined.add_batch([UP, DOWN], [UP, DOWN])
    result = combined.compute()
    assert result["a_accuracy"] == result["b_accuracy"] == 2 / 3


CLUSTER_JOB = """
import json, multiprocessing, sys, evaluate
def job(rank):
    def load(name):
        return evaluate.load("vocalgrad_accuracy", num_process=2, process_id=rank,
                             experiment_id=name, cache_dir=sys.argv[1])
    said, gold = [["increase"], [None, "decrease"]][rank], ["up"] * (rank + 1)
    rows = dict(predictions=said, references=gold)
    results = [load("one").compute(**rows), evaluate.combine([load("two")]).compute(**rows)]
    ids = load("three")  # Each process reads its integers by its own names.
    ids.add_batch(predictions=[[0], [None, 0]][rank], references=gold)
    results.append(ids.compute(label_names=[["up", "down"], ["down", "up"]][rank], flat=True))
    return [result and result["accuracy"] for result in results]
with multiprocessing.get_context("fork").Pool(2) as pool:  # So that evaluate is imported once.
    print(json.dumps(pool.map(job, range(2))))
"""


def test_two_processes_of_a_cluster_job(tmp_path):
    done = python("-c", CLUSTER_JOB, tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[1 / 3] * 3, [None, {}, None]]


def test_loading_by_path_and_the_card():
    folder = ROOT / "metrics" / "vocalgrad_accuracy"
    result = evaluate.load(str(folder)).compute(predictions=[UP], references=[UP])
    card = (folder / "README.md").read_text()
    assert [key for key in result if f"`{key}`" not in card] == []
