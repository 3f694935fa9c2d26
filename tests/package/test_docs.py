"""The demo, and the examples in the README and the docs, which use what the demo leaves."""

import contextlib
import doctest
import html
import importlib
import re
import shlex

import nbclient
import nbformat
import pytest
import soundfile
import typer

import vocaleval
from support import ROOT, cli, tiny_models
from support.examples import modules_with_examples
from support.manual import blocks, check_commands
from support.releases import official_rows, ramp, write_release
from vocaleval.evaluation.cli import app

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
PAGES += ROOT.glob("docs/**/*.md")
# The examples of metrics/ need no demo, and are run in tests/metrics.
CARDS = list(ROOT.glob("metrics/*/README.md"))
MODULES = modules_with_examples("loaders", "dataset_scripts", "evaluation")
README = PAGES[0].read_text()
UNTRAINED = "Whisper + untrained audio-LM"
JOBS = [page for page in sorted(ROOT.glob("docs/*.md")) if page.stem not in ("index", "glossary")]


def each_page_with(text):
    pages = [page for page in PAGES if text in page.read_text()]
    return pytest.mark.parametrize("page", pages, ids=lambda p: f"{p.parent.name}/{p.name}")


def succeed(*arguments):
    done = cli(*arguments)
    assert done.exit_code == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def demo(small_lm, real_hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    with real_hub(), contextlib.chdir(folder):
        done = cli("demo", "--out", "demo")
    assert done.exit_code == 0, done.stderr
    return folder, done


@pytest.fixture
def after_the_demo(demo, monkeypatch):
    """The demo's folder as the working directory, and only the models that it downloaded."""
    monkeypatch.chdir(demo[0])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return demo[0]


def test_the_demo_prints_little_and_no_warning(demo):
    _, done = demo
    assert len(done.stdout.splitlines()) < 30
    assert done.stderr == ""
    assert done.stdout.splitlines()[-1].strip() in README


def test_the_demos_report_tells_its_story(demo):
    runs = [demo[0] / "demo" / name for name in ("baseline", "read-out", "small-audio-lm")]
    board = vocaleval.leaderboard(runs).set_index("name")
    assert board.board.nunique() == 1
    assert board.score_low["Whisper + trained read-out"] > 0.8
    assert board.score_low[UNTRAINED] < 0.5 < board.score_high[UNTRAINED]
    page = html.unescape((demo[0] / "demo/report.html").read_text())
    assert "worse than Whisper + trained read-out" in page
    assert "on clips made from synthetic voices" in page
    assert "Kept by the encoder" in page
    assert "data:audio/" in page


def test_the_readme_shows_the_demos_result(demo):
    (shown,) = blocks(ROOT / "README.md", "text")
    printed = next(part for part in demo[1].stdout.split("\n\n") if part.startswith("rank"))
    score = r"([\d.]+)%"
    assert re.sub(score, "", shown).split() == re.sub(score, "", printed).split()
    # On another processor, a near tie in the untrained model may fall the other way.
    expected = pytest.approx([float(n) for n in re.findall(score, shown)], abs=3)
    assert [float(n) for n in re.findall(score, printed)] == expected


def test_the_demo_can_be_repeated(after_the_demo, demo):
    assert succeed("demo", "--out", "demo") == demo[1].stdout


def test_clips_alone_need_a_folder():
    assert "--clips-only needs --out DIR" in cli("demo", "--clips-only").stderr


@each_page_with(">>>")
def test_python_examples(after_the_demo, page):
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert failed == 0
    assert attempted > 0


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(after_the_demo, name):
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, extraglobs={"vocaleval": vocaleval})
    assert failed == 0
    assert attempted > 0


@pytest.mark.parametrize("name", [n for n in vocaleval.__all__ if not n.endswith("Error")])
def test_every_public_function_has_an_example(name):
    public = getattr(vocaleval, name)
    assert ">>>" in public.__doc__
    assert public.__module__ in [*MODULES, *modules_with_examples("metrics")]


@each_page_with("```console")
def test_commands_print_what_the_page_shows(after_the_demo, page):
    check_commands(page, after_the_demo, succeed)


@pytest.mark.parametrize("page", JOBS, ids=lambda page: page.name)
def test_a_page_leads_with_its_job_and_an_example_that_is_run(page):
    lead, _, rest = page.read_text().partition("```")
    assert re.search(r"^\w", lead, re.MULTILINE)
    assert rest.startswith(("console\n$ vocaleval ", "pycon\n>>> "))
    assert "+SKIP" not in rest.partition("```")[0]


@each_page_with("\nvocaleval ")
def test_commands_that_are_not_run_have_only_real_flags(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"(?:^|-m )vocaleval ([^#&\n]*)", text, re.MULTILINE):
        command, words = typer.main.get_command(app), iter(line.split())
        while hasattr(command, "commands"):
            command = command.commands[next(words)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[\w-]+", line)) <= flags


def test_the_notebook(demo):
    notebook = nbformat.read(ROOT / "examples/from_run_to_plot.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=demo[0], timeout=600)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert "worse" in "".join(data.get("text/plain", "") for data in shown)
    assert "image/png" in shown[-1]


def test_the_real_benchmarks_command_against_stand_ins(hub, tmp_path, monkeypatch):
    (command,) = re.findall(r"^vocaleval (run vocalgrad .*)$", README, re.MULTILINE)
    arguments = shlex.split(command)
    for part in tiny_models.build("qwen2_audio", tmp_path):
        part.save_pretrained(tmp_path / "model")
    hub.serve(arguments[arguments.index("--model") + 1], tmp_path / "model")
    rows = [row | {"file_name": "one.wav", "duration_sec": 1.5} for row in official_rows()]
    soundfile.write(
        write_release(tmp_path / "data", rows, audio=False) / "one.wav", ramp(1.5), 8000
    )
    hub.serve("ynklab/vocalgrad", tmp_path / "data", "00e66e7aef76a453b3c98eeadd6c7ca7ced0cf78")
    monkeypatch.chdir(tmp_path)
    done = cli(*arguments, "--limit", 2)
    assert "|data:00e66e7|items:2-" in done.stdout
    assert "|decoding:official|" in done.stdout


def test_the_hosted_command_against_stand_ins(hub, provider, affect, monkeypatch):
    (command,) = re.findall(r"^vocaleval (run vocalaffect .*)$", README, re.MULTILINE)
    hub.serve("besimple-ai/vocal-affect-bench", affect, "8d4165f514befc282dc20360b2d28522d9523413")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.url)
    assert "accuracy_all" in cli(*shlex.split(command)).stdout
    assert len(provider.calls) == 14


def test_links_between_pages_lead_somewhere():
    pages = [*PAGES, *CARDS]
    links = [(p, link) for p in pages for link in re.findall(r"\]\((?!http)(.+?)\)", p.read_text())]
    assert links
    for page, link in links:
        name, _, anchor = link.partition("#")
        text = (page.parent / name if name else page).read_text(errors="replace")
        headings = re.findall(r"^#+ (.+)$", text, re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        ], link
