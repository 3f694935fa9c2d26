"""A study in Chromium, from the command's link to a board beside a model."""

import re
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import vocaleval
from support import cli, read_rows
from support.calls import write_calls
from support.releases import release_rows, write_release
from support.study import answer_to, take_test
from vocaleval.evaluation.listening import trials

PHONE = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}
PATIENCE = 60_000


class Person:
    """Presses what a listener would, and hears the samples that the page was sent."""

    def __init__(self, browser, link, **device):
        self.page, self.responses = browser.new_context(**device).new_page(), []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("response", self.note)
        self.page.goto(link)

    def note(self, response):
        if response.request.method == "POST" and response.ok:
            self.responses.append(response)

    def wait_for(self, trial):
        self.page.locator(f"#trial:not([hidden]) progress[value='{trial}']").wait_for()
        self.shown = self.responses[-1].json()

    def play(self, trial):
        self.wait_for(trial)
        expect(self.page.locator("#answers input").first).to_be_disabled()
        *first, last = self.page.locator(".play").all()
        for button in first:
            button.click()
            expect(button).to_have_text("Play again", timeout=PATIENCE)
        last.click()

    def answer(self):
        (at,) = answer_to(self.shown)
        self.page.get_by_label(self.shown["options"][at]).check()
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        self.page.get_by_role("button", name="Next").click()


@pytest.fixture
def command():
    started = []

    def start(*arguments):
        words = [sys.executable, "-m", "vocaleval", "listen", *map(str, arguments)]
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        return started[-1], re.search(r"http\S+", started[-1].stdout.readline())[0]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_from_the_link_to_a_board(browser, command, tmp_path):
    sources = [(f"s{n}_01", f"s{n}_001") for n in range(8)]
    rows = release_rows(("volume",), sources)
    data, out = write_release(tmp_path / "set", rows), tmp_path / "runs"
    options = ("vocalgrad", "--data", data, "--out", out / "people", "--limit=8", "--per-item=2")
    options += (
        "--trials=4",
        "--completion-code=C0DE",
        "--instructions=<b>I agree</b> to take part",
    )
    server, link = command(*options)
    people = [Person(browser, link) for _ in range(3)]
    people.append(Person(browser, f"{link}?PROLIFIC_PID=5f1&STUDY_ID=s&SESSION_ID=t", **PHONE))
    for person in people:
        expect(person.page.get_by_text("<b>I agree</b> to take part")).to_be_visible()
        person.page.get_by_role("button", name="Start").dblclick()

    for trial in range(12):
        for person in people:
            person.play(trial)
        assert "__" not in people[0].page.content() + people[0].page.url
        if trial == 5:
            people[0].page.context.set_offline(True)
        if trial == 7:
            server.kill()
            server.wait()
        for person in people:
            person.answer()
        if trial in (5, 7):
            expect(people[0].page.get_by_text("No connection")).to_be_visible()
        if trial == 5:
            people[0].page.context.set_offline(False)
            people[1].wait_for(6)
            people[1].page.reload()
        if trial == 7:  # One listener closes the page while their answer is still unsent.
            people[2].page.goto("about:blank")
            server, same = command(*options)
            people[2].page.goto(same)

    for person in people:
        expect(person.page.locator("#code")).to_have_text("C0DE", timeout=PATIENCE)
    back = people[3].page.get_by_role("link", name="Return to Prolific")
    expect(back).to_have_attribute("href", "https://app.prolific.com/submissions/complete?cc=C0DE")
    expect(people[0].page.get_by_text("Return to Prolific")).to_be_hidden()
    people[0].page.get_by_role("button", name="Start for another person").click()
    expect(people[0].page.get_by_text("There is no free place")).to_be_visible()
    server.send_signal(signal.SIGTERM)
    printed = server.communicate()[0]
    assert server.returncode == 0
    assert "Listeners: 4 of 4 accepted. The study is complete." in printed
    assert len(read_rows(out / "people/vocalgrad/responses.jsonl")) == 16

    cli("run", "vocalgrad", "--model=baseline:majority", "--data", data, "--out", out / "model")
    page = browser.new_page()
    page.goto(vocaleval.report(out, tmp_path / "report.html").as_uri())
    board = page.locator("table", has_text="People").first
    expect(board.locator("tr", has_text="listeners: 4")).to_contain_text("100.0%")
    expect(board.get_by_role("link", name="baseline:majority")).to_be_visible()
    expect(
        page.get_by_text("the 8 clips that people and models both answered").first
    ).to_be_visible()
    expect(page.get_by_role("heading", name="vocalgrad: baseline:majority")).to_have_count(1)


@pytest.mark.parametrize("kind", ["slider", "tags"])
def test_the_other_controls(browser, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(trials.Page, "seconds", 0)
    table = write_calls(tmp_path).parent / "calls/labels.csv"
    task = vocaleval.multilabel_task("tags", table, label="mood", prompt="{choices}?")
    if kind == "slider":
        task = vocaleval.rating_task("age", table, label="caller", prompt="?", scale=(0, 99))
    with vocaleval.listen(task, out=tmp_path / "out", limit=2) as test:
        take_test(test.link, "5f1", stop_at=1)
        person = Person(browser, f"{test.link}?PROLIFIC_PID=5f1", **PHONE)
        person.play(1)
        if kind == "slider":
            expect(person.page.get_by_role("slider")).to_be_enabled(timeout=PATIENCE)
            expect(person.page.get_by_role("button", name="Next")).to_be_disabled()
            person.page.get_by_role("slider").fill("73")
        else:
            for label in ("calm", "very angry"):
                person.page.get_by_label(label).check()
        person.page.get_by_role("button", name="Next").click()
        person.wait_for(2)
    reply = read_rows(tmp_path / "out" / task.name / "trials.jsonl")[-1]["reply"]
    assert reply == {"slider": "73", "tags": '["calm", "very angry"]'}[kind]
