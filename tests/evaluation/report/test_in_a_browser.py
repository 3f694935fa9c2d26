"""The report in Chromium: its filters, the keyboard, a phone's width and print."""

import re

import pytest

import vocaleval
from support import ROOT, coaching, read_rows, scripted
from support.other_releases import affect_release, coach, coach_release, empath, hertz_of
from support.releases import listener
from vocaleval.evaluation.report import page as pages

NASTY = '</script><img src=x onerror="window.hacked=1">&amp; 音'
PHONE = {"width": 380, "height": 800}


def sloppy(request):
    """Unparsed on the clips of 1.0 s, failing on those of 1.1 s, and otherwise often right."""
    length = len(request.audio[0].samples)
    if length == 8800:
        raise ValueError("Out of memory")
    return NASTY if length == 8000 else scripted.weaker(request)


def rates_the_best_take_lowest(request):
    clip = request.audio[0]
    hertz = hertz_of(clip.samples, clip.sample_rate)
    return f'{{"quality_score_0_5": {0 if hertz == 400 else hertz / 100}}}'


@pytest.fixture(scope="module")
def folder(three_runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    out, data = folder / "<b>run", three_runs.parent / "set"
    singing = {"data": coach_release(folder / "coach", folder / "extra"), "out": out}
    singing["audio_dir"] = folder / "extra"
    coaching.add_claims(singing["data"])
    with pytest.raises(vocaleval.RunError, match="Out of memory"):
        vocaleval.run("vocalgrad", sloppy, name="<i>model</i>", data=data, out=out)
    vocaleval.run("vocalgrad", listener, variant="cross-attribute", data=data, limit=36, out=out)
    vocaleval.run("vocalaffect", empath, data=affect_release(folder / "affect"), out=out)
    vocaleval.run("vocalcoach-claims", coaching.oracle, judge=coaching.judge, **singing)
    vocaleval.run("vocalcoach-pairwise", coach, **singing)
    vocaleval.run("vocalcoach-score", rates_the_best_take_lowest, **singing)
    vocaleval.audit("vocalgrad", "baseline:majority", data=data, limit=24, out=out)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(pages, "_PAGE_BYTES", 2_500_000)  # Room for a few clips of each run.
        vocaleval.report([out, three_runs / "strong"], folder / "report.html", all_audio=True)
    return folder


@pytest.fixture(scope="module")
def loaded(browser, folder):
    page, faults = browser.new_page(viewport=PHONE), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith(("data:", "file:")) or faults.append(r.url))
    page.goto((folder / "report.html").as_uri())
    yield page, faults
    page.close()


@pytest.fixture
def page(loaded):
    """The page on a phone, with no filter set. It is large, so it is loaded only once."""
    page, faults = loaded
    page.emulate_media(media="screen")
    page.evaluate(
        """() => {
        dispatchEvent(new Event("afterprint"));
        for (const control of document.querySelectorAll(".filters > *")) control.value = "";
        for (const filters of document.querySelectorAll(".filters")) {
            filters.dispatchEvent(new Event("input"));
        }
    }"""
    )
    page.set_viewport_size(PHONE)
    yield page
    assert faults == []


def section_of(page, title="vocalgrad: <i>model</i>"):
    return page.locator("section", has=page.locator("h2", has_text=title))


def found(section):
    return int(section.locator("output").inner_text().split()[0].replace(",", ""))


def replies(folder):
    rows = read_rows(folder / "vocalgrad/responses.jsonl")
    return {row["id"]: row.get("response") for row in rows}


def test_a_models_text_stays_text(page):
    assert page.evaluate("window.hacked") is None
    assert "<i>model</i>" in page.inner_text("#leaderboard")
    assert "<b>run" in page.inner_text("#leaderboard")
    section = section_of(page)
    section.get_by_label("Outcome").select_option("unparsed")
    assert NASTY in section.locator("article:visible").first.inner_text()
    assert NASTY in section.locator(".replies").inner_text()
    assert "The audio changes nothing" in page.inner_text("#audit")
    sides = page.locator(".sides").first.inner_text()
    assert re.search(r"(?s)experts.*hertz\. STRICT_HIT.*model.*Hum on one note\. VALID", sides)


def test_the_filters_count_every_row(page, folder, three_runs):
    own, section = replies(folder / "<b>run"), section_of(page)
    echo = {name: reply for name, reply in own.items() if name.startswith("echo")}
    right = {"up": "It increases.", "down": "It decreases."}
    counts = {
        "wrong": sum(reply != right[name.rpartition("__")[2]] for name, reply in echo.items()),
        "unparsed": list(echo.values()).count(NASTY),
        "failed": list(echo.values()).count(None),
    }
    assert counts["wrong"] > 120 > counts["failed"] > 0  # There are only 120 full examples.
    section.get_by_label("category").select_option("echo")
    for outcome, count in counts.items():
        section.get_by_label("Outcome").select_option(outcome)
        assert found(section) == count
    section.get_by_label("Outcome").select_option("")

    for text, count in (("OVER TIME", 0), ("IT INCR", list(echo.values()).count(right["up"]))):
        section.get_by_label("Search").fill(text)
        assert found(section) == count  # The first is in every prompt, and in no reply.
    section.get_by_label("Search").fill("")

    other = replies(three_runs / "strong")
    section.get_by_label("Disagreement").select_option(label="Disagrees with strong")
    assert found(section) == sum(reply != other[name] for name, reply in echo.items())


def test_each_task_has_its_own_filters(page):
    affect = section_of(page, "vocalaffect:")
    affect.get_by_label("emotion").select_option("sad")
    assert found(affect) == 2
    claims = section_of(page, "vocalcoach-claims:")
    claims.get_by_label("vocal issue").select_option("PITCH")
    assert found(claims) == 6
    # The judge finds one correction in each reply weak: "Try harder."
    assert claims.get_by_label("fault").locator("option").all_inner_texts() == ["Any fault", "WEAK"]
    claims.get_by_label("fault").select_option("WEAK")
    assert found(claims) == 6
    # The take of 400 Hz is the best of its triplet, and is rated below both of the others.
    ratings = section_of(page, "vocalcoach-score:")
    ratings.get_by_label("Outcome").select_option("wrong")
    assert set(ratings.locator("article:visible code").all_inner_texts()) == {"007", "9", "2"}


def test_replies_that_are_left_out_are_owned_up_to(browser, release, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_TEXT_BYTES", 100_000)
    run = vocaleval.run("vocalgrad", lambda r: f"{r.audio[0].samples.sum()} " * 300, data=release)
    page = browser.new_page()
    page.goto(vocaleval.report(run, tmp_path / "page.html", audio=False).as_uri())
    assert page.inner_text("output").startswith("96 found")
    page.get_by_label("Search").fill("0")
    assert "were not searched" in page.inner_text("output")


def test_after_back_the_filters_agree_with_the_list(browser, three_runs, tmp_path):
    page = browser.new_page()
    page.goto(vocaleval.report(three_runs / "strong", tmp_path / "a.html", audio=False).as_uri())
    section = section_of(page, "vocalgrad: strong")
    section.get_by_label("category").select_option("echo")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert found(section) == {"": 576, "echo": 288}[section.get_by_label("category").input_value()]


def test_more_examples_moves_the_focus_to_the_first_new_one(page):
    section = section_of(page)
    section.get_by_text("More examples").press("Enter")
    assert section.locator("article:visible").count() == 18
    assert section.locator("article:visible").nth(6).evaluate("c => c === document.activeElement")


def test_one_clip_plays_at_a_time(page):
    card = section_of(page).locator("article:visible").first
    assert card.locator("img").evaluate("image => image.naturalWidth") == 420
    playing = (
        section_of(page)
        .locator("article:visible audio")
        .evaluate_all(
            """async ([first, second]) => {
            first.loop = second.loop = true;
            await first.play();
            await second.play();
            return [!first.paused, !second.paused];
        }"""
        )
    )
    assert playing == [False, True]


def test_on_a_phone_a_wide_table_says_that_it_scrolls(page):
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    wide = section_of(page).locator(".scroll.has-more").first
    assert "Scroll" in wide.evaluate("box => getComputedStyle(box, '::before').content")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_curve_is_drawn_in_the_colour_of_the_text(browser, tmp_path, scheme):
    stored = ROOT / "tests/fixtures/v1/experiments/out"
    page = browser.new_page(color_scheme=scheme)
    page.goto(vocaleval.report(stored, tmp_path / "page.html").as_uri())
    ink = page.evaluate("getComputedStyle(document.body).color")
    labels = page.locator("figure svg text")
    assert set(labels.evaluate_all("all => all.map(text => getComputedStyle(text).fill)")) == {ink}
    assert "#000000" not in page.content()


def test_print_keeps_colours_and_cuts_nothing(page):
    page.set_viewport_size({"width": 700, "height": 900})  # A4, within its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for part in (".fill", ".heat .above"):
        style = "part => getComputedStyle(part).printColorAdjust"
        assert page.locator(part).first.evaluate(style) == "exact"
    cut = page.locator(".scroll, pre").evaluate_all(
        """parts => parts
            .filter(p => p.scrollWidth > p.clientWidth + 1 || p.scrollHeight > p.clientHeight + 1)
            .map(p => p.innerText)"""
    )
    assert cut == []
