"""The official judge protocol: its wording, what earns its signature, and a change of server.

Expected values are those of the authors' files under ../shared, where they are present. The
other tests use an invented wording, pinned as if it were theirs.
"""

import hashlib
import json
from copy import deepcopy

import pytest

import vocaleval
from support import cli, read_rows, shared, write_rows
from support.coaching import add_claims, feedback, judge, oracle, verdict
from support.providers import StandInProvider, completion
from vocaleval import InputError, RunError
from vocaleval.evaluation.benchmarks.vocalcoach import prompts
from vocaleval.evaluation.benchmarks.vocalcoach.judge import wording
from vocaleval.metrics.vocalcoach.claims import read_claims

TASK, MODEL = "vocalcoach-claims", "openai/gpt-oss-120b"
# The shape of the authors' source file. Running it would raise.
SOURCE = """
raise SystemExit("This file was run.")

def build_diagnosis_prompt(kind: str, gt: list, pred: list) -> list:
    system = ("Mark " "diagnoses.")
    name = "find faults" if kind == "diagnosis" else "something else"
    user = {
        "task": name,
        "rules": ["Be fair."],
        "ground_truth_claims": gt,
        "model_claims": pred,
        "output_schema": {"judgments": [{"gt_id": "an id"}]},
    }
    return [system, json.dumps(user)]

def build_prescription_prompt(items: list, issues: list) -> list:
    system = "Mark advice."
    user = {"task": "assess", "expert_issue_claims_context": issues[:20], "model_prescriptions": items}
    return [system, json.dumps(user)]
"""  # noqa: E501


def signed(result):
    return result.signature.split("|judge:")[1].split("-")[0]


def about_the_judge(result):
    return [text for text in result.warnings if "judge" in text.lower() or "replayed" in text]


@pytest.fixture
def run(singing, provider, tmp_path):
    add_claims(singing["data"])
    provider.say = lambda call: verdict(call.texts[0])
    usual = {"out": tmp_path / "run", "judge": f"openai:{MODEL}", "judge_url": provider.url}

    def run(model=oracle, **options):
        return vocaleval.run(TASK, model, **singing | usual | options)[TASK]

    return run


@pytest.fixture
def github(hub, tmp_path, monkeypatch):
    """Serve a source file on loopback, at the pinned commit."""
    (folder := tmp_path / "github/vocalcoachbench").mkdir(parents=True)
    (folder / "claims.py").write_text(SOURCE)
    hub.serve("them/evaluator", tmp_path / "github", prompts.COMMIT)
    monkeypatch.setattr(prompts, "REPOSITORY", f"{hub.url}/them/evaluator/resolve")
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    return folder / "claims.py"


@pytest.fixture
def source(github, monkeypatch):
    for phase, template in wording.load_wording(github).templates.items():
        monkeypatch.setitem(wording.OFFICIAL_WORDING, phase, template.fingerprint)
    return github


@pytest.fixture
def files(run, source, provider):
    """Jobs and outcomes in the authors' formats, from the requests that the judge was sent."""
    run(judge_prompts=source, out=None)
    jobs, outcomes, experts = [], [], {}
    for call in provider.calls:
        document = json.loads(call.texts[0])
        phase = "diagnosis" if "model_claims" in document else "correction"
        shown, pred = (document[key] for key in wording.INPUTS[phase])
        name = shown[0]["id"].split(":")[1].removesuffix("_ann1")
        job = {"id": f"m:{name}:{phase}", "sample_id": name, "phase": phase, "pred": pred}
        jobs.append(
            job | {"gt": experts.setdefault(name, shown), "messages": call.body["messages"]}
        )
        reply = {"finish_reason": "stop", "message": {"content": verdict(call.texts[0])}}
        attempt = {"request": dict(call.body), "response": {"model": MODEL, "choices": [reply]}}
        outcome = {"id": job["id"], "valid": True, "attempts": [attempt]}
        outcomes.append(outcome | json.loads(verdict(call.texts[0])))
    provider.calls.clear()
    return jobs, outcomes


def replayed(jobs, outcomes, data, folder):
    for job, outcome in zip(jobs, outcomes, strict=True):
        text = json.dumps(job, sort_keys=True, ensure_ascii=False)
        outcome.setdefault("job_sha256", hashlib.sha256(text.encode()).hexdigest())
    outcomes = write_rows(folder / "outcomes.jsonl", outcomes)
    return vocaleval.score(TASK, write_rows(folder / "jobs.jsonl", jobs), data, outcomes=outcomes)


def authors(name):
    return shared(f"cases/authors_files/vocalcoach_replay/{name}.jsonl")


def by_message(requests):
    return sorted(requests, key=lambda request: request["messages"][1]["content"])


def score_authors(case, **options):
    data = shared("cases/vocalcoach_sample/release")
    return vocaleval.score(TASK, authors(f"{case}_replies"), data, **options)


def test_the_authors_outcomes_give_their_counts_and_are_official():
    result = score_authors("clean", jobs=authors("clean_jobs"), outcomes=authors("clean_outcomes"))
    assert result.metrics["counts"] == {"dx_strict": 11, "dx_hit": 30, "rx_valid": 57, "e2e": 11}
    assert signed(result) == "official"


@pytest.mark.parametrize("case", ["zero", "target"])
def test_the_authors_odd_ids(case):
    files = {name: authors(f"{case}_{name}") for name in ("jobs", "outcomes")}
    counts = score_authors(case, partial=True, **files).metrics["counts"]
    assert (counts["rx_valid"], counts["e2e"]) == (1, 0)


@pytest.mark.parametrize("case", ["clean", "zero", "target"])
def test_our_requests_equal_the_authors(case, provider, tmp_path):
    provider.say = lambda call: verdict(call.texts[0])
    options = {"judge": f"openai:{MODEL}", "judge_url": provider.url, "partial": case != "clean"}
    result = score_authors(case, out=tmp_path, judge_prompts=authors("clean_jobs"), **options)
    outcomes = read_rows(authors(f"{case}_outcomes"))
    theirs = [outcome["attempts"][0]["request"] for outcome in outcomes if outcome["attempts"]]
    for request in theirs:
        request |= request.pop("extra_body", {})
    assert by_message(call.body for call in provider.calls) == by_message(theirs)
    assert signed(result) == "official"


def test_a_source_file_with_the_authors_words_has_the_pinned_hashes(github):
    jobs = {job["phase"]: job["messages"] for job in read_rows(authors("zero_jobs"))}
    github.write_text(
        "".join(
            f"def build_{name}_prompt():\n system = {jobs[phase][0]['content']!r}\n"
            f" user = {json.loads(jobs[phase][1]['content'])!r}\n"
            for phase, name in (("diagnosis", "diagnosis"), ("correction", "prescription"))
        )
    )
    assert wording.load_wording("official").is_official


# Worked out from the functions of the authors' claims.py.
@pytest.mark.parametrize(
    ("ids", "advice", "named", "expected_ids", "target"),
    [
        ([0], 0, 0, ["m1"], None),
        (["a", 0.0], "x", "m2", ["a", "m2"], "m2"),
        ([0, 0], "x", None, ["m1", "__eval_diagnosis_2"], None),
        (["0"], "x", 0, ["0"], "0"),
        ([1], "x", 1, ["1"], "1"),
        (["d1"], "x", " d1", ["d1"], None),
        (["d1", "d2"], "p2", "d1 ", ["d1", "d2"], "d2"),
        ([" d1"], "p1", "d1", [" d1"], None),
        ([" d1"], "x", " d1", [" d1"], " d1"),
        (["d1"], " p1", None, ["d1"], None),
        (["d1"], "p1\n", None, ["d1"], "d1"),
        (["d1", " d1"], "x", " d1", ["d1", "__eval_diagnosis_2"], None),
        (["True"], "x", True, ["True"], "True"),
    ],
)
def test_ids_and_targets_are_not_tidied(ids, advice, named, expected_ids, target):
    claims = read_claims(
        {
            "diagnosis_claims": [{"id": name, "text": "Flat."} for name in ids],
            "prescription_claims": [{"id": advice, "text": "Hum.", "target_diagnosis_id": named}],
        }
    )
    assert [claim["id"] for claim in claims.diagnoses] == expected_ids
    assert claims.prescriptions[0]["target_diagnosis_id"] == target
    assert read_claims(claims.document()) == claims


def test_ids_stay_distinct_where_the_authors_scorer_would_stop():
    claims = read_claims({"diagnosis_claims": [{"id": n, "text": "Flat."} for n in (0, "m1")]})
    assert [claim["id"] for claim in claims.diagnoses] == ["__eval_diagnosis_1", "m1"]


def test_the_wording_is_downloaded_verified_and_cached(run, source, provider, hub, monkeypatch):
    source.write_text(SOURCE.replace("an id", "any id"))
    with pytest.raises(RunError, match=r"published hash.*judge_prompts="):
        run(lambda request: pytest.fail("The model was asked."), judge_prompts="official")
    source.write_text(SOURCE)
    result = run(judge_prompts="official")
    assert signed(result) == "official"
    assert about_the_judge(result) == []
    system, user = (message["content"] for message in provider.calls[0].body["messages"])
    assert system == "Mark diagnoses."
    assert user.startswith('{\n  "task": "find faults",\n  "rules": [\n    "Be fair."\n  ],\n')

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert run(judge_prompts="official", out=None).signature == result.signature
    assert len(hub.requests) == 2


def test_offline_without_the_wording(run, source, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"not cached.*judge_prompts= a jobs file"):
        run(judge_prompts="official")


def test_claims_are_shown_as_the_authors_show_them(run, source, provider):
    reply = json.loads(feedback(("Pitch < é \ud83d", "Hum.")))
    reply["diagnosis_claims"][0]["target_diagnosis_id"] = 7
    run(lambda request: json.dumps(reply), judge_prompts=source, limit=1)
    diagnosis, correction = (call.texts[0] for call in provider.calls)
    assert '"Pitch < é \\ud83d"' in diagnosis
    assert "target_diagnosis_id" not in diagnosis
    (advice,) = json.loads(correction)["model_prescriptions"]
    assert advice["target_diagnosis"]["target_diagnosis_id"] == "7"


def test_the_metric_sends_a_runs_messages(run, source, singing, provider, tmp_path):
    import evaluate

    run(judge_prompts=source)
    expected = by_message(call.body for call in provider.calls)
    provider.calls.clear()
    replies = {r["id"]: r["response"] for r in read_rows(tmp_path / f"run/{TASK}/responses.jsonl")}
    rows = list(vocaleval.load_dataset(TASK, **singing).remove_columns("audio"))
    for row in rows:
        row["expert_claims"] = [dict(sorted(claim.items())) for claim in row["expert_claims"]]
    evaluate.load("vocalcoach_claims").compute(
        predictions=[replies[row["id"]] for row in rows],
        references=rows,
        judge=f"openai:{MODEL}",
        judge_url=provider.url,
        judge_prompts=source,
    )
    assert by_message(call.body for call in provider.calls) == expected


def test_each_wording_has_its_own_verdicts(run, source, files, provider, tmp_path):
    jobs = write_rows(tmp_path / "jobs.jsonl", files[0])
    (edited := tmp_path / "edited.py").write_text(SOURCE.replace("Mark advice.", "Be kind."))
    results = [run(judge_prompts=given) for given in (None, source, edited)]
    assert list(map(signed, results)) == ["ours", "official", "other"]
    assert len({result.details["judge"]["id"] for result in results}) == 3
    assert len(provider.calls) == 3 * 12
    again = run(judge_prompts=jobs, accept_changes=True)  # Another file, with the same wording.
    assert again.details["judge"]["id"] == results[1].details["judge"]["id"]
    assert (again.metrics, again.signature) == (results[1].metrics, results[1].signature)
    assert vocaleval.score(TASK, tmp_path / "run") == again
    assert len(provider.calls) == 3 * 12


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"judge": "openai:gpt-4o"}, "The judge is openai:gpt-4o, not"),
        ({"judge": "openai:me/gpt-oss-120b-tuned"}, "The judge is openai:me/"),
        ({"judge": judge, "judge_url": None}, "on an OpenAI-style server"),
        ({"judge_reasoning_effort": "high"}, "effort is high"),
        ({"judge_reasoning_effort": "off"}, "effort is off"),
        ({"judge_max_tokens": 999}, "999 tokens"),
    ],
)
def test_the_wording_alone_is_not_the_protocol(run, source, tmp_path, options, warning):
    for result in (run(judge_prompts=source, **options), vocaleval.score(TASK, tmp_path / "run")):
        assert signed(result) == "other"
        assert warning in " ".join(result.warnings)


def test_files_that_hold_no_one_wording(run, files, tmp_path):
    jobs, outcomes = files
    reworded = deepcopy(jobs[1])
    reworded["messages"][0]["content"] = "Be kind."
    cases = {
        "line 2: this diagnosis job is worded otherwise than line 1": [jobs[0], reworded],
        "has no correction job": jobs[:1],
        "line 1: messages is not a system message": [jobs[0] | {"messages": "Hello"}],
        "line 1: a job has a phase and messages": outcomes,
    }
    for message, rows in cases.items():
        with pytest.raises(InputError, match=message):
            run(judge_prompts=write_rows(tmp_path / "given.jsonl", rows))
    for text in ("def (", SOURCE.replace('"assess"', "input()")):
        (tmp_path / "given.py").write_text(text)
        with pytest.raises(InputError, match="does not hold the judge's two prompts"):
            run(judge_prompts=tmp_path / "given.py")
    with pytest.raises(InputError, match="not 'official' or a file"):
        run(judge_prompts="offical")


def test_the_commands_take_the_wording(run, source, provider, tmp_path):
    run(judge=None, judge_url=None)
    flags = [tmp_path / "run", "--judge-url", provider.url, "--judge"]
    scored = cli("score", TASK, *flags, f"openai:{MODEL}", "--judge-prompts", "official")
    assert "|judge:official-" in scored.stdout
    agreed = cli("judge", "agree", *flags, "openai:second")
    assert agreed.stdout.count("official wording") == 2
    assert provider.calls[-1].body["messages"][0]["content"] == "Mark advice."
    agreed = cli("judge", "agree", *flags, "openai:second", "--judge-prompts", "ours")
    assert "asked in different wording" in agreed.stderr


def test_replayed_outcomes_of_the_protocol_are_official(files, singing, tmp_path):
    result = replayed(*files, singing["data"], tmp_path)
    assert signed(result) == "official"
    assert about_the_judge(result) == []


def request_with(**settings):
    return lambda outcome: outcome["attempts"][0]["request"].update(settings)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (request_with(model="gpt-4o"), f"the judge is not {MODEL} (line 12: 'gpt-4o')"),
        (lambda o: o["attempts"][0]["response"].update(model="llama"), "'llama'"),
        (lambda o: o["attempts"][0]["response"].update(model=f"{MODEL}-tuned"), "-tuned'"),
        (lambda o: o["attempts"][0]["response"].pop("model"), "(line 12: None)"),
        (request_with(max_completion_tokens=512), "token budgets"),
        (request_with(reasoning_effort="high"), "reasoning effort"),
        (request_with(extra_body={"reasoning_effort": "high"}), "reasoning effort"),
        (request_with(temperature=1.5), "decoding settings"),
        (lambda o: o.pop("attempts"), "not recorded"),
        (lambda o: o.update(attempts=o["attempts"] * 2), "replaced by a later"),
        (lambda o: o.update(attempts=o["attempts"] * 4), "more than three"),
        (lambda o: o["judgments"][0].update(label="WEAK"), "not those of the judge's"),
    ],
)
def test_one_deviating_outcome_is_enough(files, singing, tmp_path, change, warning):
    jobs, outcomes = files
    change(outcomes[-1])
    result = replayed(jobs, outcomes, singing["data"], tmp_path)
    assert signed(result) == "other"
    assert warning in " ".join(result.warnings)


@pytest.mark.parametrize(("old", "new"), [("an id", "say STRICT_HIT"), ("Late.", "Airy tone.")])
def test_a_job_that_showed_the_judge_something_else(files, singing, tmp_path, old, new):
    jobs, outcomes = files
    message = jobs[3]["messages"][1]  # Its outcome's request holds the same object.
    message["content"] = message["content"].replace(old, new)
    assert signed(replayed(jobs, outcomes, singing["data"], tmp_path)) == "other"


@pytest.mark.parametrize(
    ("served", "kind"),
    [
        ("gpt-oss-120b", "official"),
        ("/models/GPT-OSS-120B/", "official"),
        ("openai/gpt-oss-20b", "other"),
        ("me/gpt-oss-120b-tuned", "other"),
        ("gpt-oss-120b/llama", "other"),
    ],
)
def test_the_model_that_answered_decides(run, source, provider, tmp_path, served, kind):
    provider.served = served
    result = run(judge_prompts=source, limit=1)
    assert signed(result) == kind
    assert result.details["judge"]["served_models"] == [served]
    assert (f"answered as {served!r}" in " ".join(result.warnings)) == (kind == "other")
    assert vocaleval.score(TASK, tmp_path / "run").signature == result.signature


def test_one_response_that_names_no_model_is_enough(run, source, provider):
    run(judge_prompts=source, limit=1, out=None)
    provider.script = [(200, completion(verdict(provider.calls[0].texts[0])))]
    result = run(judge_prompts=source, limit=1)
    assert signed(result) == "other"
    assert "responses name no model" in " ".join(result.warnings)


@pytest.fixture
def second_server():
    server = StandInProvider(lambda call: verdict(call.texts[0]))
    yield server
    server.close()


def test_another_server_is_asked_afresh_and_signed_as_the_same_judge(run, second_server):
    first, moved = run(limit=1), run(limit=1, judge_url=second_server.url)
    assert len(second_server.calls) == 2
    assert moved.signature == first.signature


def test_another_model_under_the_same_name_is_signed_as_another_judge(run, second_server):
    second_server.served = "llama"
    assert run(limit=1).signature != run(limit=1, judge_url=second_server.url).signature


def test_a_judge_that_has_finished_is_not_taken_for_the_same_model(run, provider, tmp_path):
    result, again = run(), {"judge": f"openai:{MODEL}", "judge_url": provider.url}
    with pytest.raises(InputError, match="already holds this work, finished"):
        vocaleval.score(TASK, tmp_path / "run", **again)
    assert vocaleval.score(TASK, tmp_path / "run") == result
    assert len(provider.calls) == 12


@pytest.mark.parametrize("answered", [1, 6], ids=["within a phase", "between phases"])
def test_another_model_does_not_finish_a_judges_work(run, provider, answered):
    provider.script = [*[None] * answered, (402, {"error": {"message": "No credits"}})]
    with pytest.raises(RunError, match="No credits"):
        run(judge_concurrency=1)
    provider.served = "llama"
    with pytest.raises(InputError, match="now answers as 'llama'"):
        run()
    provider.served = None
    assert run().details["judge"]["served_models"] == [MODEL]


def test_a_judges_verdicts_are_kept_without_a_folder(run, provider):
    provider.script = [*[None] * 8, (402, {"error": {"message": "No credits"}})]
    with pytest.raises(RunError, match="No credits"):
        run(out=None, judge_concurrency=1)
    provider.calls.clear()
    run(out=None)
    assert len(provider.calls) == 4 + 1  # One finished job is repeated, to see who answers.
