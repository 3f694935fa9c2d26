"""``robustness``, with listeners whose weaknesses are known."""

import base64
import io
import json
import re
import shlex

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import vocaleval
from support.calls import MOODS, call_rows, hears_mood, mood_of, write_calls
from support.other_releases import write_tone
from support.scripted import blocks
from vocaleval import InputError
from vocaleval.evaluation.cli import app


@pytest.fixture
def calls(tmp_path):
    """Eight callers."""
    return write_calls(tmp_path)


@pytest.fixture(scope="module")
def many_calls(tmp_path_factory):
    """Thirty callers, with 120 calls."""
    return write_calls(tmp_path_factory.mktemp("many"), call_rows(30))


def page_of(source, tmp_path, **options):
    vocaleval.report(source, out=tmp_path / "page.html", **options)
    return (tmp_path / "page.html").read_text()


def clips_in(page):
    section = page.partition('<section id="robustness">')[2].partition("</section>")[0]
    found = re.findall(r'data:audio/\w+;base64,([^"]+)', section)
    return [soundfile.read(io.BytesIO(base64.b64decode(clip)))[0] for clip in found]


def test_each_condition_gets_a_corrected_paired_test(calls):
    found = vocaleval.robustness(calls, hears_mood, conditions=["silence", "gain:-3"])
    silent, quiet = found.to_pandas().itertuples()
    assert (found.clean, found.clusters, found.finding) == (1, 8, "worse")
    assert (silent.condition, silent.score, silent.difference) == ("silence", 0, -1)
    # A sign test of eight callers, doubled by Holm's correction.
    assert silent.p_value == pytest.approx(2 * 2 / 2**8)
    assert silent.interval[1] < 0
    assert (silent.unchanged, silent.verdict) == (0, "worse")
    assert (quiet.difference, quiet.p_value, quiet.unchanged) == (0, 1, 1)
    assert quiet.interval[0] < 0 < quiet.interval[1]


def test_a_small_sample_shows_no_robustness(calls):
    found = vocaleval.robustness(calls, hears_mood, conditions="gain:-3")
    assert found.finding == "cannot_tell"
    assert "too small to tell" in found.verdict


def test_too_few_speakers_for_any_test_are_named(calls):
    found = vocaleval.robustness(calls, hears_mood)
    assert found.to_pandas().verdict.tolist() == ["cannot tell"] * 9
    assert "That takes 9" in found.warnings[0]


def test_a_large_sample_can_show_it(many_calls):
    found = vocaleval.robustness(many_calls, hears_mood, conditions="gain:-3")
    assert found.finding == "holds"
    assert found.as_report().verdict.is_favourable


def test_a_constant_answer_is_not_robust(many_calls):
    found = vocaleval.robustness(many_calls, "baseline:majority", conditions="gain:-3")
    assert found.finding == "no_score_to_lose"
    assert found.conditions[0]["verdict"] == "cannot tell"


def test_a_guesser_has_no_macro_f1_to_lose(speakers, tmp_path):
    for number in range(12):
        write_tone(tmp_path / f"sources/s{number}_001.wav", 200 + number, 1)
    options = {"data": speakers, "variant": "ternary", "audio_dir": tmp_path / "sources"}
    found = vocaleval.robustness("vocalgrad", "baseline:random", conditions="gain:0", **options)
    assert found.finding == "no_score_to_lose"


@pytest.mark.parametrize("metric", ["mae", "pearson"])
def test_ratings_get_worse_in_their_own_direction(tmp_path, metric):
    ratings = dict(zip(MOODS, (1, 3, 5), strict=True))
    write_calls(tmp_path, [row | {"anger": ratings[row["mood"]]} for row in call_rows(12)])
    task = vocaleval.rating_task(
        "anger",
        tmp_path / "calls/labels.csv",
        prompt="How angry?",
        scale=(1, 5),
        label="anger",
        metric=metric,
        cluster_by="caller",
    )

    def rater(request):
        clip = request.audio[0]
        return str(ratings.get(mood_of(clip.samples, clip.sample_rate), 1))

    conditions = ["silence", "gain:-3", "gain:-6"]
    found = vocaleval.robustness(task, rater, conditions=conditions, out=tmp_path / "out")
    silent = found.conditions[0]
    assert silent["difference"] == pytest.approx(
        {"mae": (0 + 2 + 0 + 4) / 4, "pearson": -1}[metric]
    )
    assert silent["verdict"] == "worse"
    assert "<svg" in page_of(tmp_path / "out", tmp_path)


def test_several_labels_and_pairs_of_clips_work(tmp_path, singing):
    write_calls(tmp_path)
    task = vocaleval.multilabel_task(
        "moods", tmp_path / "calls/labels.csv", prompt="Which of {choices}?", label="mood"
    )
    assert vocaleval.robustness(task, hears_mood, conditions="silence").finding == "worse"
    for name in ("vocalcoach-pairwise", "vocalcoach-score", "vocalcoach-top3"):
        found = vocaleval.robustness(name, "baseline:majority", conditions="gain:3", **singing)
        assert found.conditions[0]["unchanged"] == 1


def test_amounts_of_one_condition_make_a_curve(calls):
    names = ["noise:20", "telephone+noise:5", "noise:-10", "gain:3", "noise:20dB"]
    (curve,) = vocaleval.robustness(calls, hears_mood, conditions=names, limit=6).as_report().plots
    assert curve.title == "noise"
    assert [point.x for point in curve.series[0].points] == [-10, 20]


def test_a_condition_is_added_without_asking_again(calls, tmp_path):
    asked = []

    def model(request):
        asked.append(request)
        return hears_mood(request)

    options = {"out": tmp_path / "out", "limit": 6, "accept_changes": True}
    vocaleval.robustness(calls, model, conditions=["silence"], **options)
    found = vocaleval.robustness(calls, model, conditions=["silence", "gain:3"], **options)
    assert len(asked) == 3 * 6
    stored = json.loads((tmp_path / "out/complaints@robustness/robustness.json").read_text())
    assert stored == found.to_dict()
    assert stored["format_version"] == 1


def test_partial_pairs_the_items_that_every_condition_answered(calls):
    def model(request):
        clip = request.audio[0]
        if not clip.samples.any() and clip.duration_seconds < 1.025:
            raise TimeoutError
        return hears_mood(request)

    with pytest.raises(vocaleval.RunError):
        vocaleval.robustness(calls, model, conditions="silence")
    found = vocaleval.robustness(calls, model, conditions=["silence", "gain:3"], partial=True)
    assert found.items == 29
    assert "leaves out 3" in found.warnings[-1]


def test_the_page_plays_twins_and_gives_a_command_that_repeats_it(release, tmp_path):
    words = ["robustness", "vocalgrad", "--model", "baseline:random", "--data", str(release)]
    words += ["--condition", "gain:-20", "--condition", "silence", "--limit", "8", "--json"]
    first = CliRunner().invoke(app, [*words, "--out", str(tmp_path / "out")])
    page = page_of(tmp_path / "out", tmp_path)
    clean, quiet, silent = clips_in(page)
    assert np.allclose(quiet, clean / 10, atol=1e-4)
    assert clean.any()
    assert not silent.any()
    _, *again, _ = shlex.split(blocks(page, "command")[0])
    second = CliRunner().invoke(app, [*again, str(tmp_path / "again"), "--json"])
    assert json.loads(second.stdout) == json.loads(first.stdout)
    assert not clips_in(page_of(tmp_path / "out", tmp_path, audio=False))


def test_twins_respect_withheld_audio(singing, tmp_path, monkeypatch):
    monkeypatch.setattr("vocaleval.evaluation.core.task.DatasetLoader.may_share", lambda *_: False)
    found = vocaleval.robustness(
        "vocalcoach-top3", "baseline:random", conditions="gain:3", **singing
    )
    assert "<audio" not in page_of(found, tmp_path)
    assert len(clips_in(page_of(found, tmp_path, all_audio=True))) == 2


def test_a_function_is_a_condition(calls, tmp_path):
    def muted(samples, sample_rate, rng):
        return 0 * samples

    found = vocaleval.robustness(calls, hears_mood, conditions=muted, out=tmp_path / "out")
    assert (found.conditions[0]["condition"], found.finding) == ("own-muted", "worse")
    assert "Its condition was a function" in page_of(tmp_path / "out", tmp_path)


@pytest.mark.parametrize(
    ("task", "conditions", "message"),
    [
        ("vocalgrad", ["telefone"], "telephone"),
        ("vocalgrad", [], "is empty"),
        ("vocalgrad", [lambda s, *_: s, lambda s, *_: -s], "Two functions are named own-lambda"),
        ("vocalcoach-claims", None, "needs a judge"),
    ],
)
def test_bad_input_is_refused_before_anything_loads(task, conditions, message):
    with pytest.raises(InputError, match=message):
        vocaleval.robustness(task, "no/such-model", conditions=conditions)
