"""The manual's routes to the papers' models, the errors that name them, and the example server."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import vocaleval
from support import ROOT, cli, python_of, read_rows
from vocaleval.evaluation.benchmarks import vocalaffect
from vocaleval.evaluation.benchmarks.vocalcoach import published as vocalcoach
from vocaleval.evaluation.benchmarks.vocalgrad import published as vocalgrad
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.models.transformers.routes import ROUTES, require_class

PAGE = (ROOT / "docs/models.md").read_text().partition("## The papers' models")[2]
_LINES = re.findall(r"^\| (?!Model )(.*) \|$", PAGE.split("\n##")[0], re.M)
TABLE = {name: cells for name, *cells in (map(str.strip, line.split("|")) for line in _LINES)}
KIMI = "moonshotai/Kimi-Audio-7B-Instruct"

_OWN_CODE = {"auto_map": {"AutoConfig": "absent.Config"}}
# The keys that tell each model, as vLLM and vllm-omni read them from its config.json.
CONFIGS = {
    "Kimi-Audio": {"architectures": ["MoonshotKimiaForCausalLM"], **_OWN_CODE},
    "MiMo-Audio": {"architectures": ["MiMoAudioModel"], "model_type": "qwen2", "audio_channels": 8},
    "Step-Audio 2": {"model_type": "step_audio_2", **_OWN_CODE},
    "Covo-Audio": {"model_type": "covo_audio", **_OWN_CODE},
    "Fun-Audio-Chat": {"model_type": "funaudiochat", "transformers_version": "4.52.3"},
}


def refusal(spec, config, hub, release, folder, *options):
    (folder / "model").mkdir()
    (folder / "model/config.json").write_text(json.dumps(config))
    hub.serve(spec, folder / "model")
    done = cli("run", "vocalgrad", "--model", spec, "--data", release, *options)
    assert done.exit_code == 2
    return done.stderr


def test_every_published_model_has_a_row():
    coaching = [score for scores in vocalcoach.PUBLISHED.values() for score in scores]
    published = {
        "VocalGrad": [score.name for score in vocalgrad.PUBLISHED if score.kind == "model"],
        "VocalCoachBench": [score.name for score in coaching if score.kind == "model"],
        "VocalAffectBench": list(vocalaffect._PUBLISHED),
    }
    for benchmark, names in published.items():
        listed = {name for name, cells in TABLE.items() if benchmark in cells[0]}
        expected = {re.sub(r" (7B|mini|\(simple protocol\))$", "", name) for name in names}
        assert expected - listed == set(), benchmark


@pytest.mark.parametrize("name", [name for name, cells in TABLE.items() if cells[3] == "Mock"])
def test_a_hosted_route_is_a_valid_spec(name, monkeypatch):
    monkeypatch.setenv("MODAL_INKLING_ENDPOINT", "http://localhost:1")
    spec = TABLE[name][1].strip("`")
    assert get_model(spec).name == spec


def test_the_table_and_the_errors_know_the_same_servers():
    served = {name for name, cells in TABLE.items() if re.search("serve(r.py)? ", cells[2])}
    assert served == {route.name for route in ROUTES} == CONFIGS.keys()


@pytest.mark.parametrize("options", [(), ("--trust-remote-code",)])
@pytest.mark.parametrize("name", CONFIGS)
def test_the_error_names_the_tables_route(name, options, hub, release, tmp_path):
    spec, command = TABLE[name][1].strip("`"), re.findall("`(.+?)`", TABLE[name][2])[-1]
    error = refusal(spec.removeprefix("openai:"), CONFIGS[name], hub, release, tmp_path, *options)
    assert f"run `{command}`. Then use --model {spec} --base-url http://127.0.0.1:8000/v1" in error


def test_a_revision_is_not_served_as_main():
    with pytest.raises(vocaleval.InputError, match=r"--revision v2 --local-dir (\S+)`.* \1`"):
        require_class(CONFIGS["Kimi-Audio"], KIMI, "v2")


def test_phi_4s_main_branch_points_to_the_revision_that_loads(hub, release, tmp_path):
    config, spec = {"model_type": "phi4mm", **_OWN_CODE}, "microsoft/Phi-4-multimodal-instruct"
    assert f"{spec} --revision refs/pr/70" in refusal(spec, config, hub, release, tmp_path)


def test_trust_is_not_advised_for_code_that_has_no_processor(hub, release, tmp_path):
    error = refusal("lab/new", {"model_type": "new", **_OWN_CODE}, hub, release, tmp_path)
    assert "--trust-remote-code" not in error
    assert "examples/function_server.py" in error


# Kimi-Audio's interface, around a model that compares the loudness of a clip's two halves.
KIMIA = """
import array, types, wave

class KimiAudio:
    def __init__(self, model_path, load_detokenizer=True):
        self.path = model_path
        tokenizer = types.SimpleNamespace(encode=lambda text, *, bos, eos: text.split())
        self.prompt_manager = types.SimpleNamespace(text_tokenizer=tokenizer)

    def generate(self, chats, output_type="text", text_temperature=0.0, max_new_tokens=-1):
        assert {chat["role"] for chat in chats} == {"user"}
        paths = [chat["content"] for chat in chats if chat["message_type"] == "audio"]
        if chats[0]["content"] == "Who?":
            return None, f"I am {self.path}"
        if not paths:
            return None, " ".join(chat["content"] for chat in chats)
        with wave.open(paths[0]) as file:
            sizes = list(map(abs, array.array("h", file.readframes(file.getnframes()))))
        swells = sum(sizes[len(sizes) // 2 :]) > sum(sizes[: len(sizes) // 2])
        words = ["increase" if swells else "decrease", "in", paths[0]]
        return None, " ".join(words[:max_new_tokens])
"""


@contextmanager
def serving(command, folder):
    """Serve the manual's function on Python 3.10, with no package installed."""
    shutil.copy(ROOT / "examples/function_server.py", folder)
    (folder / "kimi.py").write_text(re.search(r"(?s)```python\n(.*?)```", PAGE)[1])
    (folder / "kimia_infer/api").mkdir(parents=True)
    (folder / "kimia_infer/api/kimia.py").write_text(KIMIA)
    arguments = shlex.split(command)[1:]
    command = [python_of("3.10", or_own=True), "-E", "-S", *arguments, "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    command = re.search(r"^python function_server.py .*$", PAGE, re.M)[0]
    with serving(command, tmp_path_factory.mktemp("kimi")) as address:
        yield address


def served_rows(url, release, out, **options):
    options |= {"base_url": url, "data": release, "out": out, "limit": 12}
    result = vocaleval.run("vocalgrad", f"openai:{KIMI}", **options)["vocalgrad"]
    return result, read_rows(out / "vocalgrad/responses.jsonl")


def test_the_server_hands_clips_to_the_function_as_files(url, release, tmp_path):
    result, rows = served_rows(url, release, tmp_path / "run")
    assert url.startswith("http://127.0.0.1:")
    assert result.metrics["accuracy"] == 1
    assert "|decoding:official|" in result.signature
    assert {row["finish_reason"] for row in rows} == {"stop"}
    assert [row for row in rows if Path(row["response"].split()[-1]).exists()] == []


def test_a_reply_at_the_token_limit_is_stored_as_cut(url, release, tmp_path):
    _, rows = served_rows(url, release, tmp_path / "run", max_new_tokens=2)
    assert {(row["finish_reason"], row["usage"]["output_tokens"]) for row in rows} == {
        ("length", 2)
    }


def test_the_functions_error_reaches_the_user(url, release, tmp_path):
    with pytest.raises(vocaleval.RunError, match="ValueError: This function only decodes greedily"):
        served_rows(url, release, tmp_path / "run", seed=1)


def turn(role, content):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    ("change", "status", "text"),
    [
        ({"messages": [turn("system", "Be fair."), turn("user", "Why?")]}, 200, "Be fair. Why?"),
        ({"model": "other"}, 404, f"has the model '{KIMI}'"),
        ({"repetition_penalty": 1.1}, 400, "Unsupported parameter: repetition_penalty"),
        ({"stream": True}, 400, "Unsupported parameter: stream"),
        ({"messages": [turn("user", "A"), turn("user", "B")]}, 400, "one user message"),
        ({"messages": [turn("user", [{"type": "audio_url"}])]}, 400, "as input_audio"),
        ({"messages": None}, 400, "TypeError"),
    ],
)
def test_the_server_refuses_what_it_would_not_apply(change, status, text, url):
    body = {"model": KIMI, "messages": [turn("user", "Why?")], "temperature": 0} | change
    response = httpx.post(f"{url}/chat/completions", json=body, trust_env=False)
    assert response.status_code == status
    assert text in response.text


def test_the_errors_command_serves_the_checkpoint_that_was_named(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "my/tuned kimi").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(CONFIGS["Kimi-Audio"]))
    error = cli("run", "vocalgrad", "--model", "my/tuned kimi", "--data", release).stderr
    assert f"openai:{folder}" in error
    (tmp_path / "elsewhere").mkdir()
    with serving(re.search("`(.*?)`", error)[1], tmp_path / "elsewhere") as address:
        body = {"model": str(folder), "messages": [turn("user", "Who?")], "temperature": 0}
        response = httpx.post(f"{address}/chat/completions", json=body, trust_env=False)
    assert f"I am {folder}" in response.text


def test_an_address_without_a_prefix_suggests_the_prefix(url, release):
    done = cli("run", "vocalgrad", "--model", KIMI, "--base-url", url, "--data", release)
    assert f"use --model openai:{KIMI}." in done.stderr


def test_a_wrong_address_or_effort_gets_a_remedy_that_works(url, release, tmp_path):
    with pytest.raises(vocaleval.RunError, match=r"Check its name, any base_url=.*ends in /v1"):
        served_rows(url.removesuffix("/v1"), release, tmp_path / "a")
    with pytest.raises(vocaleval.RunError, match="Leave out reasoning_effort="):
        served_rows(url, release, tmp_path / "b", reasoning_effort="low")


@pytest.mark.parametrize(
    ("function", "is_busy", "text"),
    [
        ("mine:load", True, "Cannot listen on 127.0.0.1:"),
        ("mine.py:load", False, "Loading m"),
        ("mine:absent", False, "There is no function mine:absent."),
        ("absent.mine:load", False, "There is no function"),
        ("mine", False, "as MODULE:FUNCTION"),
    ],
)
def test_the_server_starts_or_says_why_not(function, is_busy, text, url, tmp_path):
    (tmp_path / "mine.py").write_text("def load(name): raise SystemExit(f'Loading {name}')")
    command = [sys.executable, ROOT / "examples/function_server.py", function, "--checkpoint", "m"]
    command += ["--port", str(httpx.URL(url).port if is_busy else 0)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert text in done.stderr
    assert "Traceback" not in done.stderr
