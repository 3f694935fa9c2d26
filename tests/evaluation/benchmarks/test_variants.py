"""VocalGrad's further protocols."""

import hashlib
import json
import random
from statistics import fmean

import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, read_rows, write_rows
from support.releases import CATEGORIES, listener, release_rows, write_release
from vocaleval import InputError


@pytest.fixture(scope="module")
def sets(speech, tmp_path_factory):
    out = tmp_path_factory.mktemp("sets")
    cli(
        "data",
        "generate",
        "vocalgrad",
        "--speech",
        speech,
        "--category",
        "volume",
        "--splits",
        "--out",
        out,
    )
    return out


def run(variant, data, model=listener, **options):
    requests = []
    asked = lambda request: requests.append(request) or model(request)  # noqa: E731
    return vocaleval.run("vocalgrad", asked, data=data, variant=variant, **options)[
        "vocalgrad"
    ], requests


def last_clip(request):
    first, last = np.array_split(request.audio[-1].samples, 2)
    return "increase" if last.std() > first.std() else "decrease"


UP_DOWN = '"increase" or "decrease"'
REFERENCE = "Does the volume of this audio clip increase or decrease over time?"
WORDINGS = {
    "order-swap": ("Does the volume decrease or increase over time?", '"decrease" or "increase"'),
    "audio-reference": (REFERENCE, UP_DOWN),
    "audio-first": ("Does the volume increase or decrease over time?", UP_DOWN),
    "ternary": ("How does the volume vary with time?", '"increase", "decrease" or "constant"'),
    "variation-detection": ("Does the volume vary with time?", '"yes" or "no"'),
    "source-bias": ("Does the volume increase or decrease over time?", UP_DOWN),
    "paraphrases": ("Does the loudness rise or fall as the audio progresses?", '"rise" or "fall"'),
    "cross-attribute": ("Does the voice pitch increase or decrease over time?", UP_DOWN),
    "few-shot": (REFERENCE, UP_DOWN),
}


@pytest.mark.parametrize("variant", WORDINGS)
def test_each_is_worded_stored_rescored_and_shown(variant, sets, tmp_path):
    question, words = WORDINGS[variant]
    prompt = f"{question}\n\nAnswer with only one word: {words}."
    result, requests = run(variant, sets / "test", last_clip, out=tmp_path / "run")
    assert any(request.text.endswith(prompt) for request in requests)
    assert isinstance(requests[0].parts[0], str) == (variant != "audio-first")
    assert (result.official, f"|variant:{variant}|" in result.signature) == (False, True)
    assert (tmp_path / f"run/vocalgrad@{variant}/results.json").is_file()
    assert vocaleval.score("vocalgrad", tmp_path / "run") == result
    assert f"vocalgrad {variant}:" in cli("score", "vocalgrad", tmp_path / "run").stdout
    assert cli("report", tmp_path / "run", "--out", tmp_path / "r.html").exit_code == 0
    page = (tmp_path / "r.html").read_text()
    assert "data:audio/" in page
    assert f"vocalgrad, {variant} protocol" in page
    assert "Kimi" not in page
    assert ("Cross-attribute accuracy" in page) == (variant == "cross-attribute")

    paths = json.loads(cli("export", tmp_path / "run", "--out", tmp_path / "x", "--json").stdout)[
        "files"
    ]
    for given in (paths, tmp_path / "x"):
        again = vocaleval.score("vocalgrad", given, sets / "test", variant=variant)
        assert again.metrics == result.metrics
        assert again.signature == result.signature


def test_paraphrases_take_their_own_words(tmp_path):
    data = write_release(tmp_path, release_rows(("voice_pitch", "echo"))[::2][:30])
    result, requests = run("paraphrases", data, lambda r: r.text.split('"')[1].upper())
    assert len(requests) == 3 * 24
    assert {
        name: s["accuracy"] for name, s in result.breakdowns["by_prompt_variant"].items()
    } == dict.fromkeys(("tone_rise_fall", "frequency_upward_downward", "frequency_rise_decline"), 1)


def test_ternary_and_variation_are_scored_by_macro_f1(sets):
    # Twelve clips rise and twelve fall, and their one source does neither.
    result, _ = run("ternary", sets / "test", lambda _: "It increases, not constant.")
    assert result.metrics["macro_f1"] == pytest.approx((2 * 12 / (25 + 12) + 0 + 0) / 3)
    result, requests = run("variation", sets / "test", lambda _: "Yes")
    assert (result.metrics["macro_f1"], len(requests)) == (
        pytest.approx((2 * 24 / (25 + 24) + 0) / 2),
        25,
    )
    result, requests = run("variation", sets / "test", lambda _: "Maybe")
    assert (result.metrics["n_unparsed"], len(requests)) == (25, 50)


def test_a_file_without_ids_weighs_categories_equally(tmp_path):
    rows = [
        ("volume", "up", "increase"),
        ("volume", "down", "hm"),
        ("volume", "constant", "constant"),
        ("echo", "up", "increases"),
    ]
    path = write_rows(
        tmp_path / "r.jsonl",
        [
            {"category": c, "gold_label": g, "raw_response": r, "sample_origin": "x"}
            for c, g, r in rows
        ],
    )
    assert vocaleval.score("vocalgrad", path, variant="ternary").metrics[
        "macro_f1"
    ] == pytest.approx((2 / 3 + 1) / 2)


def test_source_bias_plays_the_speech_unchanged(sets, speech):
    result, requests = run(
        "source-bias",
        sets / "test",
        lambda r: "increase" if r.decoding.max_new_tokens == 32 else "",
    )
    assert [request.decoding.max_new_tokens for request in requests] == [16, 32]
    np.testing.assert_array_equal(
        requests[0].audio[0].samples, vocaleval.read_audio(speech / "p226_001.wav")
    )
    assert result.metrics["increase_ratio_parsed"] == 1


def test_the_cross_attribute_matrix(release):
    result, _ = run(
        "cross-attribute",
        release,
        lambda r: listener(r) if "volume" in r.text else "increase",
        limit=432,
    )
    row = dict.fromkeys(CATEGORIES, 0.5) | {"volume": 1}
    assert result.breakdowns["cross_attribute"] == {"volume": row, "echo": row}
    assert result.metrics["diagonal_mean"] == 0.75
    assert result.metrics["off_diagonal_mean"] == fmean([1] + [0.5] * 15)


def test_few_shot_draws_as_the_authors_do(sets, tmp_path):
    _, (request,) = run("few-shot", sets / "test", last_clip, limit=1, out=tmp_path)
    name = read_rows(tmp_path / "vocalgrad@few-shot/responses.jsonl")[0]["id"].removeprefix(
        "volume__"
    )
    draw = random.Random(
        int.from_bytes(hashlib.sha256(f"1234:volume:{name}".encode()).digest()[:8])
    )
    train = list(vocaleval.load_dataset("vocalgrad", sets / "train"))
    shots = [
        row
        for label in ("increase", "decrease")
        for row in draw.sample([r for r in train if r["label"] == label], 2)
    ]
    draw.shuffle(shots)
    for at, shot in enumerate(shots):
        np.testing.assert_array_equal(
            request.parts[2 * at + 1].samples, vocaleval.read_audio(shot["audio"])
        )
        assert request.parts[2 * at + 2].startswith(f"\nExample {at + 1} label: {shot['label']}")
    with pytest.raises(InputError, match="the prompt's hash"):
        run(
            "few-shot",
            sets / "test",
            last_clip,
            limit=1,
            out=tmp_path,
            examples=sets / "validation",
        )
    with pytest.raises(InputError, match="from speakers that the data lacks"):
        run("few-shot", sets / "test", examples=sets / "test")


def test_beeps(tmp_path):
    cli("data", "generate", "vocalgrad", "--beeps", "--category", "volume", "--out", tmp_path)
    result, _ = run("beep", tmp_path)
    assert (result.metrics["n_correct"], result.details["interval"]["clusters"]) == (240, 10)
    samples, rate = soundfile.read(tmp_path / "sources/beep_10.flac", dtype="int16")
    assert (len(samples) / rate, samples.max(), np.abs(np.fft.rfft(samples)).argmax() / 3.6) == (
        3.6,
        21299,
        2050,
    )
    assert len(list(tmp_path.rglob("volume__beep_01__beep_01__linear__low__up.wav"))) == 1


@pytest.mark.parametrize(
    ("variant", "remedy"),
    [
        ("ternary", "audio_dir="),
        ("few-shot", "--splits"),
        ("beep", "--beeps"),
        ("ternry", "Did you mean"),
    ],
)
def test_what_is_lacking_is_named_with_the_way_to_make_it(release, variant, remedy):
    with pytest.raises(InputError, match=remedy):
        run(variant, release)


def test_sources_may_come_from_a_folder(release, tmp_path):
    for name in ("a_007", "b_010"):
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(800), 8000)
    result, _ = run("source-bias", release, audio_dir=tmp_path)
    assert result.metrics["n_parsed"] == 4


def test_variants_compare_with_the_main_protocol_only_if_they_ask_the_same(sets, tmp_path):
    for variant in ("main", "few-shot", "ternary"):
        run(variant, sets / "test", last_clip, out=tmp_path / variant)
    same = cli("compare", tmp_path / "main", tmp_path / "few-shot")
    assert "protocol: main -> few-shot" in same.stdout
    assert "different questions" in cli("compare", tmp_path / "main", tmp_path / "ternary").stderr


def test_a_misspelt_category_cannot_change_a_mean_over_categories(tmp_path):
    row = {"category": "volume.", "gold_label": "up", "raw_response": "increase"}
    with pytest.raises(InputError, match=r"line 1: Unknown category 'volume\.'"):
        vocaleval.score("vocalgrad", write_rows(tmp_path / "r.jsonl", [row]), variant="ternary")
