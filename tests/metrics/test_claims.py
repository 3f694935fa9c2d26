"""Claims, verdicts and agreement, against the reference cases and figures worked out by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocaleval
from support import shared
from support.coaching import feedback
from vocaleval.metrics.agreement import agreement
from vocaleval.metrics.vocalcoach import coaching, issues, ranking, verdicts
from vocaleval.metrics.vocalcoach.claims import Claims, Review, claims_of, read_claims
from vocaleval.metrics.vocalcoach.diversity import diversity


def case(name):
    cases = json.loads(shared("cases/vocalcoachbench_cases.json").read_text())["cases"]
    (found,) = [case for case in cases if case["id"] == name]
    return found


def named(*ids):
    return [{"id": name} for name in ids]


def test_reference_id_repair_and_targets():
    repair, targets = case("claims_id_repair"), case("claims_targets")
    kept = read_claims(repair["input"]).diagnoses
    assert {"ids": [c["id"] for c in kept], "texts": [c["text"] for c in kept]} == repair[
        "expected"
    ]
    advice = read_claims(targets["input"]).prescriptions
    assert {c["id"]: c["target_diagnosis_id"] for c in advice} == targets["expected"]


def test_reference_validation():
    given = case("judge_validation")
    experts, diagnoses = named(*given["gt_ids"]), named(*given["model_ids"])
    found = [verdicts.diagnosis_faults(e["input"], experts, diagnoses) for e in given["examples"]]
    assert found == [example["expected"] for example in given["examples"]]


def test_reference_aggregation():
    given = case("claims_aggregate")
    reviews = [
        Review(
            row["sample_id"],
            "same_song",
            named(*(j["gt_id"] for j in row["diagnosis"])),
            None,
            Claims([], [{"id": p, "target_diagnosis_id": d} for p, d in row["targets"].items()]),
            row["diagnosis"],
            [{"prescription_id": p, "label": label} for p, label in row["correction"].items()],
        )
        for row in given["input"]
    ]
    scores = coaching.scores(reviews)
    assert {key: scores[key] for key in given["expected"]} == given["expected"]
    assert (scores["contradiction_rate"], scores["vocally_inappropriate_rate"]) == (1 / 8, 1 / 4)


ONE = feedback(("flat", "hum"))


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        (ONE, 1),
        (f"```JSON\n{ONE}\n```", 1),
        (f"Sure! {ONE} Bye.", 1),
        (f"[{ONE}]", 0),
        (ONE[:-2], 0),
        (None, 0),
    ],
)
def test_only_an_object_has_claims(reply, count):
    assert len(claims_of(reply, "main").diagnoses) == count


def test_a_repaired_id_never_takes_one_that_the_model_used():
    entries = [{"id": True, "text": "a"}, {"id": "__eval_diagnosis_1", "text": " b "}]
    kept = read_claims({"diagnosis_claims": entries}).diagnoses
    assert [(c["id"], c["text"]) for c in kept] == [
        ("__eval_diagnosis_1_2", "a"),
        ("__eval_diagnosis_1", "b"),
    ]


@pytest.mark.parametrize(
    ("judgments", "faults"),
    [
        ({}, ["not_judgment_object"]),
        (["VALID"], ["non_object_judgment"]),
        ([{"prescription_id": 1}], ["non_string_id"]),
        ([{"prescription_id": "p1", "label": "WEAK"}] * 2, ["duplicate_ids"]),
        ([{"prescription_id": "p1", "label": ["WEAK"]}], ["invalid_label"]),
        ([], ["missing_or_extra_ids"]),
    ],
)
def test_faults_of_a_verdict_on_corrections(judgments, faults):
    assert verdicts.correction_faults({"judgments": judgments}, named("p1")) == faults


VALUES = st.sampled_from([None, "", "d1", "p1", "P2", 1, True, [], {"a": 1}, " x "])
KEYS = st.sampled_from(["id", "text", "claim", "category", "target_diagnosis_id"])
LISTS = st.lists(st.dictionaries(KEYS, VALUES) | VALUES, max_size=9) | VALUES


@given(LISTS, LISTS)
def test_any_document_gives_distinct_ids_and_survives_storage(diagnoses, prescriptions):
    claims = read_claims({"diagnosis_claims": diagnoses, "prescription_claims": prescriptions})
    for kept in (claims.diagnoses, claims.prescriptions):
        assert len({claim["id"] for claim in kept}) == len(kept) <= 5
    assert read_claims(json.loads(json.dumps(claims.document()))) == claims


def test_diversity():
    texts = [
        "Flat at 0:12.",
        "flat at 0:12",
        "Flat at 1:05!",
        'Mumbles "grace".',
        "Mumbles 'sweet'",
    ]
    texts += ["Don't rush, it's late", "b", "c", "d"]
    found = diversity([claims_of(feedback((text, "Hum.")), "main") for text in texts])
    assert (found["diagnoses"]["unique_rate"], found["diagnoses"]["top5_coverage"]) == (
        8 / 9,
        8 / 9,
    )
    assert found["diagnoses"]["templates"][:2] == [
        {"text": "flat at #", "count": 3},
        {"text": "mumbles #", "count": 2},
    ]
    assert found["corrections"]["unique_rate"] == 1 / 9
    assert diversity([Claims()])["diagnoses"]["unique_rate"] is None


def test_kappa():
    # Observed 35/50; by chance (25 * 30 + 25 * 20) / 2500 = 0.5; so (0.7 - 0.5) / 0.5.
    pairs = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    found = agreement(pairs, "yn")
    assert found["agreement"] == 0.7
    assert found["kappa"] == pytest.approx(0.4)
    assert found["confusion_matrix"]["counts"] == [[20, 5], [10, 15]]
    assert agreement([("y", "y")] * 3, "yn")["kappa"] is None


def test_agreement_between_experts():
    one, other = ["BREATH", "PITCH", "DICTION"], ["BREATH", "TECHNIQUE", "VOCALIZATION"]
    found = issues.top3_agreement([[one, other], [one, one, one], [other]])
    assert (found["n"], found["f1_at_3"], found["parent_f1"]) == pytest.approx((2, 2 / 3, 3 / 4))
    found = ranking.expert_agreement([["abc", "acb"], ["abc", "cba"], ["abc"]])
    assert (found["pairwise_accuracy"], found["kendall_tau"]) == pytest.approx((1 / 3, -1 / 3))


def test_segment_consensus():
    marks = [
        ("a", 0.0, 0.7, ["PITCH", "PHONATION"]),
        ("b", 0.4, 1.0, "tone"),  # With the first, exactly 0.3.
        ("b", 0.0, 0.7, ["BREATH"]),
        ("c", 0.5, 2.1, ["VOCALIZATION"]),  # With the second, 0.5 / 1.7.
        ("a", 0.0, 0.6, ["PITCH"]),
    ]
    rows = [
        dict(zip(("annotator_id", "start", "end", "issues"), m, strict=True), recording_id="r")
        for m in marks
    ]
    (event,) = vocaleval.segment_consensus(rows)
    assert (event["consensus_issues"], event["overlap_start"], event["overlap_end"]) == (
        ["VOCALIZATION"],
        0.4,
        0.7,
    )
    assert len(vocaleval.segment_consensus(rows, min_iou=0.29)) == 2
    with pytest.raises(vocaleval.InputError, match=r"annotations\[1\] runs from 3 to 0.7"):
        vocaleval.segment_consensus([rows[0], rows[0] | {"start": 3}])
