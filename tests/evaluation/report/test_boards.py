"""Only like is ranked with like, and a rank claims no more than the tests show."""

import re
import shutil
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import vocaleval
from support import read_rows, write_rows
from support.releases import listener, release_rows, row_id, write_release
from support.scripted import stored_result

OPPOSITE = {"increase": "decrease", "decrease": "increase"}
SPEAKERS = 14
ROWS = release_rows(("volume",), [(f"s{n}_01", f"s{n}_001") for n in range(SPEAKERS)])


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_release(tmp_path / "small", ROWS[:12])


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Score a model that gets so many of each speaker's 24 clips right."""
    data = write_release(tmp_path_factory.mktemp("index"), ROWS, audio=False)

    def score(name, right, rows=ROWS, **options):
        right = np.broadcast_to(right, SPEAKERS)
        replies = [
            {"id": row_id(row), "model_id": name}
            | {"response": row["label"] if at % 24 < right[at // 24] else OPPOSITE[row["label"]]}
            for at, row in enumerate(rows)
        ]
        return vocaleval.score("vocalgrad", replies, data, **options)

    return score


def run(name, data, model=listener, **options):
    vocaleval.run("vocalgrad", model, name=name, data=data, out=f"runs/{name}", **options)


def run_rows(runs):
    return vocaleval.leaderboard(runs).query("kind == 'run'")


def boards(runs="runs"):
    return sorted(sorted(rows["name"]) for _, rows in run_rows(runs).groupby("board"))


def ranks(results):
    """Return the best and the worst place of each run that has a rank."""
    rows = run_rows(results).dropna(subset="rank")
    return {row.name: (row.rank, row.rank_worst) for row in rows.itertuples()}


@pytest.mark.parametrize(
    "options",
    [{"limit": 6}, {"temperature": 0.7}, {"max_new_tokens": 4}, {"system_prompt": "system.txt"}],
    ids=lambda options: next(iter(options)),
)
def test_a_run_is_ranked_only_with_those_that_were_asked_alike(small, tmp_path, options):
    (tmp_path / "system.txt").write_text("Listen closely.")
    run("plain", small)
    run("a", small, **options)
    run("b", small, lambda request: "increase", **options)
    assert boards() == [["a", "b"], ["plain"]]


def test_two_system_prompts_are_apart(small, tmp_path):
    for name in ("a", "b"):
        (tmp_path / "system.txt").write_text(f"You are {name}.")
        run(name, small, system_prompt="system.txt")
    assert boards() == [["a"], ["b"]]


def test_the_seeds_of_a_sampled_run_share_a_board(small):
    for seed in (1, 2):
        run(f"seed{seed}", small, temperature=0.7, seed=seed)
    assert boards() == [["seed1", "seed2"]]


def test_a_run_is_ranked_only_with_those_that_heard_as_much(small, tmp_path):
    for name, heard in {"all": None, "a": 1, "b": 1, "less": 0.4}.items():
        run(name, small)
        journal = tmp_path / "runs" / name / "vocalgrad/responses.jsonl"
        if heard:
            write_rows(journal, [row | {"heard_seconds": heard} for row in read_rows(journal)])
    assert boards() == [["a", "b"], ["all"], ["less"]]


def test_other_audio_is_told_apart_by_the_folders_alone(small, tmp_path):
    other = write_release(tmp_path / "other", ROWS[:12][::-1])  # Each clip gets another seed.
    for name, data in {"a": small, "b": small, "other": other}.items():
        run(name, data)
    shutil.rmtree(small)
    shutil.rmtree(other)
    assert boards() == [["a", "b"], ["other"]]
    signatures = {stored_result(folder)["signature"] for folder in tmp_path.glob("runs/*/*")}
    assert len(signatures) == 2


def test_an_incomplete_result_has_no_rank_and_is_in_no_verdict(scored):
    results = [scored("good", 20), scored("poor", 12), scored("cut short", 24, ROWS[:-1])]
    assert ranks(results) == {"good": (1, 1), "poor": (2, 2)}
    rows = vocaleval.leaderboard(results).set_index("name")
    assert rows.status["cut short"] == "incomplete"
    assert "cut short" not in "".join(rows.verdict.dropna())


def test_a_partial_result_is_a_sample_with_a_board_of_its_own(scored):
    results = [scored("whole", 20), scored("part", 24, ROWS[:-1], partial=True)]
    assert boards(results) == [["part"], ["whole"]]


def test_runs_that_answer_alike_share_a_rank(scored):
    results = [scored("best", 24), scored("a", 18), scored("b", 18), scored("last", 12)]
    assert ranks(results) == {"best": (1, 1), "a": (2, 3), "b": (2, 3), "last": (4, 4)}


def test_a_run_that_ties_with_a_winner_and_its_loser_gets_a_range(scored, tmp_path):
    """A beats C on eight speakers, and B is four of those from each: 2 / 2**4 is no gap."""
    results = [
        scored(name, [20] * better + [12] * (SPEAKERS - better))
        for name, better in {"a": 8, "b": 4, "c": 0}.items()
    ]
    assert ranks(results) == {"a": (1, 2), "b": (1, 3), "c": (2, 3)}
    page = vocaleval.report(results, tmp_path / "page.html", audio=False).read_text()
    assert re.findall(r'<td class="rank">([^<]+)', page) == ["1-2", "1-3", "2-3"]


def test_a_gap_must_survive_the_correction_for_every_pair(scored):
    """Six speakers give 2 / 2**6 = 0.031 alone, and three times that among three pairs."""
    a, b, c = scored("a", [20] * 6 + [12] * 8), scored("b", 12), scored("c", 12)
    assert ranks([a, b]) == {"a": (1, 1), "b": (2, 2)}
    assert ranks([a, b, c]) == {"a": (1, 3), "b": (1, 3), "c": (1, 3)}


def test_ten_equal_models_share_a_rank(scored):
    right = np.random.default_rng(0).binomial(24, 0.7, (10, SPEAKERS))
    assert min(stats.ttest_rel(a, b).pvalue for a, b in combinations(right, 2)) < 0.05
    assert set(ranks([scored(f"m{n}", own) for n, own in enumerate(right)]).values()) == {(1, 10)}


def test_a_lower_score_never_has_a_better_place(scored):
    """Steady beats last on every speaker. Erratic scores highest, and is shown to beat neither."""
    results = [scored("erratic", [24] * 8 + [2] * 6), scored("steady", 13), scored("last", 12)]
    assert ranks(results) == {"erratic": (1, 3), "steady": (1, 3), "last": (2, 3)}


def test_cross_attribute_runs_are_ranked_by_the_diagonal(release, tmp_path):
    def ignores_the_question(request):
        return listener(request)

    def hears_only_volume(request):
        return listener(request) if "volume" in request.text else "It stays the same."

    for model in (ignores_the_question, hears_only_volume):
        options = {
            "data": release,
            "variant": "cross-attribute",
            "category": "volume",
            "limit": 108,
        }
        vocaleval.run("vocalgrad", model, out=tmp_path / "runs" / model.__name__, **options)
    rows = vocaleval.leaderboard(tmp_path / "runs").query("kind == 'run'")
    assert rows.score.tolist() == [1, 1]
    assert rows["rank"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("/home/me/ckpt/", "ckpt"),
        ("openai:/home/me/ckpt-7", "openai:ckpt-7"),
        ("../clients/acme/ckpt", "ckpt"),
        (r"C:\Users\me\ckpt", "ckpt"),
        ("openai:openai/gpt-oss-120b", "openai:openai/gpt-oss-120b"),
        ("ours w/ LoRA w/o noise", "ours w/ LoRA w/o noise"),
    ],
)
def test_a_name_shows_no_private_folders(scored, name, shown):
    assert run_rows(scored(name, 12, ROWS[:24]))["name"].item() == shown
