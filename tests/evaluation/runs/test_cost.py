"""Cost, its limit and latency, with each provider's real client against a stand-in."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import genai_prices
import pytest

import vocaleval
from support import cli, read_rows, write_rows
from support.coaching import add_claims, oracle, verdict
from support.providers import KEY, candidate, completion
from support.providers.running import pose_as, rows, runner
from vocaleval import InputError, RunError
from vocaleval.evaluation.models.hosted.listed_prices import listed_price

RATES = {"input": 2, "audio": 40, "output": 10}
# The release has 7 clips of 1 s and 7 of 1.5 s. The stand-in counts 25 or 38 tokens for their
# audio, 5 for the text and 2 for the reply.
CLIPS, AUDIO_TOKENS = 14, 7 * 25 + 7 * 38
TOTAL = (CLIPS * 5 * 2 + AUDIO_TOKENS * 40 + CLIPS * 2 * 10) / 1e6
OPENAI = "https://api.openai.com/v1"  # Only looked up, and never contacted.


@pytest.fixture
def run(provider, affect):
    return runner(provider, affect)


@pytest.fixture(autouse=True)
def providers_keys(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("GEMINI_API_KEY", KEY)


def calculated(model, provider_id, **counts):
    """Have genai-prices do the arithmetic."""
    usage = genai_prices.Usage(**counts)
    return float(genai_prices.calc_price(usage, model, provider_id=provider_id).total_price)


@pytest.mark.parametrize("spec", ["openai:m", "gemini_3_8_flash", "openai-realtime:m"])
def test_audio_tokens_are_priced_apart(spec, run):
    cost = run(spec, price=RATES).details["cost"]
    assert cost["usd"] == pytest.approx(TOTAL)
    assert cost["usd_per_1000_clips"] == pytest.approx(1000 * TOTAL / CLIPS)
    assert cost["usd_by_kind"]["audio"] == pytest.approx(AUDIO_TOKENS * 40 / 1e6)


@pytest.mark.parametrize(
    ("spec", "issuer", "listed"),
    [
        ("openai:gpt-audio", "openai", "openai"),
        ("openai-realtime:gpt-realtime", "openai", "openai"),
        ("gemini:gemini-3.8-flash", "gemini", "google"),
    ],
)
def test_a_listed_price_agrees_with_genai_prices(spec, issuer, listed, run, provider, monkeypatch):
    pose_as(issuer, provider, monkeypatch)
    cost = run(spec).details["cost"]
    counts = {"input_tokens": 5 * CLIPS + AUDIO_TOKENS, "input_audio_tokens": AUDIO_TOKENS}
    expected = calculated(spec.partition(":")[2], listed, output_tokens=2 * CLIPS, **counts)
    assert cost["usd"] == pytest.approx(expected)
    assert cost["prices"]["model"]["date"] == datetime.now(UTC).date().isoformat()


def test_geminis_cached_and_thinking_tokens(run, provider, monkeypatch):
    pose_as("gemini", provider, monkeypatch)
    reply = candidate("neutral", audio_tokens=25)
    reply["usageMetadata"] |= {"thoughtsTokenCount": 7, "cachedContentTokenCount": 22}
    reply["usageMetadata"]["cacheTokensDetails"] = [{"modality": "AUDIO", "tokenCount": 20}]
    provider.script = [(200, reply)]
    counts = {"input_tokens": 30, "input_audio_tokens": 25, "output_tokens": 9}
    counts |= {"cache_read_tokens": 22, "cache_audio_read_tokens": 20}
    cost = run("gemini:gemini-2.5-flash-lite", limit=1).details["cost"]
    assert cost["usd"] == pytest.approx(calculated("gemini-2.5-flash-lite", "google", **counts))


@pytest.mark.parametrize(("written", "total"), [(12, 42), (2, 42)])
def test_reasoning_is_paid_for_once_wherever_it_is_counted(written, total, run, provider):
    usage = {"prompt_tokens": 30, "completion_tokens": written, "total_tokens": total}
    usage["prompt_tokens_details"] = {"audio_tokens": 25, "cached_tokens": 4}
    usage["completion_tokens_details"] = {"reasoning_tokens": 10}
    provider.script = [(200, completion("neutral") | {"usage": usage})]
    cost = run("openai:m", limit=1, price=RATES | {"cached": 0.5}).details["cost"]
    assert cost["usd"] == pytest.approx((1 * 2 + 4 * 0.5 + 25 * 40 + 12 * 10) / 1e6)


def test_a_price_by_the_minute_needs_no_counts(run):
    cost = run("oruk_resonance_2", price={"audio_minute": 0.6}).details["cost"]
    assert cost["usd"] == pytest.approx(7 * 2.5 * 0.01)


def test_an_own_server_does_not_get_the_price_of_its_models_name(run, provider):
    with pytest.raises(InputError, match="needs the price of openai:gpt-audio"):
        run("openai:gpt-audio", max_cost=1)
    assert not provider.calls
    assert run("openai:gpt-audio").details["cost"]["usd"] is None


def test_audio_does_not_get_the_price_of_text(run, provider, monkeypatch):
    pose_as("openai", provider, monkeypatch)
    cost = run("openai:gpt-4o-audio-preview").details["cost"]
    assert cost["usd"] is None
    assert "No rate is known for audio" in cost["unknown"]
    sent = len(provider.calls)
    cost = run("openai:gpt-4o-audio-preview", price={"audio": 40}).details["cost"]
    assert cost["usd"] == pytest.approx(TOTAL + CLIPS * 5 * 0.5 / 1e6)  # Its input is $2.50.
    assert len(provider.calls) == sent


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (OPENAI, "gpt-4o-realtime-ultra"),
        (OPENAI, "unheard-of"),
        ("https://api.openai.com.example/v1", "gpt-audio"),
        ("https://mine.openai.azure.com/openai/v1", "gpt-audio"),
    ],
)
def test_a_near_match_has_no_price(url, name):
    assert listed_price(url, name) is None


def test_hourly_prices_become_minutes():
    assert listed_price(OPENAI, "whisper-1")["rates"] == {"audio_minute": pytest.approx(0.006)}


def test_one_reply_without_counts_makes_the_cost_unknown(run, provider):
    provider.script = [(200, completion("neutral") | {"usage": None})]
    with pytest.raises(RunError, match="cannot be kept"):
        run("openai:m", price=RATES, max_cost=5, concurrency=1)
    assert len(provider.calls) == 1
    assert run("openai:m", price=RATES, accept_changes=True).details["cost"]["usd"] is None


def test_a_stored_cost_does_not_drift(run, provider, monkeypatch):
    pose_as("openai", provider, monkeypatch)
    first = run("openai:gpt-audio", price=RATES)
    assert run("openai:gpt-audio").details["cost"] == first.details["cost"]
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert vocaleval.score("vocalaffect", "run/vocalaffect").details == first.details
    doubled = run("openai:gpt-audio", price={name: 2 * rate for name, rate in RATES.items()})
    assert doubled.details["cost"]["usd"] == pytest.approx(2 * TOTAL)
    assert doubled.signature == first.signature


@pytest.mark.parametrize("partial", [False, True])
def test_the_limit_stops_a_run_that_resumes(partial, run, provider, monkeypatch):
    pose_as("openai", provider, monkeypatch)
    # The replies cost $0.00155 and $0.00103 by turns.
    with pytest.raises(RunError, match=r"spent \$0.00413"):
        run("openai:m", price=RATES, max_cost=0.003, concurrency=1, partial=partial)
    assert len(rows()) == 3
    assert not Path("run/vocalaffect/results.json").exists()
    assert run("openai:m", price=RATES, max_cost=1).details["cost"]["usd"] == pytest.approx(TOTAL)
    assert len(provider.calls) == CLIPS


def test_only_requests_in_flight_overshoot_and_all_are_kept(run, provider):
    with pytest.raises(RunError, match="Stopped at"):
        run("openai:m", price=RATES, max_cost=1e-6, concurrency=4)
    assert 1 <= len(provider.calls) <= 4
    assert len(rows()) == len(provider.calls)


def test_a_judge_spends_from_the_same_limit(provider, singing, monkeypatch):
    pose_as("openai", provider, monkeypatch)
    provider.say = lambda call: verdict(call.texts[0])
    add_claims(singing["data"])

    def coach(request):
        return vocaleval.Reply(oracle(request), usage={"input_tokens": 1, "output_tokens": 10**6})

    options = singing | {"judge": "openai:gpt-4o", "judge_url": provider.url, "limit": 1}
    options |= {"price": {"input": 0, "audio": 0, "output": 1}, "accept_changes": True}
    # The model's one reply costs a dollar, which leaves room for one request to the judge.
    with pytest.raises(RunError, match="Stopped at"):
        vocaleval.run("vocalcoach-claims", coach, out="run", max_cost=1 + 1e-9, **options)
    assert len(provider.calls) == 1
    assert vocaleval.run("vocalcoach-claims", coach, out="run", max_cost=1, **options)
    assert len(provider.calls) == 2


def test_a_limit_refuses_a_judge_without_a_price(provider, singing):
    add_claims(singing["data"])
    options = singing | {"judge": "openai:judge", "judge_url": provider.url, "max_cost": 1}
    with pytest.raises(InputError, match="no price is listed for the judge openai:judge"):
        vocaleval.run("vocalcoach-claims", "baseline:random", out="run", **options)
    assert not Path("run").exists()
    assert not provider.calls


@pytest.mark.parametrize("experiment", ["audit", "threshold"])
def test_the_limit_covers_all_of_an_experiment(experiment, affect, speech):
    sent = []

    def listener(request):
        sent.append(request)
        return vocaleval.Reply("neutral", usage={"input_tokens": 1, "output_tokens": 1_000_000})

    options = {"price": {"input": 0, "audio": 0, "output": 1}, "max_cost": 20}
    calls = {
        "audit": lambda: vocaleval.audit("vocalaffect", listener, data=affect, **options),
        "threshold": lambda: vocaleval.threshold(listener, speech=speech, **options),
    }
    with pytest.raises(RunError, match="Stopped at"):
        calls[experiment]()
    assert len(sent) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"price": {"inputs": 1}}, "input"),
        ({"price": {"input": -1}}, "number of dollars"),
        ({"price": {"input": "$2"}}, "number of dollars"),
        ({"price": {"asr_input": 1}}, "nothing in openai:m charges"),
        ({"price": 3}, "Give rates"),
        ({"max_cost": float("nan")}, "number of dollars"),
    ],
)
def test_bad_prices_are_refused(options, message, run):
    with pytest.raises(InputError, match=message):
        run("openai:m", **options)


def test_a_dry_run_says_what_it_assumes(provider, affect):
    command = ["run", "vocalaffect", "--model", "openai:gpt-x", "--data", affect, "--dry-run"]
    command += ["--base-url", provider.url]
    assert "The cost is unknown" in cli(*command).stdout
    prices = ["--price", "input=0", "--price", "audio=40", "--price", "output=0"]
    estimate = json.loads(cli(*command, *prices, "--json").stdout)["vocalaffect"]
    assert estimate["cost"] == pytest.approx(7 * 2.5 * 10 * 40 / 1e6)
    assert "10 audio tokens a second" in estimate["cost_note"]
    assert not provider.calls


def test_latency_leaves_out_waits_between_attempts(run, provider, monkeypatch):
    clock = [0.0]

    def advance(*_):
        clock[0] += 100
        return 0

    def say(call):
        clock[0] += call.seconds
        return "neutral"

    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr("vocaleval.evaluation.models.hosted.retries._wait_seconds", advance)
    provider.say, provider.script = say, [(503, "busy")] * 2
    result = run("openai:m", concurrency=1)
    assert result.details["latency"] == {"median_seconds": 1.25, "p95_seconds": 1.5, "n": CLIPS}
    assert result.to_pandas().latency_seconds.tolist() == [1.0, 1.5] * 7


def test_a_model_that_batches_has_a_throughput_across_resumes(affect, tmp_path, monkeypatch):
    clock = [0.0]

    class Batching:
        batch_size = 4

        def fingerprint(self):
            return "one"

        def generate(self, requests):
            clock[0] += 0.5 * len(requests)
            return ["neutral"] * len(requests)

    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    vocaleval.run("vocalaffect", Batching(), data=affect, out=tmp_path / "run", limit=5)
    (result,) = vocaleval.run("vocalaffect", Batching(), data=affect, out=tmp_path / "run").values()
    assert "latency" not in result.details
    assert result.details["throughput"]["clips_per_second"] == 2
    assert result.details["throughput"]["audio_seconds_per_second"] == 2.5
    assert result.to_pandas().latency_seconds.isna().all()


def test_the_releases_times_are_no_latency(run):
    run("openai:m")
    path = Path("run/vocalaffect/responses.jsonl")
    write_rows(path, [{k: row[k] for k in row if k != "model_seconds"} for row in read_rows(path)])
    result = vocaleval.score("vocalaffect", "run/vocalaffect")
    assert not result.details.keys() & {"latency", "throughput"}
    assert result.to_pandas().latency_seconds.isna().all()


def test_a_shared_reply_has_no_cost_or_latency_of_its_own(provider, singing, monkeypatch):
    pose_as("openai", provider, monkeypatch)
    tasks = ["vocalcoach-top3", "vocalcoach-score"]
    first, second = vocaleval.run(
        tasks, "openai:m", base_url=provider.url, price=RATES, **singing
    ).values()
    assert first.details["cost"]["usd"] > 0
    assert second.details["cost"]["usd"] == 0
    assert second.details["cost"]["usd_per_1000_clips"] is None
    assert "latency" not in second.details


def test_boards_and_figures_keep_to_comparable_runs(run):
    run("openai:m", price=RATES, out="runs/priced", name="priced")
    run("openai:m", out="runs/unpriced", name="unpriced")
    run("openai:m", price=RATES, out="runs/sample", name="sample", limit=7)
    folders = ["runs/priced", "runs/unpriced", "runs/sample"]
    printed = cli("leaderboard", *folders).stdout
    assert "p95 latency" in printed
    assert "unknown" in printed
    assert cli("report", *folders, "--out", "page.html", "--figures", "figures").exit_code == 0
    assert "Left out, with no known cost: unpriced." in Path("page.html").read_text()
    (figure,) = Path("figures").glob("*against-cost.csv")
    _, line = figure.read_text().splitlines()
    assert line.split(",")[0] == "priced"
    assert float(line.split(",")[1]) == pytest.approx(1000 * TOTAL / CLIPS)
    assert len(list(Path("figures").glob("*against-latency.pdf"))) == 1


def test_a_cascades_limit_covers_both_parts(provider, affect):
    provider.say = lambda call: "neutral"
    options = {"data": affect, "base_url": f"{provider.url}/v1", "concurrency": 1, "out": "run"}
    options["price"] = {"asr_audio_minute": 60, "input": 0, "output": 500_000}
    model = "cascade:openai:whisper-1+openai:m"
    # The first clip lasts 1.5 s at $1 a second, and its reply has two tokens at $0.50.
    with pytest.raises(RunError, match=r"spent \$2.50"):
        vocaleval.run("vocalaffect", model, max_cost=2, **options)
    cost = vocaleval.run("vocalaffect", model, **options)["vocalaffect"].details["cost"]
    assert cost["usd_by_kind"]["asr"] == pytest.approx(7 * 2.5)
    assert cost["usd"] == pytest.approx(7 * 2.5 + CLIPS)
