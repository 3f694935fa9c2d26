import pytest

import vocaleval
from support.releases import listener


class Flaky:
    """A perfect listener that counts its requests, and loses its connection when it is told to."""

    def __init__(self):
        self.calls, self.fails = 0, lambda request: False

    def fail_after(self, calls):
        self.fails = lambda request: self.calls > calls

    def mend(self):
        self.calls, self.fails = 0, lambda request: False

    def __call__(self, request):
        self.calls += 1
        if self.fails(request):
            raise ConnectionError("connection lost")
        return listener(request)


@pytest.fixture
def flaky():
    return Flaky()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def journal(out):
    return out / "vocalgrad/responses.jsonl"


@pytest.fixture
def run(release, out):
    """Runs a model on the 96 clips of `release`, into `out`."""

    def run(model, **options):
        options = {"data": release, "out": out} | options
        return vocaleval.run("vocalgrad", model, **options)["vocalgrad"]

    return run


@pytest.fixture
def stored(out):
    """Returns the content of each file in `out`."""
    return lambda: {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
