"""``--answer choices``: likelihoods of whole answers, and what is reported of them."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import vocaleval
from support import cli, read_rows, tiny_models, write_rows
from support.adapters import inputs_of, request_for
from support.releases import release_rows, row_id
from vocaleval import InputError
from vocaleval.evaluation.core.requests import Answers, ChoiceDecoding
from vocaleval.evaluation.models.registry import get_model
from vocaleval.metrics.choices import choice_metrics


def likelihood(model, processor, request, answer):
    """Read the prompt and the answer in one pass, with no cache."""
    inputs = inputs_of(model, processor, request)
    tokens = processor.tokenizer.encode(answer, add_special_tokens=False)
    added = {"input_ids": tokens, "attention_mask": [1], "token_type_ids": [0]}
    for name in added.keys() & inputs.keys():
        more = torch.tensor(added[name]).expand(1, len(tokens))
        inputs[name] = torch.cat([inputs[name], more], dim=1)
    with torch.no_grad():
        logits = model(**inputs).logits[0, -len(tokens) - 1 : -1]
    return float(logits.log_softmax(-1)[range(len(tokens)), tokens].sum())


@pytest.mark.parametrize("name", tiny_models.FAMILIES)
def test_each_whole_answer_is_scored(name, tmp_path):
    model, processor = tiny_models.build(name, tmp_path)
    answers = Answers(("increase", "incline", "A"))  # Two share their start, and one is a token.
    requests = [
        replace(request_for(seconds, text="Up?" * n, decoding=ChoiceDecoding(0)), answers=answers)
        for n, seconds in enumerate((1, 2.7, 0.5), 1)
    ]
    adapter = get_model(model, processor=processor)
    assert adapter.start(requests[0])["fast_path"] == (name != "gemma3n")
    for request, reply in zip(requests, adapter.generate(requests), strict=True):
        expected = {text: likelihood(model, processor, request, text) for text in answers.choices}
        assert reply.choice_scores == pytest.approx(expected, abs=5e-4)
        assert reply.text == max(expected, key=expected.get)


def test_every_task_with_fixed_answers(qwen, release, affect, singing, tmp_path):
    model, processor = qwen
    data = {"vocalgrad": release, "vocalaffect": affect, "vocalcoach": singing["data"]}
    sizes = {"vocalgrad": 2, "vocalaffect": 7, "vocalcoach-segment": 7, "vocalcoach-pairwise": 2}
    options = singing | {"data": data, "out": tmp_path / "run", "limit": 6, "max_new_tokens": 1}
    results = vocaleval.run("all", model, processor=processor, answer="choices", **options)
    assert "ece" not in results["vocalcoach-top3"].metrics
    assert (tmp_path / "run/vocalcoach-top3").is_dir()
    for task, size in sizes.items():
        folder, result = tmp_path / f"run/{task}@choices", results[task]
        for row in read_rows(folder / "responses.jsonl"):
            assert len(row["choice_scores"]) == size
            assert row["response"] == max(row["choice_scores"], key=row["choice_scores"].get)
        assert 0 <= result.metrics["ece"] <= 1
        assert (result.official, "|decoding:choices|" in result.signature) == (False, True)
        assert result.details.get("n_unparsed", 0) == 0
        assert vocaleval.score(task, folder) == result


def test_a_model_that_always_says_increase_may_still_rank_perfectly(release, tmp_path):
    def row(clip):
        chance = 0.9 if clip["label"] == "increase" else 0.7
        scores = {"increase": math.log(chance) - 5, "decrease": math.log(1 - chance) - 5}
        return {"id": row_id(clip), "response": "increase", "choice_scores": scores}

    path = write_rows(tmp_path / "rows.jsonl", map(row, release_rows()))
    result = json.loads(cli("score", "vocalgrad", path, "--data", release, "--json").stdout)
    expected = {"accuracy": 0.5, "auc": 1, "category_mean_auc": 1, "mean_confidence": 0.8}
    expected["ece"] = (abs(0.9 - 1) + abs(0.7 - 0)) / 2
    assert {key: result["metrics"][key] for key in expected} == pytest.approx(expected)
    assert result["breakdowns"]["by_category"]["echo"]["auc"] == 1
    assert "auc 1.000" in cli("score", "vocalgrad", path, "--data", release).stdout


def test_auc_is_the_rank_statistic_even_where_probabilities_round_to_one():
    random = np.random.default_rng(0)
    right = random.random(200) < 0.4
    odds = np.round(random.normal(right, 1), 1) + 60
    likelihoods = np.stack([np.zeros(200), -odds], axis=1)
    expected = (
        stats.mannwhitneyu(odds[right], odds[~right]).statistic / right.sum() / (~right).sum()
    )
    assert choice_metrics(likelihoods, np.stack([right, ~right], 1))["auc"] == pytest.approx(
        expected
    )
    assert choice_metrics(likelihoods, np.tile([True, False], (200, 1)))["auc"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs likelihoods"),
        ({"answer": "choice"}, "Did you mean 'choices'"),
        ({"task": "vocalcoach-top3"}, "answer= does not apply"),
    ],
)
def test_where_it_cannot_apply(release, options, message):
    given = {"task": "vocalgrad", "model": "baseline:random", "data": release, "answer": "choices"}
    with pytest.raises(InputError, match=message):
        vocaleval.run(**given | options)
