"""The main job, from an installed copy, outside the checkout."""

import csv
import json
import re
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from functools import partial
from pathlib import Path

import pytest
import soundfile
import soxr
import transformers

import vocaleval
from support import ROOT, cli, python, read_rows, scripted, tiny_models
from support.calls import call_rows, write_calls
from support.manual import check_commands
from support.releases import official_prompt, write_csv

METRIC = """
import evaluate, sys
metric = evaluate.load("vocalgrad_accuracy")
print(metric.compute(predictions=["It increases."], references=["increase"])["accuracy"])
print(sys.modules["vocaleval"].__file__)
"""


def succeed(*arguments, **options):
    done = python(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a git repository."""
    folder = tmp_path_factory.mktemp("source") / "vocaleval"

    def unwanted(parent, names):
        outputs = ("runs", "dist", "demo", "site") if Path(parent) == ROOT else ()
        return shutil.ignore_patterns(".*", "__pycache__", *outputs)(parent, names)

    shutil.copytree(ROOT, folder, symlinks=True, ignore=unwanted)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder


@pytest.fixture(autouse=True)
def no_checkout_on_the_path(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def data(speech, tmp_path):
    out = tmp_path / "set"
    flags = ("--category=volume", "--category=background_noise", "--max-sources=1")
    done = cli("data", "generate", "vocalgrad", "--speech", speech, "--out", out, *flags)
    assert done.exit_code == 0, done.stderr
    return out


def install(requirement, folder):
    """Install into a new environment, which borrows its dependencies from this one."""
    venv.create(folder)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    interpreter = folder / "bin/python"
    flags = (
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--ignore-installed",
        "--no-compile",
    )
    succeed("-m", "pip", "install", *flags, requirement, executable=interpreter)
    return interpreter


def check_installation(interpreter, model, data, hub, tmp_path):
    hub.serve("lab/set", data)
    here = {"executable": interpreter, "cwd": tmp_path, "env": hub.environment(tmp_path / "hf")}
    accuracy, package = succeed("-c", METRIC, **here).split()
    assert (accuracy, hub.requests) == ("1.0", [])
    assert Path(package).is_relative_to(interpreter.parents[1])

    command = interpreter.with_name("vocaleval")
    job = ("run", "vocalgrad", "--model", model, "--data", "lab/set", "--out", "runs/x")
    table = succeed(command, *job, "--limit", 4, "--max-new-tokens", 5, **here)
    assert "background_noise" in table
    assert len(hub.audio_downloads()) == 4
    folder = tmp_path / "runs/x/vocalgrad"
    metrics = json.loads((folder / "results.json").read_text())["metrics"]
    assert (metrics["n_rows"], metrics["n_error"]) == (4, 0)

    rows = read_rows(folder / "responses.jsonl")
    assert [row["response"] for row in rows] == list(plain_loop(model, data, rows))
    assert len({row["response"] for row in rows}) > 2


def check_the_guides_task(interpreter, tmp_path):
    """On the reference emotion clips where they are present, and otherwise on tones."""
    guide = (ROOT / "docs/choosing.md").read_text()
    emotion = ROOT.parent / "shared/audio/emotion"
    write_calls(tmp_path)
    rows = call_rows()
    if emotion.is_dir():
        listed = csv.DictReader((emotion / "labels.csv").read_text().splitlines())
        rows = [
            {"file": emotion / r["file"], "mood": r["label"], "caller": r["speaker"]}
            | {"region": r["corpus"]}
            for r in listed
        ]
        write_csv(tmp_path / "calls/labels.csv", rows)
    (tmp_path / "complaints.yaml").write_text(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    command = re.search(
        r"^vocaleval (run complaints.yaml .*baseline:random.*)", guide, re.MULTILINE
    )[1]
    succeed("-m", "vocaleval", *command.split(), executable=interpreter, cwd=tmp_path)
    folder = tmp_path / "runs/complaints/complaints"
    replies = [row["response"] for row in read_rows(folder / "responses.jsonl")]
    correct = sum(reply == row["mood"] for reply, row in zip(replies, rows, strict=True))
    result = json.loads((folder / "results.json").read_text())
    assert result["metrics"]["accuracy"] == correct / len(rows)
    assert result["details"]["interval"]["clusters"] == len({row["caller"] for row in rows})


def plain_loop(folder, data, rows):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForMultimodalLM.from_pretrained(folder)
    for row in rows:
        samples, rate = soundfile.read(next(data.rglob(f"{row['id']}.wav")), dtype="float32")
        content = [
            {"type": "text", "text": official_prompt(row["id"].split("__")[0])},
            {"type": "audio", "audio": soxr.resample(samples, rate, 16_000)},
        ]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        tokens = model.generate(**inputs, max_new_tokens=5, do_sample=False)
        yield processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """A wheel that is built from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    succeed("-m", "build", "--no-isolation", "--outdir", folder, source)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("env"))


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    return install(f"git+{source.as_uri()}", tmp_path_factory.mktemp("env"))


def test_what_the_wheel_holds(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    top = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert top == {"vocaleval", "_vocaleval_hook.py", "vocaleval.pth", "vocaleval.start"}
    assert "vocaleval/metrics/vocalgrad_accuracy/README.md" in names
    assert "vocaleval/evaluation/tasks/ready/meld.yaml" in names
    assert {"vocaleval/space/app.py", "vocaleval/evaluation/report/templates/parts.css"} <= {*names}


def test_the_wheel_runs_a_tiny_model(installed, data, hub, tmp_path):
    for part in tiny_models.build("qwen2_audio", tmp_path):
        part.save_pretrained(tmp_path / "model")
    check_installation(installed, tmp_path / "model", data, hub, tmp_path)


def test_a_git_url_runs_the_guides_task(from_git, tmp_path):
    check_the_guides_task(from_git, tmp_path)


@pytest.mark.parametrize("installation", ["installed", "from_git"])
def test_an_installed_copy_runs_the_tutorial(installation, request, tmp_path):
    interpreter = request.getfixturevalue(installation)
    here = {"executable": interpreter, "cwd": tmp_path}
    package = succeed("-c", "import vocaleval; print(vocaleval.__file__)", **here)
    assert Path(package).is_relative_to(interpreter.parents[1])
    command = partial(succeed, interpreter.with_name("vocaleval"), **here)
    check_commands(ROOT / "docs/tutorial.md", tmp_path, command)
    assert "worse than baseline:acoustic" in (tmp_path / "report.html").read_text()


def test_the_wheel_takes_three_runs_to_a_paper(installed, speakers, tmp_path):
    for name in ("strong", "twin", "weaker"):
        model = getattr(scripted, name)
        vocaleval.run("vocalgrad", model, name=name, data=speakers, out=tmp_path / "runs" / name)
    here = {"executable": installed, "cwd": tmp_path}
    table = succeed("-m", "vocaleval", "leaderboard", "runs", "--format", "latex", **here)
    files = ("--out", "report.html", "--figures", "figures", "--no-audio")
    succeed("-m", "vocaleval", "report", "runs", *files, **here)
    page = (tmp_path / "report.html").read_text()
    plotted = (tmp_path / "figures/leaderboard-vocalgrad-accuracy.csv").read_text()
    for name in ("strong", "twin", "weaker"):
        accuracy = scripted.stored_result(tmp_path / "runs" / name / "vocalgrad")["metrics"][
            "accuracy"
        ]
        assert f"& {name} & {100 * accuracy:.1f} " in table
        assert f"{name},{accuracy}," in plotted
        assert f"{accuracy:.1%}" in page
