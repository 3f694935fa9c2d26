import pytest

import vocaleval
from support import cli, scripted


@pytest.fixture(scope="package")
def three_runs(tmp_path_factory):
    """A folder with three finished runs on one set. Tests copy it before they change it."""
    folder = tmp_path_factory.mktemp("three")
    data = scripted.twelve_speakers(folder / "set", ("volume", "echo"))
    for name in ("weaker", "strong", "twin"):
        model = f"python:support.scripted:{name}"
        vocaleval.run("vocalgrad", model, name=name, data=data, out=folder / "runs" / name)
    return folder / "runs"


@pytest.fixture
def report(tmp_path):
    """Run `vocaleval report`, and return the page, which is `tmp_path / "report.html"`."""

    def write(*arguments):
        done = cli("report", *arguments, "--out", tmp_path / "report.html")
        assert done.exit_code == 0, done.stderr
        return (tmp_path / "report.html").read_text()

    return write
