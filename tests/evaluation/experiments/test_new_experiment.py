"""An experiment needs one file, a line in the registry and an export. Everything else follows."""

import json
import pickle
import runpy

import pytest
from typer.testing import CliRunner

import vocaleval
from support import read_rows, toy_experiment
from vocaleval.evaluation.experiments.registry import EXPERIMENTS, Experiment

MODEL = "python:support.toy_experiment:impatient"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    line = Experiment("toy", "support.toy_experiment", ":Shortest", "shortest.json")
    monkeypatch.setitem(EXPERIMENTS, "toy", line)
    monkeypatch.setattr(vocaleval, "toy", toy_experiment.toy, raising=False)


@pytest.fixture
def cli():
    """The command line, built after the experiment was added."""
    app = runpy.run_module("vocaleval.evaluation.cli.__init__")["app"]
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))


def test_it_has_a_command(cli):
    assert "Halve a silence" in cli("--help").stdout
    done = cli("toy", "--model", MODEL, "--most", 9)
    assert "0.0625 s" in done.stdout
    assert "vocalgrad@toy|most:9|" in done.stdout
    assert "Warning: It is a toy." in done.stderr


def test_it_is_stored_and_resumes(cli, tmp_path):
    command = ("toy", "--model", MODEL, "--out", tmp_path, "--json")
    assert json.loads(cli(*command).stdout)["seconds"] == 0.25
    assert "already holds this work, finished" in cli(*command).stderr
    extended = json.loads(cli(*command, "--most", 9, "--accept-changes").stdout)
    assert extended == json.loads((tmp_path / "vocalgrad@toy/shortest.json").read_text())
    rows = read_rows(tmp_path / "vocalgrad@toy/replies/vocalgrad/responses.jsonl")
    assert [row["id"] for row in rows] == list("01234")


def test_it_is_on_the_page_and_in_the_figures(tmp_path):
    vocaleval.toy(MODEL, out=tmp_path / "out", name="<b>")
    page = vocaleval.report(tmp_path / "out", tmp_path / "page.html", figures=tmp_path).read_text()
    assert "<h2>Shortest clips: how little is enough?</h2>" in page
    assert "The shortest clip for &lt;b&gt;" in page
    assert "refused,0.25" in (tmp_path / "shortest-vocalgrad-b-share-of-a-second.csv").read_text()


def test_its_result_shows_in_a_notebook_and_pickles():
    found = vocaleval.toy(MODEL)
    assert "0.25 s" in found._repr_html_()
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_stored_result_that_lacks_a_field_is_refused(tmp_path):
    stored = vocaleval.toy(MODEL, out=tmp_path).to_dict()
    del stored["seconds"]
    (tmp_path / "vocalgrad@toy/shortest.json").write_text(json.dumps(stored))
    with pytest.raises(vocaleval.InputError, match=r"shortest\.json has no 'seconds'"):
        vocaleval.report(tmp_path, tmp_path / "page.html")
