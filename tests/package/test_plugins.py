"""Tasks and model back ends from another package, which pip really installs."""

import json
import sys

import pytest

import vocaleval
from support import cli, python
from support.calls import write_calls
from vocaleval import InputError

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "acme-eval"
version = "1"

[project.entry-points."vocaleval.tasks"]
acme-calls = "acme_eval:calls"
acme-broken = "acme_eval:absent"
acme-keyless = "acme_eval:keyless"

[project.entry-points."vocaleval.models"]
acme = "acme_eval:model"
keyless = "acme_eval:keyless"
parrot = "acme_eval:Parrot"
"""
MODULE = """
import pathlib, vocaleval

def calls():
    data = pathlib.Path(__file__).parent / "calls/labels.csv"
    return vocaleval.choice_task("acme-calls", data, label="mood", prompt="Which of {choices}?")

def keyless(*arguments):
    raise KeyError("ACME_KEY")

def model(name, base_url=None, api_key=None, speaks=True, settings=None):
    return lambda request: (base_url or name) if speaks else ""

class Parrot:
    def __init__(self, name):
        self.name = name

    def fingerprint(self):
        return None

    def generate(self, requests):
        return [vocaleval.Reply(self.name) for _ in requests]
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    write_calls(folder / "source/acme_eval")
    (folder / "source/acme_eval/__init__.py").write_text(MODULE)
    (folder / "source/pyproject.toml").write_text(PROJECT)
    flags = ("--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site")
    done = python("-m", "pip", "install", *flags, folder / "source")
    assert done.returncode == 0, done.stderr
    return folder / "site"


@pytest.fixture
def plugin(installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    yield
    sys.modules.pop("acme_eval", None)


def accuracy(model, **options):
    return vocaleval.run("acme-calls", model, **options)["acme-calls"].metrics["accuracy"]


def test_a_task_and_a_model_from_a_package(installed, tmp_path):
    command = ("run", "acme-calls", "--model", "acme:calm", "--out", tmp_path / "run", "--json")
    done = python("-m", "vocaleval", *command, env={"PYTHONPATH": str(installed)})
    result = json.loads(done.stdout)["acme-calls"]
    assert (result["model"], result["metrics"]["accuracy"]) == ("acme:calm", 0.5)
    # Here the package is not installed, and its run still opens.
    assert vocaleval.score("acme-calls", tmp_path / "run").to_dict() == result


def test_options_go_to_the_factory_that_takes_them(plugin, tmp_path):
    assert accuracy("acme:calm", base_url="angry", concurrency=2) == 0.25
    accuracy("acme:calm", api_key="a-secret-value", out=tmp_path / "run")
    assert not any("a-secret-value" in p.read_text() for p in tmp_path.glob("run/*/*.json*"))
    assert accuracy("acme:calm", speaks=False) == 0
    with pytest.raises(InputError, match="dtype= does not apply to acme:calm"):
        accuracy("acme:calm", dtype="float16")
    with pytest.raises(InputError, match="variant= does not apply to acme-calls"):
        accuracy("acme:calm", variant="ternary")


@pytest.mark.parametrize(("spec", "beams"), [("acme:angry", 1), ("acme:calm", 2)])
def test_another_spec_or_option_does_not_resume(plugin, tmp_path, spec, beams):
    for limit in (2, 4):
        accuracy("acme:calm", settings={"beams": [1]}, out=tmp_path / "run", limit=limit)
    with pytest.raises(InputError, match="holds another run: the model's fingerprint was"):
        accuracy(spec, settings={"beams": [beams]}, out=tmp_path / "run")


def test_a_factory_may_return_a_model(plugin, tmp_path):
    assert accuracy("parrot:calm", batch_size=3, out=tmp_path / "run") == 0.5
    with pytest.raises(InputError, match="the model's fingerprint was"):
        accuracy("parrot:angry", out=tmp_path / "run")


def test_faults(plugin):
    assert "Did you mean 'acme-calls'?" in cli("run", "acme-call", "--model", "acme:a").stderr
    assert "acme:, keyless:, parrot:." in cli("run", "acme-calls", "--model", "acne:a").stderr
    assert "cannot be loaded" in cli("run", "acme-broken", "--model", "acme:a").stderr
    for task, model in (("acme-keyless", "acme:a"), ("acme-calls", "keyless:a")):
        assert "failed: KeyError: 'ACME_KEY'" in cli("run", task, "--model", model).stderr


def test_a_package_is_imported_only_when_it_is_named(plugin, release):
    vocaleval.run("vocalgrad", "baseline:majority", data=release, limit=2)
    assert "acme_eval" not in sys.modules
