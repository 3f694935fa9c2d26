import json
import re

import evaluate
import numpy as np
import torch
import transformers

import vocaleval
from support.releases import listener
from vocaleval.metrics.flat import flatten


def test_only_plain_finite_numbers_are_kept():
    kept = {"n": np.int64(3), "a": {"b": np.float32(0.5), "c": {"d": 0}}}
    dropped = {"none": None, "nan": np.nan, "inf": np.inf, "yes": True, "text": "1", "list": [1]}
    flat = flatten(kept | dropped)
    assert flat == {"n": 3, "a/b": 0.5, "a/c/d": 0}
    assert list(map(type, flat.values())) == [int, float, int]


def test_awkward_names_get_distinct_keys_that_mlflow_accepts():
    names = ["B+", "B#", "B_", "a/f1", "a", "", "..", "高兴", "é\n", "\ud83d", "x" * 300, "x" * 301]
    names += list(flatten({"B+": 0}))
    flat = flatten({"per_class": {name: {"f1": at} for at, name in enumerate(names)}})
    assert list(flat.values()) == list(range(len(names)))
    assert [key for key in flat if not re.fullmatch(r"per_class/[\w -]{1,49}/f1", key)] == []
    assert flat["per_class/高兴/f1"] == 7
    assert flatten({"per_class": {"B#": {"f1": 1}}}).items() <= flat.items()


class Echo(torch.nn.Linear):
    def forward(self, scores, labels):
        return {"loss": scores.sum(), "logits": scores}


def test_a_trainer_logs_and_saves_flat_scores(speakers, tmp_path, capsys):
    metric = evaluate.load("vocalaffect_accuracy", label_names=["sad", "happy"], flat=True)
    trainer = transformers.Trainer(
        Echo(1, 1),
        transformers.TrainingArguments(tmp_path / "out", report_to="none", use_cpu=True),
        compute_metrics=lambda p: metric.compute(
            predictions=p.predictions.argmax(-1), references=p.label_ids
        ),
    )
    scores = trainer.evaluate([{"scores": [0.1, 0.9], "labels": label} for label in (1, 1, 1, 0)])
    result = vocaleval.run("vocalgrad", listener, data=speakers)["vocalgrad"]
    for split, flat in (("eval", scores), ("test", result.to_flat_dict())):
        trainer.log_metrics(split, flat)
        trainer.save_metrics(split, flat)
    assert re.search(r"eval_per_class/happy/precision += +0.75", capsys.readouterr().out)
    saved = json.loads((tmp_path / "out/all_results.json").read_text())
    assert saved["eval_accuracy"] == 0.75
    assert (saved["n_rows"], saved["by_category/volume/n_rows"]) == (288, 288)
    assert saved["details/n_failed"] == 0
    assert saved["intervals/accuracy/low"] == result.intervals["accuracy"][0]
