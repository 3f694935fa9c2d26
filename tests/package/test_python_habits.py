"""What someone who works in Python, and not on the command line, is told."""

import ast
import inspect
import re

import pytest

import vocaleval
from support import ROOT, cli, python
from vocaleval import InputError


def test_python_names_the_keyword_and_a_command_names_the_flag(release):
    with pytest.raises(InputError, match=r"^limit= is 0\."):
        vocaleval.run("vocalgrad", "baseline:random", data=release, limit=0)
    done = cli("run", "vocalgrad", "--model", "baseline:random", "--data", release, "--top-p", 2)
    assert "--top-p is 2.0." in done.stderr
    with pytest.raises(InputError, match=r"^top_p= is 2\."):
        vocaleval.run("vocalgrad", "baseline:random", data=release, top_p=2)


def source_nodes():
    """Yield the source's syntax, apart from what only the command line reaches."""
    for folder in ("metrics", "loaders", "dataset_scripts", "evaluation", "src/vocaleval/_util"):
        for path in (ROOT / folder).rglob("*.py"):
            if {"cli", "publishing"}.isdisjoint(path.relative_to(ROOT).parts):
                yield from ast.walk(ast.parse(path.read_text()))


def test_no_error_spells_a_flag_outside_a_quoted_command():
    raised = [ast.unparse(node) for node in source_nodes() if isinstance(node, ast.Raise)]
    assert len(raised) > 100
    assert [text for text in raised if re.search(r" --[a-z]", re.sub("`.*?`", "", text))] == []


def test_each_keyword_that_a_message_names_exists():
    functions = filter(inspect.isfunction, (getattr(vocaleval, n) for n in vocaleval.__all__))
    known = {name for function in functions for name in inspect.signature(function).parameters}
    calls = [
        n for n in source_nodes() if isinstance(n, ast.Call) and ast.unparse(n.func) == "option"
    ]
    named = {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    assert "limit" in named
    assert named - known == set()


def test_a_value_that_looks_like_a_flag_stays_as_it_is(release):
    with pytest.raises(InputError, match="Unknown task '--limit'"):
        vocaleval.run("--limit", "baseline:random", data=release)


def test_help_shows_plain_types():
    assert ", limit: int | None = None," in str(inspect.signature(vocaleval.run))


def test_a_type_checker_catches_a_misspelt_name(tmp_path):
    (tmp_path / "vocaleval.pyi").write_text(inspect.getsource(vocaleval))
    (tmp_path / "use.py").write_text("import vocaleval\nvocaleval.run\nvocaleval.lod_dataset\n")
    options = ("--ignore-missing-imports", "--no-site-packages")
    lines = python("-m", "mypy", *options, "use.py", cwd=tmp_path).stdout.splitlines()
    assert len(errors := [line for line in lines if ": error:" in line]) == 1
    assert 'has no attribute "lod_dataset"' in errors[0]
