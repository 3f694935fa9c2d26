"""The OpenAI-style client against a real server.

It needs ``llama-server`` on the PATH, as from conda-forge's llama.cpp, and a folder that holds an
audio language model as ``text.gguf`` and ``mmproj.gguf``:

    VOCALEVAL_GGUF=path/to/folder make test ARGS="-k llama_cpp"
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

import vocaleval
from support import read_rows
from vocaleval import RunError

GGUF = os.environ.get("VOCALEVAL_GGUF", "")
pytestmark = pytest.mark.skipif(
    not (GGUF and shutil.which("llama-server")),
    reason="needs llama-server, and VOCALEVAL_GGUF: a folder with text.gguf and mmproj.gguf",
)
PROJECTOR = ("--mmproj", Path(GGUF, "mmproj.gguf"))


@contextmanager
def serving(*flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", Path(GGUF, "text.gguf"), "--offline", *flags]
    command += ["--host", "127.0.0.1", "--port", str(port), "--parallel", "1", "--threads", "1"]
    with subprocess.Popen(command) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False


@pytest.fixture
def run(affect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOCALEVAL_API_KEY", "test-key-for-llama")

    def run(url, out, stream=False, **fields):
        # An untrained model may end its reply at once.
        options = {"stream": stream, "generation_args": {"ignore_eos": True, **fields}}
        options |= {"data": affect, "base_url": url, "limit": 1, "max_new_tokens": 16}
        result = vocaleval.run("vocalaffect", "openai:small", out=out, **options)["vocalaffect"]
        return result, read_rows(f"{out}/vocalaffect/responses.jsonl")[0]

    return run


def test_the_reply_is_greedy_whatever_the_servers_own_penalties(run):
    with serving(*PROJECTOR, "--repeat-penalty", "5", "--presence-penalty", "2") as url:
        # With this chain of samplers, llama.cpp takes the likeliest token and applies no penalty.
        result, plain = run(url, "plain", samplers=["top_k"], top_k=1)
        _, streamed = run(url, "streamed", stream=True)
        _, penalised = run(url, "penalised", repeat_penalty=5)
    assert plain["response"]
    assert streamed["response"] == plain["response"]
    assert penalised["response"] != plain["response"]
    assert streamed["usage"] == plain["usage"]
    assert result.details["served_models"] == [plain["served_model"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "audio input is not supported"), (("--api-key", "another"), "Invalid API Key")],
)
def test_a_server_that_cannot_answer_stops_the_run(run, flags, message):
    with serving(*flags) as url, pytest.raises(RunError, match=message):
        run(url, "run")
