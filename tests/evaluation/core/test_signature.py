"""``Signature`` is a value, and its fields tell apart whatever a model heard differently."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocaleval
from vocaleval.evaluation.core.requests import MISSING_AUDIO, Response
from vocaleval.evaluation.core.signature import Signature, heard_fields, replies_field

TEXT = "vocalgrad|items:all|prompt:official"


def test_text_is_read_into_a_name_and_fields():
    assert Signature.parse(TEXT) == Signature("vocalgrad", {"items": "all", "prompt": "official"})


def test_signing_adds_the_version_and_leaves_out_only_none():
    signature = Signature.of("task", {"seed": 0, "judge": None, "items": "all"})
    assert str(signature) == f"task|seed:0|items:all|version:{vocaleval.__version__}"


@given(st.text(st.sampled_from("ab:|= \n,é")))
def test_any_value_survives_being_stored(value):
    signature = Signature.of("task", {"unit": value, "items": "all"})
    assert Signature.parse(str(signature)) == signature


def test_the_order_of_fields_does_not_matter():
    assert Signature.parse(TEXT) == Signature.parse("vocalgrad|prompt:official|items:all")


def test_equal_signatures_are_one_key():
    texts = (TEXT, "vocalgrad|prompt:official|items:all", "vocalgrad|items:all")
    assert len(set(map(Signature.parse, texts))) == 2


@pytest.mark.parametrize(
    "other", ["vocalaffect|items:all|prompt:official", "vocalgrad|items:all", f"{TEXT}|seed:1"]
)
def test_another_name_or_field_is_another_signature(other):
    assert Signature.parse(other) != Signature.parse(TEXT)


def test_differences_include_a_field_that_one_side_lacks():
    first, second = Signature.parse("t|a:1|b:2|c:3"), Signature.parse("t|b:2|c:4|d:5")
    assert first.differences(second) == ["a", "c", "d"]


def test_dropping_a_field_leaves_the_original_whole():
    signature = Signature.parse(TEXT)
    assert str(signature.without("items", "seed")) == "vocalgrad|prompt:official"
    assert str(signature) == TEXT


@pytest.mark.parametrize(
    ("answered", "is_partial", "field", "flags"),
    [
        (4, False, "", (False, False)),
        (4, True, "", (False, False)),
        (3, False, "incomplete-3-of-4", (True, False)),
        (3, True, "partial-3-of-4", (False, True)),
    ],
)
def test_missing_replies_are_signed(answered, is_partial, field, flags):
    signature = Signature.of("task", {"replies": replies_field(answered, 4, is_partial)})
    assert signature.get("replies") == field
    assert (signature.is_incomplete, signature.is_partial) == flags


def row(name, **changes):
    whole = dict.fromkeys(("audio_seconds", "supplied_seconds", "heard_seconds"), 40.0)
    return replace(Response(name, "up", audio_hash=f"hash of {name}", **whole), **changes)


ROWS = [row("a"), row("b")]


@pytest.mark.parametrize(
    "rows",
    [
        [row("a"), row("b", audio_hash="noisy")],
        [row("a"), row("b", spans=[[0.0, 1.0]])],
        [row("a", audio_hash="hash of b"), row("b", audio_hash="hash of a")],
        [row("a")],
    ],
    ids=["other audio", "a segment", "swapped", "fewer"],
)
def test_other_audio_has_another_hash(rows):
    assert heard_fields(rows)["clips"] != heard_fields(ROWS)["clips"]


@pytest.mark.parametrize(
    "rows",
    [ROWS[::-1], [row("a", response="down"), row("b")], [*ROWS, row("c", error="Timed out")]],
    ids=["another order", "another reply", "a failed request"],
)
def test_the_same_audio_has_the_same_fields(rows):
    assert heard_fields(rows) == heard_fields(ROWS)


def test_rows_from_another_tool_claim_no_audio():
    assert heard_fields([Response("a", "up")])["clips"] is None


@pytest.mark.parametrize(
    ("rows", "audio"),
    [
        (ROWS, "full"),
        ([row("a", supplied_seconds=30.0, heard_seconds=30.0)], "full"),  # The protocol's own crop.
        ([row("a", heard_seconds=30.0), row("b", heard_seconds=25.0)], "cut-2-to-55s"),
        ([row("a"), Response("b", None, "No file", finish_reason=MISSING_AUDIO)], "missing-1"),
        ([row("a", joined=True), row("b", heard_seconds=30.0)], "cut-1-to-30s,joined-1"),
    ],
)
def test_how_much_was_heard(rows, audio):
    assert heard_fields(rows)["audio"] == audio


def test_doubtful_replies_are_counted():
    assert heard_fields(ROWS)["doubtful"] is None
    assert heard_fields([row("a", caveat="Perhaps cut."), row("b")])["doubtful"] == "1"
