"""One page with every experiment and answer type, read in Chromium as a newcomer would."""

import csv

import numpy as np
import pytest
import soundfile

import vocaleval
from support import ROOT, coaching, listening, speaking, write_rows
from support.other_releases import coach, coach_release, write_tone
from support.releases import listener, make_official, release_rows, row_id, write_csv, write_release
from vocaleval.evaluation.report import page as pages
from vocaleval.evaluation.report.media import media_of
from vocaleval.loaders.audio import Clip

PHONE, A4, LAPTOP = 360, 700, 1280
ISSUES = ("PITCH", "RHYTHM", "DICTION", "BREATH", "VOCALIZATION", "TECHNIQUE", "EXPRESSION")
BROKEN_WORDS = """() => {
    const broken = [], range = new Range(), texts = document.createTreeWalker(document.body, 4);
    while (texts.nextNode()) {
        const text = texts.currentNode;
        if (!text.parentElement.checkVisibility()) continue;
        for (const word of text.data.matchAll(/[a-z]{2,}/gi)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const boxes = [...range.getClientRects()].filter((box) => box.width);
            if (new Set(boxes.map((box) => box.top)).size > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def rating_of(row):
    """Right, but for three rows that are 0.5, 1.5 and 1 too high."""
    return round(listening.RATINGS[row] + {0: 0.5, 10: 1.5, 20: 1}.get(row, 0), 1)


@pytest.fixture(scope="module")
def loaded(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("newcomer")
    out, data = folder / "runs", write_release(folder / "set")
    table = listening.write_table(folder / "table")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    write_csv(table, [row | {"room": ""} for row in rows[:7]] + rows[7:])
    vocaleval.run(listening.rating_task(table), listening.answering(rating_of), out=out)
    for task in (listening.tags_task(table), listening.options_task(table)):
        vocaleval.run(task, listening.answering(lambda _: "rain"), out=out)
    spoken, asr = speaking.spoken(folder / "spoken", rows=12), "python:support.speaking:asr"
    vocaleval.run(spoken, f"cascade:{asr}+python:support.speaking:by_words", out=out)
    vocaleval.audit(spoken, speaking.by_voice, asr=asr, out=out)
    vocaleval.run("vocalgrad", listener, variant="cross-attribute", data=data, limit=72, out=out)
    noises = ["noise:20", "noise:5"]
    vocaleval.robustness("vocalgrad", listener, conditions=noises, data=data, limit=8, out=out)
    singing = {"data": coach_release(folder / "coach", folder / "extra"), "out": out}
    singing["audio_dir"] = folder / "extra"
    coaching.add_claims(singing["data"])
    vocaleval.run("vocalcoach-claims", coaching.oracle, judge=coaching.judge, **singing)
    vocaleval.run(["vocalcoach-top3", "vocalcoach-pairwise"], coach, **singing)
    stored = ROOT / "tests/fixtures/v2"
    others = [
        stored / "tuned",
        *(stored / f"experiments/vocalgrad@{n}" for n in ("probe", "threshold")),
    ]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(pages, "_PAGE_BYTES", 1_800_000)  # Room for a few clips of each run.
        path = vocaleval.report([out, *others], folder / "report.html")
    page = browser.new_page()
    page.goto(path.as_uri())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # Unfolds the tables.
    yield page
    page.close()


@pytest.fixture
def page(loaded):
    show_on(loaded, LAPTOP)
    return loaded


def show_on(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media="print" if width == A4 else "screen")


def section_of(page, title):
    return page.locator("section", has=page.locator("h2", has_text=title))


def terms_in(section):
    return set(section.locator(".glossary dfn").all_inner_texts())


def test_the_top_says_what_the_page_holds_and_leads_there(page):
    top = page.inner_text("body > header")
    assert "Your own task, which asks: Rate it." in top
    assert "Does a voice grow louder or softer" in top
    assert "Does the model use the audio?" in top
    links = set(page.locator("nav a").evaluate_all("all => all.map(a => a.hash.slice(1))"))
    parts = page.locator("section, .examples, footer").evaluate_all("all => all.map(p => p.id)")
    assert links == set(parts)


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("audit", {"the other order", "the words removed", "changed", "points lost", "p"}),
        ("probe", {"log-mel", "encoder", "audio frames", "shuffled labels"}),
        ("robustness", {"noise:20", "noise:5", "unchanged"}),
        ("thresholds", {"tiers", "says increase"}),
        ("finetune", {"difference", "95% interval"}),
        ("transfer", {"difference", "p"}),
    ],
)
def test_each_experiment_has_a_plot_and_explains_itself(page, name, terms):
    section = page.locator(f"#{name}")
    assert section.locator(".preface").is_visible()
    assert section.locator("figure").first.is_visible()
    assert terms <= terms_in(section)


def test_a_term_that_is_not_used_is_not_explained(page):
    assert "projector" not in terms_in(page.locator("#probe"))  # This probe is of a bare encoder.


def test_a_lone_curve_has_text_of_an_ordinary_size(page):
    assert page.locator("#robustness svg text").first.bounding_box()["height"] < 24


def test_the_cross_attribute_grid_tells_hearing_from_ignoring_the_question(page):
    """This model reports the clip's direction whatever it is asked, so every cell is 100%."""
    grid = page.locator("figure", has_text="Cross-attribute accuracy")
    cells = grid.locator("td[style]").evaluate_all(
        """all => all.map(cell => [
            cell.parentElement.cells[0].innerText,
            cell.closest("table").rows[0].cells[cell.cellIndex].innerText,
            cell.className,
        ])"""
    )
    assert len(cells) == 18
    for changed, asked, kind in cells:
        assert kind == ("above outlined" if changed == asked else "below")
    assert "Elsewhere 50% is best" in grid.inner_text()


def test_coaching_cards_explain_their_terms(page):
    card = section_of(page, "vocalcoach-top3").locator("article:visible").first
    assert "what the prompt calls PHONATION" in card.inner_text()
    assert terms_in(card) == {"VOCALIZATION"}  # The reply has the other two by their own names.
    claims = section_of(page, "vocalcoach-claims")
    assert {"STRICT_HIT", "COARSE_HIT", "VALID", "WEAK"} <= terms_in(claims)


def test_not_official_is_followed_by_its_reason(page):
    reason = section_of(page, "vocalcoach-top3").locator("h2 + p").inner_text()
    assert reason.startswith("Why it is not official:")
    assert "vocaleval's own wording" in reason


def test_a_board_says_why_a_run_is_not_official(browser, release, hub, monkeypatch, tmp_path):
    make_official(release, hub, monkeypatch)
    run = vocaleval.run("vocalgrad", listener, max_new_tokens=7)
    page = browser.new_page()
    page.goto(vocaleval.report(run, tmp_path / "page.html", audio=False).as_uri())
    row = page.locator(".board .run").inner_text()
    assert "Why it is not official: The decoding is not the standard one" in row


@pytest.mark.parametrize(
    ("task", "column", "value", "count"),
    [("quality:", "room", "unknown", 7), ("tags:", "tags", "none", listening.TAGS.count([]))],
)
def test_an_empty_value_has_a_filter(page, task, column, value, count):
    section = section_of(page, task)
    section.get_by_label(column).select_option(value)
    shown = section.locator("output").inner_text()
    section.get_by_label(column).select_option("")
    assert shown.startswith(f"{count} found")


def test_ratings_have_a_grid_and_the_furthest_off_come_first(page):
    section = section_of(page, "quality:")
    assert section.locator("article:visible code").first.inner_text() == "10.wav"
    counts = section.locator("figure", has_text="Ratings, rounded").locator("td").all_inner_texts()
    assert sum(map(int, counts)) == listening.ROWS


def test_a_cascade_is_explained_beside_its_transcripts(page):
    assert "The model is a cascade" in section_of(page, "feeling:").inner_text()
    assert page.get_by_text("The model is a cascade").count() == 1


def test_a_panels_cards_say_who_answered_what(browser, release, tmp_path):
    """Everyone is right, but for Cy on the first clip."""
    rows = [
        {"id": row_id(row), "listener": name, "response": row["label"]}
        for row in release_rows()[:4]
        for name in ("Ann", "Bo", "<i>Cy")
    ]
    rows[2]["response"] = "decrease"
    people = vocaleval.score("vocalgrad", write_rows(tmp_path / "people.jsonl", rows), release)
    model = vocaleval.run("vocalgrad", "baseline:majority", data=release)
    page = browser.new_page()
    page.goto(vocaleval.report([people, model], tmp_path / "page.html", audio=False).as_uri())
    assert "People, a panel of 3" in page.inner_text("nav")
    assert "baseline:majority, a rule that hears nothing" in page.inner_text("nav")
    section = section_of(page, "People")
    assert section.get_by_label("Disagreement").is_visible()
    section.get_by_label("Outcome").select_option("wrong")
    (card,) = section.locator("article:visible").all()
    assert card.locator("code").inner_text() == rows[0]["id"]
    given = card.locator(".answers").inner_text().split()
    assert given == ["Ann", "increase", "Bo", "increase", "<i>Cy", "decrease"]
    assert card.locator(".answers .wrong").all_inner_texts() == ["decrease"]


@pytest.mark.parametrize("width", [PHONE, A4])
def test_no_word_is_broken_and_nothing_widens_the_page(page, width):
    show_on(page, width)
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_on_a_phone_every_table_shows_its_first_score(page):
    show_on(page, PHONE)
    edges = page.locator("tbody tr:first-child").evaluate_all(
        "rows => rows.map(r => r.querySelector('.number')?.getBoundingClientRect().right ?? 0)"
    )
    assert len(edges) > 30
    assert max(edges) <= PHONE


def test_every_vocal_issue_has_a_mistake_to_play(browser, tmp_path, monkeypatch):
    """Of 515 recordings 191 may be shared, as in the release. The page has room for about eight."""
    random, data = np.random.default_rng(0), tmp_path / "data"
    write_tone(data / "audio/take.wav", 300, 10)
    shares = np.array([20, 2, 2, 30, 40, 3, 3]) / 100
    recordings = [
        {"recording_id": f"B_{n}", "dataset": "B", "audio_redistributed": n < 191}
        | {"audio_path": f"audio/{n}.wav" if n < 191 else None, "audio_filename": f"{n}.wav"}
        for n in range(515)
    ]
    for n in range(191):
        (data / f"audio/{n}.wav").hardlink_to(data / "audio/take.wav")
    lists = [random.choice(ISSUES, 3, replace=False, p=shares).tolist() for _ in recordings]
    write_rows(data / "annotations/recordings.jsonl", recordings)
    experts = [{"audio_id": str(n), "top3_issues": own} for n, own in enumerate(lists)]
    write_rows(data / "annotations/top3_issue_annotations.jsonl", experts)
    results = []
    for name, answer in (("a", ISSUES[:3]), ("b", ISSUES[4:]), ("c", ISSUES[1:4])):
        replies = [{"audio_id": str(n), "top3_issues": answer} for n in range(515)]
        path = write_rows(tmp_path / f"{name}.jsonl", replies)
        results.append(vocaleval.score("vocalcoach-top3", path, data))
    path = vocaleval.report(results, tmp_path / "page.html", audio=False)
    clip = len(media_of(Clip(*soundfile.read(data / "audio/take.wav", dtype="float32"))))
    monkeypatch.setattr(pages, "_PAGE_BYTES", path.stat().st_size + 180_000 + 8 * clip)
    page = browser.new_page()
    page.goto(vocaleval.report(results, path).as_uri())
    assert page.locator(".player[id]").count() <= 8
    assert page.locator(".examples").count() == 3
    for examples in page.locator(".examples").all():
        examples.get_by_label("Outcome").select_option("wrong")
        for issue in ISSUES:
            examples.get_by_label("vocal issue").select_option(issue)
            assert examples.locator("article:visible audio").count() > 0, issue
