"""The audit's test of tone against words, with a scripted listener of each kind."""

import json

import numpy as np
import pytest
from scipy import stats

import vocaleval
from support import cli, read_rows, speaking, tiny_models
from support.speaking import AGREEING, CONFLICTING, SAME_WORDS, asr, by_voice, by_words, spoken
from vocaleval.metrics.dependence import following_p_value, word_error_rate


@pytest.mark.parametrize(
    ("listener", "finding", "kappa"),
    [
        (by_voice, "voice", 0),
        (by_words, "words", 1),
        (speaking.by_both, "both", 0.5),  # It agrees on 3 in 4, and on 2 in 4 by chance.
        (speaking.constant, "neither", None),
    ],
)
def test_each_kind_of_listener(listener, finding, kappa, tmp_path):
    task = spoken(tmp_path, words_label="implied" if finding == "neither" else None)
    found = vocaleval.audit(task, listener, asr=asr)
    assert found.goes_by == finding
    assert found.kappa == kappa
    assert found.no_words_error_rate == 1
    assert found.transcripts["0.wav"] == ["I hate this"]


def test_the_controls_get_the_words_alone_and_the_voice_alone(tmp_path):
    found = vocaleval.audit(spoken(tmp_path), by_voice, asr=asr).conditions
    assert (found["transcript"]["value"], found["transcript"]["loss"]) == (0.5, 0.5)
    assert (found["no_words"]["value"], found["no_words"]["loss"]) == (1, 0)
    # 24 discordant pairs, of which silence has as many, among five controls and three tests.
    assert found["transcript"]["p_value"] <= 8 * max(2 / 2**24, 2e-4)


@pytest.mark.parametrize(
    ("kinds", "rows", "listener", "reason"),
    [
        (AGREEING, 48, by_voice, "both give the same answers"),
        (AGREEING, 48, by_words, "both give the same answers"),
        (SAME_WORDS, 48, speaking.constant, "the words do not give the answer"),
        (speaking.CROSSED[::3], 4, speaking.constant, "A larger sample"),
    ],
)
def test_data_that_cannot_tell(kinds, rows, listener, reason, tmp_path):
    found = vocaleval.audit(spoken(tmp_path, kinds, rows), listener, asr=asr)
    assert found.goes_by == "cannot_tell"
    assert reason in found.tone_or_words


def test_tone_that_only_goes_with_the_words_is_not_taken_for_used(tmp_path):
    def noisy(listener):
        def answer(request):  # It guesses on a quarter of the clips.
            is_guess = (
                request.audio and speaking.guessing(request) == "sad" and request.random_seed() % 2
            )
            return (
                ("angry", "sad")[request.random_seed() // 2 % 2] if is_guess else listener(request)
            )

        return answer

    task = spoken(tmp_path, [*AGREEING * 3, *CONFLICTING], rows=200)
    assert vocaleval.audit(task, noisy(by_voice), asr=asr).goes_by == "voice"
    assert vocaleval.audit(task, noisy(by_words), asr=asr).goes_by == "words"


def test_words_that_give_every_answer_where_the_voice_gives_none(tmp_path):
    def reader(request):
        text = asr(request) if request.audio else request.text
        return "angry" if "hate" in text else "sad"

    assert vocaleval.audit(spoken(tmp_path, AGREEING), reader, asr=asr).goes_by == "words"


def test_a_guesser_goes_by_neither_only_in_a_large_sample(tmp_path):
    task = spoken(tmp_path, rows=200, words_label="implied")
    assert vocaleval.audit(task, speaking.guessing, asr=asr).goes_by == "neither"
    assert vocaleval.audit(task, speaking.guessing, asr=asr, limit=20).goes_by == "cannot_tell"


def test_the_same_words_prove_the_voice_where_the_low_pass_would_remove_it(tmp_path):
    def needs_both_bands(request):
        return by_voice(request) if request.audio and asr(request) else "sad"

    found = vocaleval.audit(spoken(tmp_path, SAME_WORDS), needs_both_bands, asr=asr)
    assert found.conditions["no_words"]["value"] == 0.5
    assert found.goes_by == "voice"


def test_a_control_that_kept_the_words_is_no_evidence_of_the_voice(tmp_path):
    def words(request):  # They are in the hum, which the low-pass keeps.
        return {"angry": "I hate this", "sad": "I miss her"}[by_voice(request)]

    def listener(request):
        return by_voice(request) if request.audio else "Give me audio."

    found = vocaleval.audit(spoken(tmp_path, AGREEING), listener, asr=words)
    assert found.no_words_error_rate == 0
    assert found.goes_by == "cannot_tell"
    assert "left words in 48 of 48 items" in found.tone_or_words


@pytest.mark.parametrize(("column", "given"), [("transcript", None), ("said", "column:Said")])
def test_a_column_replaces_the_recogniser(column, given, tmp_path):
    found = vocaleval.audit(spoken(tmp_path, column=column), by_voice, asr=given)
    assert (found.goes_by, found.asr) == ("voice", f"column:{column}")
    assert "No recogniser has confirmed" in found.tone_or_words


def test_a_tag_in_place_of_the_words_does_not_make_them_the_same(tmp_path):
    def patchy(request):
        return asr(request) if len(request.audio[0].samples) % 3 == 0 else "[inaudible]"

    def words_alone(request):
        return "angry" if "hate" in (asr(request) if request.audio else request.text) else "sad"

    found = vocaleval.audit(spoken(tmp_path, AGREEING), words_alone, asr=patchy)
    assert found.goes_by in ("words", "cannot_tell")


def test_an_empty_cell_of_the_usual_column_is_named(tmp_path, caplog):
    spoken(tmp_path, rows=4, column="transcript")
    table = tmp_path / "rows.csv"
    table.write_text(table.read_text().replace("I miss her", "", 1))
    task = vocaleval.choice_task("feeling", table, prompt=speaking.PROMPT)
    assert vocaleval.audit(task, by_voice).asr is None
    assert "'1.wav' has no transcript" in caplog.text


def test_a_bad_column_is_refused(tmp_path):
    task = spoken(tmp_path, SAME_WORDS)
    with pytest.raises(vocaleval.InputError, match="'sayd'"):
        vocaleval.audit(task, by_voice, asr="column:sayd")
    with pytest.raises(vocaleval.InputError, match=r"implied is empty for '\d+.wav'"):
        vocaleval.audit(task, by_voice, asr="column:implied")


def test_a_model_that_needs_audio_skips_the_transcripts(tmp_path):
    found = vocaleval.audit(spoken(tmp_path), lambda r: r.audio[0] and by_voice(r), asr=asr)
    assert "transcript" not in found.conditions
    assert "a request without audio failed" in found.warnings[0]
    assert found.goes_by == "voice"
    baseline = vocaleval.audit(spoken(tmp_path), "baseline:majority", asr=asr)
    assert "does not read text" in baseline.warnings[0]


@pytest.mark.parametrize("kinds", [speaking.CROSSED, CONFLICTING])
@pytest.mark.parametrize(("listener", "follows"), [(by_voice, "voice"), (by_words, "words")])
def test_a_second_label_needs_no_transcripts(kinds, listener, follows, tmp_path):
    found = vocaleval.audit(spoken(tmp_path, kinds, words_label="implied"), listener)
    rows = 48 if kinds is CONFLICTING else 24
    wilson = stats.binomtest(rows, rows).proportion_ci(method="wilson")
    assert found.conflicts["items"] == rows
    assert found.conflicts[follows] == {"value": 1, "interval": pytest.approx(list(wilson))}
    assert found.goes_by == follows


def test_a_second_label_is_checked_with_the_task(tmp_path):
    with pytest.raises(vocaleval.InputError, match=r"rows.csv, line 2: said is 'I hate this'"):
        spoken(tmp_path, words_label="said")


def test_a_second_label_may_be_a_class_label_or_an_alias(tmp_path):
    rows = vocaleval.load_dataset(spoken(tmp_path)).select_columns(["audio", "label", "implied"])
    rows = rows.class_encode_column("implied")
    keys = {"prompt": speaking.PROMPT, "words_label": "implied", "aliases": {"angry": "cross"}}
    found = vocaleval.audit(vocaleval.choice_task("t", rows, **keys), by_words)
    assert found.conflicts["words"]["value"] == 1


def test_a_hosted_recogniser_counts_towards_the_limit_on_cost(provider, tmp_path):
    options = {"asr": "openai:whisper-1", "asr_url": f"{provider.url}/v1", "concurrency": 1}
    price = {"asr_audio_minute": 240, "input": 0, "audio": 0, "output": 0}  # $1 for each clip.
    with pytest.raises(vocaleval.RunError, match="Stopped at"):
        vocaleval.audit(spoken(tmp_path), by_voice, price=price, max_cost=3, **options)
    assert len(provider.calls) == 3


def test_the_command_prints_stores_and_reports_the_verdict(tmp_path):
    spoken(tmp_path)
    keys = {"name": "feeling", "data": "rows.csv", "audio": "file", "words_label": "implied"}
    (tmp_path / "t.yaml").write_text(json.dumps(keys | {"prompt": speaking.PROMPT}))
    spec, out = "python:support.speaking:", tmp_path / "out"
    cascade = f"cascade:{spec}asr+{spec}by_words"
    done = cli(
        "audit", tmp_path / "t.yaml", "--model", cascade, "--asr", f"{spec}asr", "--out", out
    )
    assert "The model goes by the words" in done.stdout
    assert "κ is 1.00" in done.stdout
    assert "100.0% (86.2% to 100.0%) the words" in " ".join(done.stdout.split())
    page = vocaleval.report(out, tmp_path / "page.html").read_text()
    assert "goes by the words" in page
    assert f"--asr {spec}asr" in page


def test_a_page_says_why_no_command_repeats_a_local_recogniser(tmp_path):
    out, spec = tmp_path / "out", "python:support.speaking:by_words"
    vocaleval.audit(spoken(tmp_path, rows=8), spec, asr=lambda request: asr(request), out=out)
    page = vocaleval.report(out, tmp_path / "page.html").read_text()
    assert "Its recogniser was a function in Python" in page
    assert "--asr" not in page


def test_a_server_is_not_asked_to_prove_that_it_hears_a_transcript(provider, tmp_path):
    provider.say = lambda call: "sad" if call.clips else "angry"
    options = {"asr": asr, "base_url": f"{provider.url}/v1"}
    found = vocaleval.audit(spoken(tmp_path, rows=8), "openai:m", **options)
    assert found.conditions["transcript"]["changed_answers"] == 1


@pytest.mark.parametrize("family", [*tiny_models.FAMILIES, "granite_speech", "phi4_multimodal"])
def test_an_audio_lm_answers_without_audio(family, tmp_path, caplog):
    model, processor = tiny_models.build(family, tmp_path)
    task = spoken(tmp_path / "data", AGREEING, rows=2, prompt="Angry or sad?")
    options = {"processor": processor, "asr": asr, "max_new_tokens": 3, "out": tmp_path / "out"}
    with tiny_models.no_vision_libraries():
        vocaleval.audit(task, model, **options)
    (path,) = (tmp_path / "out").glob("*/transcript-*/*/responses.jsonl")
    replies = [row["response"] for row in read_rows(path)]
    assert None not in replies

    path.unlink()  # So that the model starts on a request without audio.
    with tiny_models.no_vision_libraries():
        vocaleval.audit(task, model, **options)
    assert [row["response"] for row in read_rows(path)] == replies
    assert "slower path, because the fast path fails" not in caplog.text


def test_the_permutation_test_is_fishers_on_one_table():
    answers, others = "a" * 10 + "b" * 10, "a" * 7 + "b" * 3 + "a" * 3 + "b" * 7
    exact = stats.fisher_exact([[7, 3], [3, 7]], alternative="greater").pvalue
    assert following_p_value(answers, others, np.zeros(20)) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(
    ("heard", "rate"),
    [("b c d", 0.25), ("a x b c y", 0.5), ("", 1), ("z " * 9, 1), ("A, b c d.", 0)],
)
def test_word_error_rate(heard, rate):
    assert word_error_rate("a b c d", heard) == rate
