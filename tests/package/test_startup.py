"""What installing and importing the package does to an interpreter."""

import sys

import pytest

import _vocaleval_hook
from support import ROOT, python, write_rows
from support.releases import release_rows, row_id

HEAVY = {
    "torch",
    "transformers",
    "accelerate",
    "evaluate",
    "datasets",
    "librosa",
    "pandas",
    "scipy",
}


def imported(*arguments):
    done = python("-X", "importtime", *arguments)
    assert done.returncode == 0, done.stderr[-2000:]
    return {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    "arguments",
    [("-c", "import vocaleval"), ("-m", "vocaleval", "--help"), ("-m", "vocaleval", "run", "-h")],
)
def test_importing_and_help_load_nothing_heavy(arguments):
    assert imported(*arguments) & {*HEAVY, "numpy", "huggingface_hub"} == set()


def test_scoring_loads_no_deep_learning_library(release, tmp_path):
    path = write_rows(tmp_path / "r.jsonl", [{"id": row_id(release_rows()[0]), "response": "x"}])
    loaded = imported("-m", "vocaleval", "score", "vocalgrad", path, "--data", release)
    assert loaded & HEAVY <= {"scipy"}


def test_start_up_loads_the_hook_and_not_the_package():
    assert {name for name in imported("-c", "pass") if "vocaleval" in name} == {"_vocaleval_hook"}


@pytest.mark.parametrize("hook", [None, "raise RuntimeError", "not python!"])
def test_a_missing_or_broken_hook_cannot_stop_an_interpreter(tmp_path, hook):
    (tmp_path / "vocaleval.pth").write_text((ROOT / "src/vocaleval.pth").read_text())
    if hook:
        (tmp_path / "_vocaleval_hook.py").write_text(hook)
    done = python("-S", "-c", f"import site; site.addsitedir({str(tmp_path)!r}); print('up')")
    assert (done.stdout, done.stderr) == ("up\n", "")


def test_the_hook_touches_only_our_names(tmp_path, monkeypatch):
    class Loading:
        evaluation_module_factory = staticmethod(lambda path, **options: (path, options))

    monkeypatch.setitem(sys.modules, "evaluate.loading", Loading)
    monkeypatch.chdir(tmp_path)
    _vocaleval_hook.install()
    factory = Loading.evaluation_module_factory
    _vocaleval_hook.install()
    assert Loading.evaluation_module_factory is factory

    for name in ("accuracy", "vocalgrad", "org/vocalgrad_accuracy", "./vocalgrad_accuracy", 3):
        assert factory(name, revision="r") == (name, {"revision": "r"})
    assert factory("vocalgrad_accuracy")[0].endswith("vocalgrad_accuracy/vocalgrad_accuracy.py")
    (tmp_path / "vocalgrad_accuracy").mkdir()
    (tmp_path / "vocalgrad_accuracy/vocalgrad_accuracy.py").touch()
    assert factory("vocalgrad_accuracy")[0] == "vocalgrad_accuracy"


OPTED_OUT = """
import sys, evaluate, vocaleval
try:
    evaluate.load("vocalgrad_accuracy")
except FileNotFoundError:
    print(evaluate.load(vocaleval.__path__[0] + "/metrics/vocalgrad_accuracy").name)
"""


def test_the_hook_can_be_turned_off_and_a_path_still_loads(hub, tmp_path):
    off = {"VOCALEVAL_NO_EVALUATE_HOOK": "1", "HF_EVALUATE_OFFLINE": "1"}
    done = python("-c", OPTED_OUT, cwd=tmp_path, env=hub.environment(tmp_path) | off)
    assert done.stdout == "vocalgrad_accuracy\n", done.stderr
