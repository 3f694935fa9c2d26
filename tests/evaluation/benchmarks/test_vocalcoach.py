import hashlib
import json
import shutil

import numpy as np
import pytest

import vocaleval
from support import cli, read_rows, tiny_models, write_rows
from support.other_releases import RATE, TAKES, coach, hertz_of, write_tone
from support.providers import KEY
from support.providers.running import pose_as
from support.releases import listener
from vocaleval import InputError, RunError
from vocaleval.evaluation.benchmarks.vocalcoach import prompts
from vocaleval.loaders.vocalcoach import references

TOP3, SEGMENT, PAIRS, SCORE = (f"vocalcoach-{t}" for t in ("top3", "segment", "pairwise", "score"))
requests = []


def recording(request):
    requests.append(request)
    return coach(request)


@pytest.fixture
def run(singing, tmp_path):
    requests.clear()

    def run(task="vocalcoach", model=recording, **options):
        return vocaleval.run(task, model, **singing | {"out": tmp_path / "run"} | options)

    return run


@pytest.mark.parametrize("stored", [True, False])
def test_all_four_tasks_and_the_request_that_two_share(run, tmp_path, stored):
    results = run(out=tmp_path / "run" if stored else None)
    assert results[TOP3].metrics["f1_at_3"] == pytest.approx((1 + 1 / 3) / 2)
    assert results[SEGMENT].metrics["match"] == 1 / 3
    assert results[PAIRS].metrics["direct_pairwise_accuracy"] == 1
    assert results[SCORE].metrics["score_pairwise_accuracy"] == 1
    assert len(requests) == 6 + 3 + 6
    assert {request.decoding.max_new_tokens for request in requests} == {512}
    for task, result in results.items() if stored else ():
        assert vocaleval.score(task, tmp_path / "run") == result
        assert "|prompt:ours|decoding:greedy-512|" in result.signature


def test_a_request_is_shared_between_commands_but_not_between_models(
    run, provider, tmp_path, monkeypatch
):
    pose_as("openai", provider, monkeypatch)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.say = lambda call: '{"top3_issues": ["BREATH"], "quality_score_0_5": 3}'
    for task in (SCORE, TOP3):
        run(task, "openai:m", base_url=provider.url)
    assert len(provider.calls) == 6
    top3 = tmp_path / "run" / TOP3
    assert vocaleval.score(SCORE, top3 / "responses.jsonl").metrics["unused_score_n"] == 2
    shutil.rmtree(top3)
    assert run(TOP3, "baseline:majority")[TOP3].metrics["top1"] == 0


def test_a_function_is_not_given_its_replies_from_another_command(run):
    run(SCORE)
    run(TOP3)
    assert len(requests) == 4 + 6


def test_the_simple_protocol_asks_apart_and_has_its_own_folders(run, tmp_path):
    def model(request):
        requests.append(request)
        return (
            str(hertz_of(request.audio[0].samples, RATE) / 200)
            if "number" in request.text
            else "Breath"
        )

    results = run([TOP3, SCORE], model, protocol="simple")
    assert (len(requests), results[SCORE].metrics["score_pairwise_accuracy"]) == (6 + 4, 1)
    assert sorted(p.name for p in (tmp_path / "run").iterdir()) == [
        f"{SCORE}@simple",
        f"{TOP3}@simple",
    ]
    assert vocaleval.score(SCORE, tmp_path / "run") == results[SCORE]
    with pytest.raises(InputError, match="protocol= does not apply"):
        run("vocalaffect", protocol="simple", audio_dir=None)


def test_only_the_first_180_seconds_are_played_and_that_is_no_cut(run, singing, tmp_path):
    write_tone(singing["data"] / "audio/diverse_song/solo.wav", 600, seconds=200)
    result = run(TOP3)[TOP3]
    assert max(request.audio[0].duration_seconds for request in requests) == 180
    (row,) = [r for r in read_rows(tmp_path / f"run/{TOP3}/responses.jsonl") if r["id"] == "solo"]
    assert (row["audio_seconds"], row["heard_seconds"], result.details["n_cut_clips"]) == (
        200,
        180,
        0,
    )


def test_a_segment_without_a_clip_is_cropped_from_its_recording(run, singing):
    result = run(SEGMENT)[SEGMENT]
    heard = {hertz_of(r.audio[0].samples, RATE): r.audio[0].samples for r in requests}
    assert {hertz: len(samples) for hertz, samples in heard.items()} == {
        700: 10_000,
        500: 8800,
        300: 8800,
    }
    whole = vocaleval.read_audio(singing["data"] / "audio/diverse_song/song (2).wav")
    np.testing.assert_array_equal(heard[500], whole[4000:12_800])
    assert any(
        warning.startswith("2 segments have no packaged clip") for warning in result.warnings
    )
    row = vocaleval.load_dataset(SEGMENT, **singing)[1]
    np.testing.assert_array_equal(vocaleval.read_audio(row["audio"]), heard[500])


@pytest.mark.parametrize("streaming", [False, True])
def test_the_loaders_rows(run, singing, streaming):
    run([TOP3, PAIRS])
    pairs = list(vocaleval.load_dataset(PAIRS, **singing, streaming=streaming))
    assert [pair["id"] for pair in pairs[:3]] == ["t1_pair_1", "t1_pair_2", "t1_pair_3"]
    assert [hertz_of(vocaleval.read_audio(clip), RATE) for clip in pairs[0]["audio"]] == [100, 200]
    rows = list(vocaleval.load_dataset(TOP3, singing["data"], streaming=streaming))
    assert [(row["id"], bool(row["audio"])) for row in rows] == [
        (n, TAKES[n] >= 500) for n in sorted(TAKES)
    ]
    assert rows[0]["references"][0] == ["BREATH", "VOCALIZATION", "PITCH"]
    assert {rows[0]["prompt"], pairs[0]["prompt"]} == {request.text for request in requests}


def test_missing_audio_fails_in_the_full_figure_and_not_in_the_playable_one(run, tmp_path, caplog):
    def model(request):
        assert "4 files of DAMP-S-AG (https://zenodo.org/records/3596940" in caplog.text
        return recording(request)

    with pytest.raises(RunError, match=f"{TOP3} has no score.*{SEGMENT} has no score"):
        run(model=model, audio_dir=None)
    assert f"{PAIRS} is skipped" in caplog.text
    top3 = vocaleval.score(TOP3, tmp_path / "run")
    assert "|replies:incomplete-2-of-6|" in top3.signature
    assert (top3.metrics["n"], top3.metrics["top1"]) == (6, pytest.approx(0.5 * 2 / 6))
    assert (top3.breakdowns["playable_only"]["n"], top3.breakdowns["playable_only"]["top1"]) == (
        2,
        0.5,
    )
    assert top3.warnings[0].startswith("4 of 6 recordings got no reply: 4 have missing audio")
    assert "playable only" in cli("score", TOP3, tmp_path / "run").stdout

    with pytest.raises(RunError, match=r"No audio was found.*audio_dir="):
        run([PAIRS, SCORE], audio_dir=None)
    assert run(TOP3, model)[TOP3].details["n_missing_audio"] == 0
    assert len(requests) == 2 + 2 + 2 + 4  # The two stored replies are checked on resuming.


@pytest.mark.parametrize(
    ("task", "key"), [(PAIRS, "direct_pairwise_accuracy"), (SCORE, "score_pairwise_accuracy")]
)
def test_only_whole_triplets_are_playable(run, singing, tmp_path, task, key):
    (singing["audio_dir"] / "deep/007.wav").unlink()
    with pytest.raises(RunError, match="have missing audio"):
        run(task)
    result = vocaleval.score(task, tmp_path / "run")
    playable = result.breakdowns["playable_only"]
    assert result.metrics[key] == pytest.approx(2 / 3)
    assert (playable[key], playable["triplet_n"]) == (1, 1)
    sample = run(task, partial=True)[task]
    assert (sample.metrics[key], sample.metrics["triplet_n"]) == (1, 1)


def test_an_ambiguous_file_name_is_an_error(run, singing, tmp_path):
    extra = singing["audio_dir"]
    assert run(TOP3, audio_dir=[extra, extra / "deep"])[TOP3].details["n_missing_audio"] == 0
    write_tone(tmp_path / "more/9.WAV", 300)
    with pytest.raises(InputError, match=r"9\.wav is ambiguous"):
        run(TOP3, audio_dir=[extra, tmp_path / "more"])

    table = singing["data"] / "annotations/recordings.jsonl"
    table.write_text(table.read_text().replace('"10.wav"', '"2.wav"'))
    with pytest.raises(InputError, match=r"several recordings .* rename it A_10\.wav"):
        run(TOP3)
    for name in ("10", "2"):
        (extra / f"deep/{name}.wav").rename(extra / f"A_{name}.wav")
    assert run(TOP3, out=None)[TOP3].details["n_missing_audio"] == 0


def test_data_check_says_what_to_fetch(singing):
    done = cli("data", "check", "vocalcoach", "--data", singing["data"])
    assert done.exit_code == 0
    assert "DAMP-S-AG: 4 files, https://zenodo.org/records/3596940" in done.stdout
    options = ("--data", singing["data"], "--audio-dir", singing["audio_dir"], "--json")
    report = json.loads(cli("data", "check", PAIRS, *options).stdout)
    assert (report["playable"], report["missing_sources"], report["official"]) == (6, [], False)


@pytest.mark.parametrize("task", [PAIRS, SCORE])
def test_a_limit_takes_whole_triplets(run, tmp_path, task):
    for limit, triplets in ((1, 1), (3, 1), (4, 2)):
        out = tmp_path / f"limit {limit}"
        result = run(task, limit=limit, out=out)[task]
        assert result.metrics["triplet_n"] == triplets
        assert vocaleval.score(task, out) == result


def test_the_majority_baseline_stands_beside_the_model(run, tmp_path):
    results = run(model="baseline:majority")
    assert json.loads(read_rows(tmp_path / f"run/{TOP3}/responses.jsonl")[0]["response"])[
        "top3_issues"
    ] == [
        "VOCALIZATION",
        "BREATH",
        "PITCH",
    ]
    assert results[SEGMENT].metrics["match"] == 2 / 3
    for task, result in run(out=None).items():
        assert result.details["majority_baseline"].items() <= results[task].metrics.items()
    assert ["match", "66.7%", "66.7%"] in [
        line.split() for line in cli("score", SEGMENT, tmp_path / "run").stdout.splitlines()
    ]
    assert {r.details["n_unparsed"] for r in run(model="baseline:random", out=None).values()} == {0}
    with pytest.raises(InputError, match="answers only vocalgrad"):
        run(model="baseline:acoustic")


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_every_family_takes_a_pair(family, run, tmp_path, monkeypatch):
    model, processor = tiny_models.build(family, tmp_path)
    sent, template = [], processor.apply_chat_template
    monkeypatch.setattr(
        processor,
        "apply_chat_template",
        lambda chats, **k: sent.append(chats) or template(chats, **k),
    )
    result = run(PAIRS, model, processor=processor, max_new_tokens=2, limit=3)[PAIRS]
    rows = read_rows(tmp_path / f"run/{PAIRS}/responses.jsonl")
    assert [(row["error"], row["heard_seconds"]) for row in rows] == [(None, 4)] * 3
    record = json.loads((tmp_path / f"run/{PAIRS}/run.json").read_text())
    assert record["invocations"][0]["model"]["batching_fault"] is None

    parts = sent[-1][0][0]["content"]
    joined = family == "audioflamingo3"
    assert [part["type"] for part in parts] == ["text", "audio"] * (1 if joined else 2)
    assert any("played as one clip" in warning for warning in result.warnings) == joined
    if joined:
        # Requests are encoded side by side, so the last three come in any order.
        played = (np.split(c[0][0]["content"][1]["audio"], [32_000, 48_000]) for c in sent[-3:])
        heard = {(hertz_of(a, 16_000), gap.any(), hertz_of(b, 16_000)) for a, gap, b in played}
        assert heard == {(400, False, 200), (400, False, 300), (200, False, 300)}
        assert "Audio B: from 3.0 s to 5.0 s" in parts[0]["text"]


def test_the_two_routes_of_a_file(singing, tmp_path):
    def score(rows, task=SEGMENT, **options):
        path = tmp_path / "file"
        path.write_text(rows) if isinstance(rows, str) else write_rows(path, rows)
        return vocaleval.score(task, path, singing["data"], **options)

    # Only the scorer knows "respiration", and only the raw parser knows "support".
    both = [{"sample_id": "e1", "category": "respiration", "response_text": "no idea"}]
    assert (score(both).details["route"], score(both).metrics["match"]) == ("predictions", 1 / 3)
    assert (
        score(both, format="raw").details["route"],
        score(both, format="raw").metrics["match"],
    ) == ("raw", 0)
    assert score([{"task": {"sample_id": "e1"}, "text": "support"}]).metrics["match"] == 1 / 3
    assert score([{"sample_id": "e1", "text": "breath", "status": "Failed"}]).metrics["match"] == 0
    assert score([{"id": "e1", "response": None}]).details["n_failed"] == 1

    sheet = 'Recording ID;Top3 Issues\nA_007;"breath; phonation; pitch"\nsong (2);"[\'BREATH\']"\n'
    assert score(sheet, TOP3, partial=True).metrics["f1_at_3"] == pytest.approx((2 / 3 + 1 / 3) / 2)
    scores = "audio_id;score\n10;0,5\n2;1,5\n9;2\nsolo;1\n"
    assert score(scores, SCORE, partial=True).metrics["score_pairwise_accuracy"] == 1
    with pytest.raises(InputError, match="line 1: its ids disagree"):
        score([{"audio_id": "9", "recording_id": "A_2", "text": ""}], TOP3)

    quirky = score(
        [{"pair_id": f"t1_pair_{n}", "text": "Audio B is better"} for n in (1, 2)], PAIRS
    )
    assert quirky.metrics["parsed_pair_rate"] == 0
    assert "In 2 replies, a quirk" in " ".join(quirky.warnings)


def test_exports_score_the_same_by_both_routes(run, singing, release, tmp_path):
    results = run()
    results |= vocaleval.run(
        "vocalgrad", listener, data=release, out=tmp_path / "run", category="echo"
    )
    assert cli("export", tmp_path / "run", "--out", tmp_path / "out").exit_code == 0
    for task, stem in {
        TOP3: "top3",
        SEGMENT: "segment",
        PAIRS: "direct_pairwise",
        SCORE: "score",
    }.items():
        for kind, route in (("predictions", "predictions"), ("responses", "raw")):
            again = vocaleval.score(
                task, tmp_path / f"out/vocalcoach/{stem}_{kind}.jsonl", singing["data"]
            )
            assert (again.metrics, again.details["route"]) == (results[task].metrics, route)
    first = read_rows(tmp_path / "out/vocalcoach/direct_pairwise_predictions.jsonl")[0]
    assert first == {"pair_id": "t1_pair_1", "winner": "B"}
    (raw,) = (tmp_path / "out/vocalgrad/outputs/raw/vocalgrad/default/echo").iterdir()
    assert vocaleval.score("vocalgrad", raw, release).metrics == results["vocalgrad"].metrics
    assert read_rows(raw)[0].items() >= {"gold_label": "increase", "is_correct": True}.items()


@pytest.fixture
def their_prompts(hub, tmp_path, monkeypatch):
    """An invented prompt, served and pinned as if it were the authors'."""
    text = b"What is wrong here?\n"
    (folder := tmp_path / "github/prompts/main").mkdir(parents=True)
    (folder / "segment.txt").write_bytes(text)
    hub.serve("them/evaluator", tmp_path / "github", prompts.COMMIT)
    monkeypatch.setattr(prompts, "REPOSITORY", f"{hub.url}/them/evaluator/resolve")
    monkeypatch.setitem(prompts.PUBLISHED, "main/segment.txt", hashlib.sha256(text).hexdigest())
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    return folder / "segment.txt"


def test_the_authors_prompts_are_verified_by_hash(run, hub, their_prompts, tmp_path):
    def used(source):
        result = run(SEGMENT, prompts=source, out=None)[SEGMENT]
        return result.signature.partition("|prompt:")[2].partition("|")[0]

    text = their_prompts.read_text()
    their_prompts.write_text("Tampered")
    with pytest.raises(RunError, match="does not have its published hash"):
        used("official")
    assert used(tmp_path / "github") == "other"
    their_prompts.write_text(text)
    assert used("official") == used("official") == "official"
    assert (requests[-1].text, len(hub.requests)) == ("What is wrong here?", 2)
    their_prompts.write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert used(tmp_path / "github/prompts") == "official"
    with pytest.raises(InputError, match=r"has no main/top3_score\.txt"):
        run(TOP3, prompts=tmp_path / "github")
    run(SEGMENT)
    with pytest.raises(InputError, match="the prompt's hash"):
        run(SEGMENT, prompts="official")


def publish(data, hub, repo, monkeypatch):
    """Serve a release, and pin its hashes as if they were the published ones."""
    derived = (
        '{"audio_id": "solo", "labels": ["BREATH"], "sample_id": "e1"}\n'
        '{"audio_id": "song (2)", "labels": ["VOCALIZATION", "PITCH"], "sample_id": "e2"}\n'
        '{"audio_id": "9", "labels": ["VOCALIZATION"], "sample_id": "e3"}\n'
    )
    contents = {path.stem: path.read_bytes() for path in (data / "annotations").iterdir()}
    for name, content in (contents | {"segment_references": derived.encode()}).items():
        monkeypatch.setitem(references.PUBLISHED, name, hashlib.sha256(content).hexdigest())
    # As in earlier snapshots, everything is one folder down.
    shutil.copytree(data, repo / "VocalCoachBench_annotations")
    hub.serve("Hayeonbang/VocalCoachBench", repo, tags=["v2026.10.26"])


def test_data_with_the_published_hashes_and_the_official_prompt_is_official(
    run, hub, singing, their_prompts, tmp_path, monkeypatch
):
    # The third segment gets a packaged clip, so that no audio comes from outside the release.
    events = read_rows(table := singing["data"] / "annotations/segment_consensus_events.jsonl")
    events[2]["clip_path"] = "audio/segment_clips_iou03/e3.wav"
    write_tone(singing["data"] / events[2]["clip_path"], 300)
    write_rows(table, events)
    publish(singing["data"], hub, tmp_path / "repo", monkeypatch)

    result = run(SEGMENT, data=None, prompts="official")[SEGMENT]
    assert (result.official, "|data:v2026.10.26|" in result.signature) == (True, True)
    assert vocaleval.score(SEGMENT, tmp_path / "run") == result
    assert not run(SEGMENT, data=None, out=None)[SEGMENT].official
    assert "the derived top3_references" in run(TOP3, data=None, out=None)[TOP3].warnings[0]


def test_a_recording_that_the_user_supplies_is_not_official(
    run, hub, singing, their_prompts, tmp_path, monkeypatch
):
    publish(singing["data"], hub, tmp_path / "repo", monkeypatch)
    result = run(SEGMENT, data=None, prompts="official")[SEGMENT]
    assert not result.official
    assert "1 of its recordings come from outside the release" in result.warnings[0]
