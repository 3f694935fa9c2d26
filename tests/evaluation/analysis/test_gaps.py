"""Gaps between the groups of a breakdown."""

import numpy as np
import pytest
from datasets import Dataset
from scipy import stats

import vocaleval
from vocaleval.evaluation.analysis.gaps import gap_tables
from vocaleval.metrics.uncertainty.gaps import gap

LABELS = ["calm", "angry"]


def regression(values, inside, labels):
    design = np.column_stack([inside, np.eye(labels.max() + 1)[labels]])
    return np.linalg.lstsq(design, values, rcond=None)[0][0]


@pytest.mark.parametrize("is_crossed", [False, True])
def test_the_gap_and_its_jackknife_are_a_regressions(is_crossed):
    random = np.random.default_rng(0)
    owners, labels = random.integers(12, size=600), random.integers(4, size=600)
    inside = random.random(600) < 0.2 + 0.2 * labels if is_crossed else owners < 5
    values = labels / 10 + random.random(12)[owners] * inside + random.random(600) / 10
    found = gap(values, inside, labels, owners)
    assert found.value == pytest.approx(regression(values, inside, labels))
    kept = [owners != at for at in range(12)]
    left_out = np.array([regression(values[k], inside[k], labels[k]) for k in kept])
    assert found.error == pytest.approx(np.sqrt(11 / 12 * ((left_out - found.value) ** 2).sum()))


def test_independent_items_get_about_students_test():
    values = np.random.default_rng(1).normal(0.5, 0.2, 400)
    inside = np.arange(400) < 200
    found = gap(values, inside, np.zeros(400, int), np.arange(400))
    expected = stats.ttest_ind(values[inside], values[~inside])
    assert found.p_value() == pytest.approx(expected.pvalue, abs=0.003)
    assert found.interval(0.05) == pytest.approx(expected.confidence_interval(), abs=0.0003)


def test_two_perfect_groups_still_get_an_interval():
    found = gap(np.ones(40), np.arange(40) < 20, np.zeros(40, int), np.arange(40))
    assert found.p_value() == 1
    assert found.interval(0.05)[1] >= 1 - stats.binomtest(20, 20).proportion_ci().low


def run(rows, make=vocaleval.choice_task, **keys):
    """Run a model that gives each row's ``reply``, which it finds by the length of the audio."""
    data = [
        {k: v for k, v in row.items() if k != "reply"}
        | {"audio": {"array": np.full(1000 + at, 0.1), "sampling_rate": 16_000}}
        for at, row in enumerate(rows)
    ]
    if make is vocaleval.choice_task:
        keys["prompt"] = "Is it {choices}?"
    task = make("calls", Dataset.from_list(data), **{"breakdowns": ["sex"], **keys})
    results = vocaleval.run(task, lambda r: rows[len(r.audio[0].samples) - 1000]["reply"])
    return results["calls"].details


def calls(speakers, reply, clips=8):
    return [
        {"speaker": f"s{s}", "sex": "mf"[s % 2], "label": (label := LABELS[at % 2])}
        | {"reply": reply("mf"[s % 2], label)}
        for s in range(speakers)
        for at in range(clips)
    ]


def deaf_to_women(sex, label):
    return label if sex == "m" else "calm"


def test_a_gap_over_enough_speakers_is_found():
    details = run(calls(12, deaf_to_women))
    (row,) = details["gaps"]
    assert (row["group"], row["against"], row["verdict"]) == ("f", "m", "worse")
    assert (row["gap"], row["items"], row["clusters"]) == (-0.5, 96, 12)
    assert row["interval"][0] < -0.5 < row["interval"][1] < 0
    (table,) = gap_tables(details)
    assert table.sections[0][0][:3] == ["sex: f against m", "-50.0", "-50.0"]


def test_many_clips_of_few_speakers_prove_nothing():
    (row,) = run(calls(4, deaf_to_women, clips=50))["gaps"]
    assert (row["gap"], row["p_value"], row["verdict"]) == (-0.5, None, "too little data to tell")


def test_one_speaker_is_no_group():
    rows = [
        row | {"sex": "f" if row["speaker"] == "s1" else "m"} for row in calls(12, deaf_to_women)
    ]
    assert run(rows)["gaps"][0]["verdict"] == "too little data to tell"


def test_a_mix_of_labels_makes_no_gap():
    rows = calls(20, lambda sex, label: "calm")
    for at, row in enumerate(rows):
        row["label"] = LABELS[(at % 4 == 0) == (row["sex"] == "m")]
    (row,) = run(rows)["gaps"]
    assert (row["raw_gap"], row["gap"], row["verdict"]) == (-0.5, 0, "no clear difference")


def test_groups_with_no_label_in_common():
    rows = [row | {"label": LABELS[row["sex"] == "m"]} for row in calls(12, deaf_to_women)]
    details = run(rows)
    assert (details["gaps"][0]["gap"], details["gaps"][0]["verdict"]) == (
        None,
        "no label in common",
    )
    assert gap_tables(details)[0].sections[0][0][2:5] == ["-", "-", "-"]


def test_all_gaps_are_corrected_together_and_unknown_is_no_group():
    rows = calls(12, deaf_to_women)
    alone = run(rows)["gaps"][0]
    for at, row in enumerate(rows):
        row["line"] = ["mobile", "fixed", "web", "" if at < 48 else "N/A"][at // 2 % 4]
    gaps = run(rows, breakdowns=["sex", "line"])["gaps"]
    assert [row["group"] for row in gaps] == ["f", "fixed", "mobile", "web"]
    assert gaps[0]["p_value"] == pytest.approx(4 * alone["p_value"])
    assert gaps[0]["interval"][0] < alone["interval"][0]
    assert gaps[1]["items"] == 72


def test_a_greater_error_is_worse():
    rows = calls(20, deaf_to_women)
    for at, row in enumerate(rows):
        row["label"] = 2 + at % 2 + at / 10_000  # Mean ratings, no two of them equal.
        row["reply"] = str(2 + at % 2 + (row["sex"] == "f"))
    (row,) = run(rows, vocaleval.rating_task, prompt="Rate it, 1 to 5.", scale=[1, 5])["gaps"]
    assert (row["metric"], row["verdict"]) == ("mae", "worse")
    assert row["gap"] == pytest.approx(1, abs=0.02)
