"""What someone who works in Python, and not on the command line, is told."""

import inspect
import pickle

import pytest

import vocaleval
from support import cli, python
from vocaleval import InputError, RunError, _keywords


def test_python_names_the_keyword_and_a_command_names_the_flag(release):
    with pytest.raises(InputError, match=r"^limit= is 0\."):
        vocaleval.run("vocalgrad", "baseline:random", data=release, limit=0)
    done = cli("run", "vocalgrad", "--model", "baseline:random", "--data", release, "--top-p", 2)
    assert "--top-p is 2.0." in done.stderr
    with pytest.raises(InputError, match=r"^top_p= is 2\."):
        vocaleval.run("vocalgrad", "baseline:random", data=release, top_p=2)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Pass --out DIR, or check --data.", "Pass out=DIR, or check data=."),
        ("Try --dtype bfloat16 or float32.", 'Try dtype="bfloat16" or float32.'),
        ("--temperature 0 is greedy", "temperature=0 is greedy"),
        ("--mismatched needs --judge SPEC.", "mismatched=True needs judge=SPEC."),
        ("--no-audio and --all-audio", "audio=False and all_audio=True"),
        ("Raise --judge-max-tokens", "Raise judge_max_tokens="),
        ("Use --model python:module:function.", 'Use model="python:module:function".'),
        ("--model-arg cannot set x", "model_args= cannot set x"),
        ("as in --data vocalgrad=DIR.", 'as in data={"vocalgrad": DIR}.'),
        ("--chat-template-arg think=false", 'chat_template_args={"think": False}'),
        ("Give the authors' folder as --prompts", "Give the authors' folder as prompts="),
    ],
)
def test_flags_become_keywords(written, shown):
    assert str(RunError(written)) == shown
    assert str(pickle.loads(pickle.dumps(InputError(written)))) == shown


@pytest.mark.parametrize(
    "message",
    [
        "Run `vocaleval run vocalgrad --limit 3`.",
        "To finish: vocaleval score vocalcoach-claims runs --data d --judge SPEC",
        "Unknown label '--limit'.",
        "/cache/models--name--model/--data is absent. Try pip install --upgrade x.",
    ],
)
def test_commands_values_and_paths_stay_as_they_are(message):
    assert str(InputError(message)) == message


def test_each_keyword_that_a_message_may_name_exists():
    functions = [getattr(vocaleval, name) for name in vocaleval.__all__]
    known = {
        k for f in filter(inspect.isfunction, functions) for k in inspect.signature(f).parameters
    }
    flags = (*_keywords.OPTIONS, *_keywords.SWITCHES, *_keywords.MAPPINGS)
    assert {str(InputError(f"--{flag}")).partition("=")[0] for flag in flags} <= known


def test_a_type_checker_catches_a_misspelt_name(tmp_path):
    (tmp_path / "vocaleval.pyi").write_text(inspect.getsource(vocaleval))
    (tmp_path / "use.py").write_text("import vocaleval\nvocaleval.run\nvocaleval.lod_dataset\n")
    options = ("--ignore-missing-imports", "--no-site-packages")
    lines = python("-m", "mypy", *options, "use.py", cwd=tmp_path).stdout.splitlines()
    assert len(errors := [line for line in lines if ": error:" in line]) == 1
    assert 'has no attribute "lod_dataset"' in errors[0]
