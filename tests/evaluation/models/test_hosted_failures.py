"""A provider's trouble is never the model's answer. The errors are worded as providers do."""

import itertools
import json
import logging
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import cli
from support.providers import KEY, candidate, completion, events
from support.providers.chat import error
from support.providers.gemini import quota_error
from support.providers.running import SPECS, every_provider, rows, runner
from vocaleval import RunError
from vocaleval.evaluation.models.hosted import retries, timeouts
from vocaleval.evaluation.models.hosted.settings import safe_url

OPENAI, GEMINI = "openai:m", "gemini_3_8_flash"
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.fixture
def run(provider, affect):
    return runner(provider, affect)


def stored():
    return "".join(path.read_text() for path in Path("run").rglob("*.json*"))


def delta(text, finish=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("spec", "response"),
    [
        (OPENAI, (403, error("this organization was flagged"))),
        (OPENAI, (400, error("Your account has been suspended.", code="content_policy_violation"))),
        (OPENAI, (200, error("This project was flagged by moderation"))),
        (OPENAI, (403, error("Your resource has been temporarily blocked: see content_policy"))),
        (OPENAI, (403, error("This key has no access to moderation"))),
        (OPENAI, (400, error("Access denied.", code="Arrearage"))),
        (OPENAI, (429, error("Free allocated quota exceeded.", code="insufficient_quota"))),
        (OPENAI, (429, error(OVER_QUOTA, type="insufficient_quota", code=None))),
        (GEMINI, (400, error("User location is not supported for the API use.", code=400))),
        (GEMINI, (200, candidate("", "PUP_LIMITED_DISABLED"))),
    ],
)
def test_trouble_with_the_account_stops_the_run(run, provider, spec, response):
    provider.script = [None, response]
    with pytest.raises(RunError, match="cannot be used"):
        run(spec, concurrency=1)
    assert [row["finish_reason"] for row in rows()] == ["stop"]
    assert run(spec).metrics["accuracy_all"] == 1


FLAGGED = {"reasons": ["harassment"], "flagged_input": "my account was banned"}


@pytest.mark.parametrize(
    "response",
    [
        (403, error("m requires moderation on OpenAI.", code=403, metadata=FLAGGED)),
        (403, error("Declined", code=403, metadata={"error_type": "content_policy_violation"})),
        (400, error("The response was filtered due to the prompt", code="content_filter")),
        (
            400,
            error("Input data may contain inappropriate content.", code="data_inspection_failed"),
        ),
        (400, error("Invalid prompt: your prompt was flagged", code="invalid_prompt")),
    ],
)
def test_a_block_of_the_prompt_is_final(run, provider, response):
    provider.script = [response]
    assert run(OPENAI, limit=2).details["n_blocked"] == 1


NATIVE = {"message": {"content": "x"}, "finish_reason": "stop", "native_finish_reason": "abort"}


@pytest.mark.parametrize(
    ("spec", "body"),
    [
        *[(OPENAI, completion("x", end)) for end in ("abort", "error", "tool_calls", None)],
        (OPENAI, completion("x", "insufficient_system_resource")),
        (OPENAI, {"choices": [NATIVE]}),
        (OPENAI, events(delta("x"), "[DONE]")),
        (OPENAI, events(delta("x"), delta("", "abort"), "[DONE]")),
        (OPENAI, events(delta("x")) + 'data: {"choi'),
        (OPENAI, events(delta("x"), error("Try again", type="server_error"))),
        *[(GEMINI, candidate("x", end)) for end in ("OTHER", "MALFORMED_RESPONSE", None)],
        (GEMINI, '{"candidates": [{"cont'),
    ],
)
def test_an_unfinished_reply_is_asked_again(run, provider, spec, body):
    provider.script = [(200, body)]
    assert run(spec, limit=1).metrics["accuracy_all"] == 1
    assert len(provider.calls) == 2


@pytest.mark.parametrize(
    ("spec", "body"),
    [
        (OPENAI, ""),
        (OPENAI, {}),
        (OPENAI, {"choices": []}),
        (OPENAI, {"choices": [{"finish_reason": "stop"}]}),
        (OPENAI, {"choices": [{"message": None, "finish_reason": "stop"}]}),
        (OPENAI, {"choices": [{"message": {}, "finish_reason": "stop"}]}),
        (OPENAI, events({"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]")),
        (OPENAI, events("[DONE]")),
        (GEMINI, ""),
        (GEMINI, {}),
        (GEMINI, candidate("")),
        ("oruk_resonance_2", ""),
        ("oruk_resonance_2", {}),
    ],
)
def test_status_200_with_no_message_leaves_the_run_without_a_score(run, provider, spec, body):
    provider.script = [None, *[(200, body)] * 6]
    with pytest.raises(RunError, match="1 of 2 clips got no reply"):
        run(spec, limit=2, concurrency=1)
    assert not Path("run/vocalaffect/results.json").exists()
    provider.script = []
    assert run(spec, limit=2).metrics["accuracy_all"] == 1


def test_a_reply_that_is_never_finished_fails_its_row(run, provider):
    provider.script = [(200, completion("sad", "abort"))] * 6
    assert run(OPENAI, limit=2, concurrency=1, partial=True).details["n_failed"] == 1
    assert "'abort'" in stored()


@every_provider
def test_a_rate_limit_uses_no_attempt(spec, run, provider, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0)
    provider.script = [(429, error("Rate limit reached on requests per min", code=429))] * 11
    assert run(spec, limit=1).metrics["accuracy_all"] == 1


def test_a_rate_limit_that_never_lifts_stops_the_run(run, provider, monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_WAIT_SECONDS", 0.05)
    provider.script = [None, *[(429, error("slow down"))] * 100]
    with pytest.raises(RunError, match="still rate-limited"):
        run(OPENAI, concurrency=1)
    assert [row["error"] for row in rows()] == [None]


def test_a_reply_starts_the_patience_with_a_rate_limit_afresh(run, provider, monkeypatch):
    """Each look at the clock finds it four minutes later, so a few limits in a row are fatal."""
    minutes = itertools.count(1, 4)
    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=lambda: 60 * next(minutes)))
    provider.script = [(429, error("slow down")), None] * 5
    assert run(OPENAI, limit=5, concurrency=1).metrics["accuracy_all"] == 1


def test_a_run_that_stops_does_not_sit_out_another_requests_wait(run, provider):
    provider.script = [(429, error("slow down"), {"Retry-After": "599"}), (402, error("No credit"))]
    with pytest.raises(RunError, match="No credit"):
        run(OPENAI, limit=2, concurrency=2)
    assert len(provider.calls) == 2


def test_a_key_is_in_no_traceback(run, provider):
    provider.script = [(401, error(f"Incorrect API key provided: {KEY}"))]
    with pytest.raises(RunError) as caught:
        run(OPENAI, limit=1)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("path", "link"),
    [
        ("/compatible-mode/v1", ""),
        (
            "/v1",
            " For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit",
        ),
    ],
)
def test_dashscopes_quota_for_a_minute_is_waited_out(run, provider, path, link):
    provider.script = [(429, error(OVER_QUOTA + link, code="insufficient_quota"))] * 7
    assert run(OPENAI, limit=1, base_url=provider.url + path).metrics["accuracy_all"] == 1


@pytest.mark.parametrize(
    ("spec", "response", "when"),
    [
        (GEMINI, quota_error("PerDay", "2s"), "after midnight Pacific"),
        (OPENAI, (429, [quota_error("PerDay", "2s")[1]]), "after midnight Pacific"),
        (OPENAI, (429, error("Rate limit exceeded: free-models-per-day", code=429)), "tomorrow"),
    ],
)
def test_a_daily_quota_stops_the_run_and_says_when_to_return(run, provider, spec, response, when):
    provider.script = [None, response]
    with pytest.raises(RunError, match=f"daily quota. Rerun {when}"):
        run(spec, concurrency=1)
    assert len(rows()) == 1


def test_geminis_quota_for_a_minute_is_waited_out(run, provider):
    provider.script = [quota_error("PerMinute", "0.001s")] * 7
    assert run(GEMINI, limit=1).metrics["accuracy_all"] == 1


@pytest.mark.parametrize("status", [200, 400])
def test_openrouters_cause_is_shown(run, provider, status):
    metadata = {"raw": json.dumps(error("Audio is too short")), "provider_name": "OpenAI"}
    provider.script = [(status, error("Provider returned error", code=400, metadata=metadata))]
    with pytest.raises(RunError, match="Audio is too short"):
        run(OPENAI, limit=2)


@every_provider
def test_a_trickling_reply_is_abandoned_and_asked_again(spec, run, provider, monkeypatch):
    monkeypatch.setattr(timeouts, "TIMEOUT_SECONDS", 0.5)
    provider.script = ["trickle"]
    assert run(spec, limit=1).metrics["accuracy_all"] == 1
    assert provider.hung_up.wait(20)


@pytest.mark.parametrize(
    ("spec", "response"),
    [
        (OPENAI, (200, completion(f"sad {KEY}", reasoning=KEY))),
        (OPENAI, (200, completion(None, refusal=f"Not for {KEY}"))),
        (OPENAI, (200, events(delta(KEY[:4]), delta(KEY[4:], "stop")))),
        (OPENAI, (200, "x" * 185 + KEY)),
        (OPENAI, (400, error("x" * 770 + KEY))),
        (OPENAI, (400, error("x" * 755 + KEY, code="content_filter"))),
        (GEMINI, (200, candidate(f"sad {KEY}"))),
        ("oruk_resonance_2", (200, {"echo": KEY})),
    ],
)
def test_an_echoed_key_is_not_stored(run, provider, spec, response):
    provider.script = [response]
    run(spec, limit=2, partial=True)
    assert "[hidden]" in stored()
    assert KEY[:8] not in stored()


def test_a_placeholder_key_does_not_change_an_answer(run, provider, monkeypatch):
    monkeypatch.setattr("vocaleval._util.secrets._secrets", set())
    monkeypatch.setenv("VOCALEVAL_API_KEY", "surprised")
    provider.script = [(200, completion("surprised"))]
    run(OPENAI, limit=1)
    assert rows()[0]["response"] == "surprised"


@every_provider
def test_a_key_in_the_path_reaches_no_message(spec, provider, affect, caplog):
    caplog.set_level(logging.INFO)
    secret = "3f9a1c0e77b2d4a6"
    command = ("run", "vocalaffect", "--model", spec, "--data", affect, "--out", "run")
    command += ("--base-url", f"{provider.url}/{secret}{SPECS[spec]}", "--concurrency", 1)
    provider.script = [None, (404, error(f"No route /{secret}/v1"))]
    refused = cli(*command)
    provider.close()
    unreached = cli(*command)
    assert "No route /[hidden]/v1" in refused.stderr
    assert "Cannot reach" in unreached.stderr
    assert secret not in refused.output + unreached.output + caplog.text


@pytest.mark.parametrize(
    ("url", "safe"),
    [
        ("https://me:pw@host:8/v1?key=1#2", "https://host:8/v1"),
        (f"http://host/{KEY}/v1", "http://host/[hidden]/v1"),
        ("http://host/token/opensesame/v1", "http://host/token/[hidden]/v1"),
        ("http://host/v1/123e4567-e89b-12d3-a456-426614174000", "http://host/v1/[hidden]"),
        ("host/sk-abcdef/v1", "host/[hidden]/v1"),
        ("https://host/compatible-mode/v1", None),
        ("https://host/v1beta1/openai/deployments/gpt-4o-audio-preview-20241217", None),
        ("http://[::1]:8000/[hidden]/v1", None),
    ],
)
def test_a_safe_url(url, safe):
    assert safe_url(url) == (safe or url)
