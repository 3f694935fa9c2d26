"""Every tab of the app, in a browser, and what a visitor must not be able to do."""

import base64
import csv
import gzip
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import closing, contextmanager

import httpx
import numpy as np
import pytest
import soundfile
from packaging.requirements import Requirement
from playwright.sync_api import expect

import vocaleval
from support import ROOT, cli, write_rows
from support.calls import write_calls
from support.recorders import recorded
from support.releases import listener, release_rows, row_id, write_release
from vocaleval.dataset_scripts.babble import babble
from vocaleval.space.hearing import HearingTest, Voices

# A Space does without these.
ABSENT = ("torch", "transformers", "accelerate", "datasets", "evaluate", "psutil")
expect.set_options(timeout=120_000)
FAST_FORWARD = "addEventListener('play', event => { event.target.playbackRate = 16 }, true)"


@contextmanager
def served(*arguments, cwd, env=None):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"HF_HUB_OFFLINE": "1", "GRADIO_SERVER_PORT": str(port), "HF_HOME": str(cwd / "hf")}
    # Bytecode shows which copy of the package was imported.
    settings |= {"GRADIO_TEMP_DIR": str(cwd / "uploads"), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, env=os.environ | settings | (env or {})) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def refuses(request):
    return "I cannot help with that."


@pytest.fixture(scope="module")
def app(tmp_path_factory, speech):
    folder = tmp_path_factory.mktemp("app")
    release = write_release(folder / "release")
    vocaleval.run("vocalgrad", listener, data=release, out=folder / "<b>mine")
    vocaleval.run(write_calls(folder), "baseline:majority", out=folder / "<b>mine")
    vocaleval.run("vocalgrad", "baseline:acoustic", data=release, out=folder / "why/a", name="dsp")
    vocaleval.threshold(refuses, speech, category="volume", trials=48, out=folder / "why/refuses")
    shutil.copytree(ROOT / "tests/fixtures/v1/experiments/out", folder / "why", dirs_exist_ok=True)
    with served("-m", "vocaleval", "app", "<b>mine", "why", "--data", release, cwd=folder) as url:
        yield url, folder


@pytest.fixture(scope="module")
def page(browser, app):
    """One visitor, who goes through the tabs."""
    return opened(browser, app[0])


@pytest.fixture
def newcomer(browser, app):
    """A visitor whose browser has kept nothing yet."""
    with closing(opened(browser, app[0])) as page:
        yield page


def opened(browser, url, script=FAST_FORWARD):
    page = browser.new_page()
    page.add_init_script(script)
    page.set_default_timeout(120_000)
    page.route(lambda address: not address.startswith((url, "blob:")), lambda route: route.abort())
    page.goto(url)
    return page


def go_to(page, tab):
    page.get_by_role("tab", name=tab).click()
    if (clear := page.locator("[role=tabpanel]:visible").get_by_label("Clear")).count():
        clear.first.click()


def samples_of(player):
    content = base64.b64decode(player.get_attribute("src").partition(",")[2])
    return soundfile.read(io.BytesIO(content))[0]


def test_listen(page):
    go_to(page, "Listen")
    question = page.locator("#question")
    for turn, is_right in enumerate((True, False), 1):
        expect(question).to_contain_text("increase or decrease")
        assert not re.search("__(up|down)", page.content())
        first, last = np.array_split(samples_of(question.locator("audio")), 2)
        guess = "Increase" if (last.std() > first.std()) == is_right else "Decrease"
        page.get_by_role("button", name=guess, exact=True).click()
        expect(question).to_contain_text("Right" if is_right else "Not quite")
        expect(page.locator("#standing")).to_contain_text(f"You: 1 of {turn}")
        expect(page.get_by_role("button", name=guess, exact=True)).to_be_disabled()
        expect(page.get_by_role("button", name="Next clip")).to_be_focused()
        page.get_by_role("button", name="Next clip").click()
    assert "Kimi-Audio" in page.inner_text("#standing")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def begin(page):
    button(page, "Start the test").press("Enter")
    expect(button(page, "It increases")).to_be_focused()


def answer(page, number, label="increase"):
    """Hear a trial out, and answer it by keyboard."""
    expect(page.locator("#trial")).to_contain_text(f"Clip {number} of 36")
    page.locator("#trial audio").evaluate("audio => { if (!audio.ended) audio.play() }")
    page.wait_for_function("document.querySelector('#trial-answers [aria-disabled=false]')")
    button(page, f"It {label}s").press("Enter")


def test_a_visitor_who_is_always_right(newcomer, app):
    page, before = newcomer, set(app[1].rglob("*"))
    begin(page)
    with page.expect_request(lambda request: "seed" in (request.post_data or "")) as sent:
        page.reload()
    seed = sent.value.post_data_json["data"][0]["tests"]["volume"]["seed"]
    twin = HearingTest(Voices(), "volume", seed)
    while twin.trial:
        label = "increase" if twin.trial.endswith("__up") else "decrease"
        answer(page, twin.answered + 1, label)
        twin.answer(label)
    result = page.locator("#trial")
    expect(result).to_contain_text("You got 36 of 36 right. You heard changes even near the")
    expect(result).to_contain_text("baseline:acoustic is a program that measures the signal")
    expect(result.locator(".outcome")).to_be_focused()
    expect(button(page, "It increases")).to_be_hidden()
    assert result.locator("figure").count() == 2
    assert set(app[1].rglob("*")) == before


def test_the_score_and_the_test_outlast_a_reload_and_a_lost_connection(newcomer):
    page, trial = newcomer, newcomer.locator("#trial")
    expect(page.locator("#question")).to_contain_text("increase or decrease")
    button(page, "Increase").click()
    expect(button(page, "Next clip")).to_be_focused()
    begin(page)
    answer(page, 1)
    expect(trial).to_contain_text("Clip 2 of 36")
    heard = samples_of(trial.locator("audio"))

    page.reload()
    expect(trial).to_contain_text("Clip 2 of 36")
    expect(trial.locator("audio")).to_be_in_viewport()
    assert np.array_equal(samples_of(trial.locator("audio")), heard)

    page.context.set_offline(True)
    answer(page, 2)
    expect(page.get_by_text("Connection to the server was lost")).to_be_visible()
    with page.expect_event("load"):  # Gradio reloads the page.
        page.context.set_offline(False)
    answer(page, 2)
    expect(trial).to_contain_text("Clip 3 of 36")
    expect(page.locator("#standing")).to_contain_text(re.compile(r"You: \d of 1"))

    page.get_by_role("button", name="Reset my score").click()
    button(page, "Discard my guesses").click()
    expect(page.locator("#standing")).not_to_contain_text("You:")


def test_no_answer_is_lost_or_given_by_accident(browser, app):
    page = opened(browser, app[0], FAST_FORWARD.replace("playbackRate = 16", "playbackRate = 0"))
    trial, attributes = page.locator("#trial"), page.locator("fieldset", has_text="to test")
    begin(page)
    expect(button(page, "Start the test")).to_be_hidden()
    button(page, "It increases").click(force=True)  # The clip has not been heard.
    trial.locator("audio").evaluate("audio => audio.play().then(() => audio.playbackRate = 16)")
    button(page, "It increases").click()
    button(page, "It decreases").click(force=True)
    expect(trial).to_contain_text("Clip 2 of 36")
    button(page, "It decreases").click(force=True)

    attributes.get_by_label("echo").check()
    expect(button(page, "Start the test")).to_be_visible()
    attributes.get_by_label("volume").check()
    expect(trial).to_contain_text("Clip 2 of 36. Does the volume")
    expect(button(page, "It increases")).to_be_disabled()

    page.get_by_role("button", name="Start again").click()
    button(page, "Discard my answers for this attribute").click()
    button(page, "Start the test").click()
    expect(trial).to_contain_text("Clip 1 of 36")
    page.close()


def test_a_second_tab_erases_no_answer(browser, app):
    with closing(browser.new_context()) as context:
        idle = opened(context, app[0])
        button(idle, "Start the test").wait_for()
        idle.locator("#question audio").wait_for()
        busy = opened(context, app[0])
        begin(busy)
        answer(busy, 1)
        expect(busy.locator("#trial")).to_contain_text("Clip 2 of 36", timeout=60_000)
        with idle.expect_event("load"):
            idle.locator("fieldset", has_text="to test").get_by_label("echo").click()
        expect(idle.locator("#trial")).to_contain_text("Clip 2 of 36", timeout=60_000)


def test_a_browser_that_refuses_storage_still_takes_the_test(browser, app):
    refusal = "Object.defineProperty(window, 'localStorage', {get() { throw Error('Refused') }})"
    with closing(opened(browser, app[0], f"{refusal}; {FAST_FORWARD}")) as page:
        begin(page)
        answer(page, 1)
        expect(page.locator("#trial")).to_contain_text("Clip 2 of 36")


def test_a_visitor_with_no_recording_and_no_replies(page):
    go_to(page, "Try your voice")
    page.get_by_role("button", name="Use a supplied voice").click()
    expect(page.locator("#voice-result")).to_contain_text("“increase”, which is right")

    go_to(page, "Score")
    page.get_by_role("button", name="Score an example").click()
    address = page.locator("#score-result a[download]").get_attribute("href")
    rows = list(csv.DictReader(base64.b64decode(address.partition(",")[2]).decode().splitlines()))
    words = {"up": "increase", "down": "decrease"}
    right = sum(words[row["id"].rpartition("__")[2]] in row["response"] for row in rows)
    expect(page.locator("#score-result .board .run")).to_contain_text(f"{right / len(rows):.1%}")
    expect(page.locator("#score-result")).to_contain_text("tier: The size of the change")


def ask(page, name, result):
    """Press a button, and wait until its result has arrived and taken the focus."""
    button(page, name).click()
    expect(page.locator(result)).to_be_focused()
    return page.locator(result)


def transform(page, recording):
    go_to(page, "Try your voice")
    page.locator("input[type=file]").first.set_input_files(recording)
    expect(page.get_by_label("Play", exact=True)).to_be_visible()
    page.get_by_label("down", exact=True).check()
    ask(page, "Transform and ask", "#voice-result")


def test_only_the_start_of_a_recording_that_states_no_length_is_used(page, tmp_path):
    speech = np.tile(babble(1)[::6], 8)
    assert len(speech) > 8000 * 21
    content = recorded("live webm", speech, 8000)
    transform(page, {"name": "me.webm", "mimeType": "video/webm", "buffer": content})
    expect(page.locator("#voice-result")).to_contain_text("only its first 20 s are used")
    expect(page.locator("#voice-result .end")).to_have_text(["20.0 s"] * 2)


@pytest.mark.parametrize("kind", ["m4a", "fragmented mp4", "webm"])
def test_try_your_voice(page, tmp_path, kind):
    (path := tmp_path / f"me.{kind.split()[-1]}").write_bytes(recorded(kind, babble(1)))
    transform(page, path)
    expect(page.locator("#voice-result")).to_contain_text("“decrease”, which is right")
    before, after = map(samples_of, page.locator("#voice-result audio").all())
    gains = [
        a.std() / b.std()
        for a, b in zip(*(np.array_split(s, 2) for s in (after, before)), strict=True)
    ]
    assert gains[0] > 1 > gains[1]
    assert page.locator("#voice-result img").count() == 2


def test_recording_with_the_microphone(page):
    go_to(page, "Try your voice")
    page.get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(2500)
    page.get_by_role("button", name="Stop").first.click()
    expect(page.get_by_label("Play", exact=True)).to_be_visible()
    ask(page, "Transform and ask", "#voice-result")
    # The fake microphone gives beeps, so it is enough that they were decoded.
    expect(page.locator("#voice-result")).to_contain_text(re.compile("answers|s of speech"))


def score(page, file):
    go_to(page, "Score")
    page.locator("[role=tabpanel]:visible input[type=file]").set_input_files(file)
    expect(page.locator(".file-preview")).to_be_visible()
    return ask(page, "Score the file", "#score-result")


def test_score(page, app, tmp_path):
    rows = [{"id": row_id(row), "response": "increase"} for row in release_rows()]
    shown = score(page, write_rows(tmp_path / "good.jsonl", rows))
    expect(shown.locator(".board .run")).to_contain_text("50.0%")
    expect(shown).to_contain_text("Confusion")
    assert str(app[1]) not in shown.inner_text()


def test_a_bad_file_is_refused_by_its_own_name(page, app, tmp_path):
    shown = score(page, write_rows(tmp_path / "bad.jsonl", [{"id": "<b>x", "response": ""}]))
    expect(shown).to_contain_text("bad.jsonl, line 1: unknown id '<b>x'")
    assert str(app[1]) not in shown.inner_text()


def test_on_a_phone_the_wrong_file_gets_its_remedy_in_view(newcomer, app, tmp_path):
    page, run = newcomer, app[1] / "<b>mine/vocalgrad"
    page.set_viewport_size({"width": 380, "height": 600})
    soundfile.write(tmp_path / "me.mp3", babble(1), 48_000)
    for file, remedy in (
        (tmp_path / "me.mp3", "me.mp3 is not a table. Give a model's replies"),
        (run / "results.json", "Give the run's responses.jsonl"),
    ):
        expect(score(page, file)).to_contain_text(remedy)
        expect(page.locator("#score-result .notice")).to_be_in_viewport(ratio=1)
        expect(page.locator(".file-preview a")).to_be_hidden()  # The app would refuse it.
    expect(score(page, run / "responses.jsonl").locator("table").first).to_be_in_viewport()


def test_warnings_are_the_commands_own_and_their_option_is_offered(newcomer, app, tmp_path):
    rows = [{"id": row_id(row), "response": "increase"} for row in release_rows()]
    file = write_rows(tmp_path / "some.jsonl", rows[:-2])
    printed = cli("score", "vocalgrad", file, "--data", app[1] / "release", "--json").stdout
    expect(score(newcomer, file).locator(".warnings li")).to_have_text(
        json.loads(printed)["warnings"]
    )
    newcomer.get_by_label("--partial").check()
    expect(ask(newcomer, "Score the file", "#score-result")).to_contain_text("as a sample.")
    expect(newcomer.locator("#score-result")).not_to_contain_text("incomplete")


def test_a_small_upload_may_not_unpack_into_a_large_table(page, tmp_path):
    (path := tmp_path / "replies.csv.gz").write_bytes(gzip.compress(b"id,response\n" * 5_000_000))
    expect(score(page, path)).to_contain_text("replies.csv.gz is larger than the limit of 50 MB")


def check_the_owners_results(page):
    go_to(page, "Leaderboard")
    tab = page.locator("[role=tabpanel]:visible")
    expect(tab.locator(".board .run", has_text="releases:listener").first).to_be_visible()
    expect(tab).to_contain_text("dsp is a program that measures the signal, and no language model")
    expect(tab.locator("#thresholds")).to_contain_text("48 of 48 replies name no single answer")
    expect(tab.locator("#thresholds")).to_contain_text("dB")
    tab.get_by_label("ramps", exact=True).check()
    expect(tab.locator("#probe")).to_contain_text("layer")
    tab.get_by_label("complaints").check()
    expect(tab.locator(".board .run")).to_contain_text("baseline:majority")
    expect(tab).to_contain_text("baseline:majority is a rule that hears nothing")
    expect(tab).to_contain_text("caller sound? Answer with one of: angry, calm, very angry.")


def test_leaderboard(page):
    check_the_owners_results(page)
    page.locator("[role=tabpanel]:visible input[value=vocalcoach-pairwise]").check()
    expect(page.locator(".board:visible")).to_contain_text("74.5%")


def test_on_a_phone_every_tab_is_in_reach_and_fits(page):
    page.set_viewport_size({"width": 380, "height": 800})
    for tab in ("Listen", "Try your voice", "Score", "Leaderboard"):
        page.get_by_role("tab", name=tab).click(timeout=10_000)
        assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_a_visitor_names_no_path_and_no_address(app, hub):
    url, folder = app
    own = httpx.post(
        f"{url}/gradio_api/upload", files={"files": ("mine.csv", b"id,response")}
    ).json()[0]

    def status(path):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        return httpx.post(
            f"{url}/gradio_api/call/score", json={"data": ["vocalgrad", file, False]}
        ).status_code

    index = str(folder / "release/metadata.csv")
    assert status(own) == 200
    assert {status(path) for path in (index, f"{hub.url}/x.csv", f"{own}/../../../release", 7)} == {
        403
    }
    for route in (
        f"file={index}",
        f"file={own}",
        f"file={hub.url}/x.wav",
        f"proxy={hub.url}",
        "file=",
    ):
        assert httpx.get(f"{url}/gradio_api/{route}").status_code == 403
    assert hub.requests == []


def test_a_space_installs_every_other_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = {Requirement(line).name for line in project["dependencies"]}
    lines = (ROOT / "space/requirements.txt").read_text().splitlines()
    listed = {Requirement(line).name for line in lines}
    with_gradio_or_librosa = {
        "huggingface_hub",
        "pandas",
        "pydantic",
        "rich",
        "scikit-learn",
        "typer",
    }
    assert needed - listed - with_gradio_or_librosa == set(ABSENT)


def test_the_published_space_runs_from_its_own_files_without_the_hub(browser, app, hub):
    assert cli("publish", "space", "lab/app", app[1] / "<b>mine", app[1] / "why").exit_code == 0
    folder = hub.repos["lab/app"][0]
    assert not any(str(app[1]).encode() in path.read_bytes() for path in folder.rglob("*.json"))
    for name in ABSENT:
        (folder / f"{name}.py").write_text("raise ModuleNotFoundError")
    (folder / "talker.py").write_text("def reply(request):\n    return 'It gets louder.'\n")
    with served("app.py", cwd=folder, env={"VOCALEVAL_APP_MODEL": "python:talker:reply"}) as url:
        page = opened(browser, url)
        expect(page.locator("#question")).to_contain_text("this clip is generated")
        assert len(samples_of(page.locator("#question audio"))) > 48_000
        begin(page)
        answer(page, 1)
        expect(page.locator("#trial")).to_contain_text("Clip 2 of 36")
        check_the_owners_results(page)
        go_to(page, "Try your voice")
        expect(ask(page, "No recording? Use a supplied voice", "#voice-result")).to_contain_text(
            "“It gets louder.”, which names neither “increase” nor “decrease”, and so counts as"
        )
    assert (folder / "vocaleval/space/__pycache__").is_dir()
