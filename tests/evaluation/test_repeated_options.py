"""An option that takes one value is refused if it is given twice, since one would be dropped."""

import json

import pytest
import typer.main

from support import cli
from vocaleval.evaluation.cli import app


def commands(group, *path):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def single_options(command):
    options = (option for option in command.params if option.param_type_name == "option")
    return [option.opts[0] for option in options if not (option.multiple or option.is_flag)]


# One option of each command that has any.
OPTIONS = {
    name: found[0]
    for name, command in commands(typer.main.get_command(app))
    if (found := single_options(command))
}


def said(done):
    """Return an error's text without the box that is drawn around it."""
    return " ".join(done.stderr.replace("│", " ").split())


@pytest.mark.parametrize(
    "second", [("--model", "baseline:random"), ("--model=baseline:random",)], ids=["space", "="]
)
def test_two_models_are_refused_and_neither_is_run(release, tmp_path, second):
    job = ("--data", release, "--out", tmp_path / "audit")
    done = cli("audit", "vocalgrad", "--model", "baseline:majority", *job, *second)
    assert done.exit_code == 2
    assert "--model: it is given 2 times" in said(done)
    assert not (tmp_path / "run").exists()


def test_commands_within_groups_are_found():
    assert OPTIONS.keys() >= {"run", "score", "data generate"}


@pytest.mark.parametrize(("command", "option"), OPTIONS.items())
def test_every_command_refuses(command, option):
    done = cli(*command.split(), option, 1, option, 2)
    assert done.exit_code == 2
    assert f"{option}: it is given 2 times" in said(done)


def test_lists_and_switches_may_be_repeated(release):
    job = ("--model", "baseline:majority", "--data", release, "--json", "--json")
    done = cli("run", "vocalgrad", *job, "--category", "echo", "--category", "volume")
    assert json.loads(done.stdout)["vocalgrad"]["metrics"]["n_rows"] == 96


def test_a_value_that_looks_like_an_option_is_no_repeat(release):
    job = ("--model", "baseline:majority", "--data", release, "--limit", 2, "--json")
    done = cli("run", "vocalgrad", *job, "--name", "--limit")
    assert json.loads(done.stdout)["vocalgrad"]["model"] == "--limit"
