"""The user's control of the request reaches the model, the fingerprint and the signature."""

import functools
import json
import shlex

import pytest
import soundfile
import soxr
import transformers

import vocaleval
from support import cli, read_rows
from support.releases import official_prompt
from vocaleval import InputError
from vocaleval.evaluation.report.command import run_command
from vocaleval.evaluation.result import run_of


@pytest.fixture
def run(run):
    return functools.partial(run, limit=4)


@pytest.fixture
def listener():
    def answer(request):
        answer.heard.append((request.system, request.text))
        return "increase"

    answer.heard = []
    return answer


@pytest.fixture
def checkpoint(qwen, tmp_path):
    qwen[1].chat_template += "{% if hint %}{{ hint }}{% endif %}"
    for part in qwen:
        part.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_a_template_and_a_system_prompt(run, listener, tmp_path):
    (file := tmp_path / "system.txt").write_text("\ufeffBe brief.\r\n", newline="")
    wording = {"prompt_template": "{attribute}: {choices}. {prompt}", "system_prompt": file}
    result = run(listener, category="volume", **wording)
    assert set(listener.heard) == {
        ("Be brief.", f"volume: increase, decrease. {official_prompt('volume')}")
    }
    assert "|prompt:custom-" in result.signature
    assert "The prompt is not the official one." in result.warnings[0]
    file.unlink()
    assert vocaleval.score("vocalgrad", tmp_path / "run").signature == result.signature
    for other in ({}, {"prompt_template": "{prompt}!", "system_prompt": "Be brief."}):
        with pytest.raises(InputError, match="the prompt's hash was"):
            run(listener, category="volume", **other)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("It is {label}.", "Unknown placeholder .* 'label'"),
        ("{{prompt}}", "single braces"),
        *((name, "does not exist") for name in ("missing.txt", "my prompts/a.md", "prompts/a")),
        (" ", "is empty"),
    ],
)
def test_a_template_that_cannot_be_meant(template, message, run, listener):
    with pytest.raises(InputError, match=message):
        run(listener, prompt_template=template)


def test_a_template_keeps_the_clips_of_a_pair(singing):
    seen = set()

    def model(request):
        seen.add((len(request.audio), request.text.count("Listen twice.")))
        return "A"

    vocaleval.run("vocalcoach-pairwise", model, prompt_template="Listen twice. {prompt}", **singing)
    assert seen == {(2, 1)}


def test_the_audits_other_order_reverses_a_templates_choices(release, listener):
    vocaleval.audit("vocalgrad", listener, data=release, limit=4, prompt_template="{choices}?")
    assert {text for _, text in listener.heard} == {"increase, decrease?", "decrease, increase?"}


def test_a_name_labels_the_run_and_changes_nothing_else(run, listener):
    first = run(listener)
    named = run(listener, name="Ours, step 500", accept_changes=True)
    assert (named.model, named.signature) == ("Ours, step 500", first.signature)
    assert len(listener.heard) == 4


def test_arguments_reach_transformers(checkpoint, release, tmp_path):
    flags = ["--chat-template-arg", "hint=increase", "--generation-arg", "no_repeat_ngram_size=1"]
    flags += ["--generation-arg", "num_beams=2", "--generation-arg", "max_new_tokens=6"]
    flags += ["--model-arg", "attn_implementation=eager", "--name", "tiny"]
    job = ["--model", checkpoint, "--data", release, "--limit", 3, "--out", tmp_path / "run"]
    assert cli("run", "vocalgrad", *job, *flags).exit_code == 0

    processor = transformers.AutoProcessor.from_pretrained(checkpoint)
    model = transformers.AutoModelForMultimodalLM.from_pretrained(checkpoint)
    for row in read_rows(tmp_path / "run/vocalgrad/responses.jsonl"):
        samples, rate = soundfile.read(next(release.rglob(f"{row['id']}.wav")), dtype="float32")
        content = [
            {"type": "text", "text": official_prompt(row["id"].split("__")[0])},
            {"type": "audio", "audio": soxr.resample(samples, rate, 16_000)},
        ]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            **dict.fromkeys(("add_generation_prompt", "tokenize", "return_dict"), True),
            return_tensors="pt",
            hint="increase",
        )
        tokens = model.generate(
            **inputs, max_new_tokens=6, do_sample=False, num_beams=2, no_repeat_ngram_size=1
        )
        length = inputs["input_ids"].shape[1]
        assert row["usage"]["input_tokens"] == length
        assert row["response"] == processor.decode(tokens[0, length:], skip_special_tokens=True)

    result = vocaleval.load_results(tmp_path / "run")["vocalgrad"]
    for name in ("chat_template_args", "generation_args", "model_args"):
        assert f"|{name}:" in result.signature
    assert result.warnings[0].count("The request is not the standard one") == 2
    refused = cli("run", "vocalgrad", *job, *flags[2:])
    assert refused.exit_code == 2
    assert '--chat-template-arg was {"hint": "increase"} and is now unset' in refused.stderr

    stored = run_of(result)
    command = shlex.split(run_command(stored.task, stored.record, result, None).line())[1:-1]
    again = json.loads(cli(*command, tmp_path / "again", "--json").stdout)["vocalgrad"]
    assert (again["model"], again["signature"]) == ("tiny", result.signature)


def test_accept_changes_does_not_cover_other_weights(run, qwen):
    model, processor = qwen
    options = {"processor": processor, "limit": 1, "max_new_tokens": 1}
    run(model, **options)
    model.lm_head.weight.data += 1
    with pytest.raises(InputError, match="the model's fingerprint was"):
        run(model, accept_changes=True, **options)


def test_top_k_of_one_samples_the_greedy_reply(run, qwen):
    options = {"processor": qwen[1], "out": None, "max_new_tokens": 5}
    sampled = run(qwen[0], generation_args={"do_sample": True, "top_k": 1}, **options)
    assert "do_sample=True" in sampled.signature
    assert list(sampled.to_pandas().response) == list(run(qwen[0], **options).to_pandas().response)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--generation-arg repetition_penality=1.1", "Did you mean 'repetition_penalty'?"),
        ("--generation-arg top_k=5", "needs sampling"),
        ("--generation-arg num_beams=two", "type int"),
        ("--generation-arg temperature=0.5 --temperature 0.7", "differ"),
        ("--generation-arg do_sample=False --temperature 0.7", "does not fit"),
        ("--generation-arg top_k=5,num_beams=2", "repeat it for each key"),
        ("--generation-arg num_beams=2 --answer choices", "generates nothing"),
        ("--chat-template-arg enable_thinking=false", "has no variable 'enable_thinking'"),
        ("--model-arg dtype=float16", "Use --dtype"),
        ("--model-arg no_such_thing=1", "no_such_thing"),
    ],
)
def test_an_argument_that_would_do_nothing_is_refused(flags, message, checkpoint, release):
    job = ("run", "vocalgrad", "--model", checkpoint, "--data", release, "--limit", 2)
    done = cli(*job, *flags.split())
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_function_takes_no_generation_arguments(run, listener):
    with pytest.raises(InputError, match="generation_args= does not apply to a function"):
        run(listener, generation_args={"top_k": 5})
