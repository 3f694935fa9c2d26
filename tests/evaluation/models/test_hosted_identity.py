"""Which model gave a hosted reply, and when a stored reply is taken as that model's."""

import pytest

import vocaleval
from support.providers import KEY, completion
from support.providers.chat import error
from support.providers.running import SPECS, pose_as, rows, runner
from vocaleval import InputError, RunError
from vocaleval.evaluation.models.registry import get_model

OPENAI = "openai:m"


@pytest.fixture
def run(provider, affect):
    return runner(provider, affect)


@pytest.fixture
def openai_itself(provider, monkeypatch):
    pose_as("openai", provider, monkeypatch)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.mark.parametrize(
    ("spec", "options"), [*((spec, {}) for spec in list(SPECS)[:3]), (OPENAI, {"stream": True})]
)
def test_every_reply_records_the_model_that_answered(spec, options, run, provider):
    provider.served = "checkpoint-500"
    result = run(spec, limit=3, **options)
    assert [row["served_model"] for row in rows()] == ["checkpoint-500"] * 3
    assert result.details["served_models"] == ["checkpoint-500"]


def test_a_model_that_a_response_does_not_name_is_not_guessed(run, provider):
    provider.script = [(200, completion("sad"))]
    result = run(OPENAI, limit=1)
    assert "served_model" not in rows()[0]
    assert "served_models" not in result.details


def test_a_server_that_changes_its_model_midway_stops_the_run(run, provider):
    provider.script = [(200, completion("sad") | {"model": "checkpoint-500"})]
    with pytest.raises(InputError, match="as 'checkpoint-500', and now answers as 'm'"):
        run(OPENAI, concurrency=1)
    assert [row["served_model"] for row in rows()] == ["checkpoint-500"]


@pytest.mark.parametrize("spec", list(SPECS)[:3])
def test_a_server_with_another_checkpoint_does_not_extend_a_run(spec, run, provider):
    provider.served = "checkpoint-500"
    run(spec, limit=2)
    provider.served = "checkpoint-900"
    with pytest.raises(InputError, match="One score cannot mix two models"):
        run(spec)
    assert [row["served_model"] for row in rows()] == ["checkpoint-500"] * 2


def test_a_server_that_cannot_be_checked_does_not_extend_a_run(run, provider):
    run(OPENAI, limit=2)
    provider.script = [(400, error("Still loading"))]
    with pytest.raises(RunError, match=r"could not be checked.*Still loading"):
        run(OPENAI)
    assert len(rows()) == 2


def test_two_models_that_the_user_vouches_for_are_both_named(run, provider):
    run(OPENAI, limit=2)
    provider.served = "renamed"
    result = run(OPENAI, accept_changes=True)
    assert result.details["served_models"] == ["m", "renamed"]
    assert "--accept-changes kept replies" in " ".join(result.warnings)


@pytest.mark.parametrize("spec", SPECS)
def test_a_finished_run_on_ones_own_server_is_not_repeated(spec, run, provider):
    result = run(spec, limit=2)
    with pytest.raises(InputError, match="already holds this work, finished"):
        run(spec, limit=2)
    assert vocaleval.score("vocalaffect", "run") == result
    assert len(provider.calls) == 2


@pytest.mark.usefixtures("openai_itself")
def test_a_finished_run_on_a_providers_server_gives_its_result_again(run, provider):
    assert run(OPENAI, limit=2) == run(OPENAI, limit=2)
    assert len(provider.calls) == 2


@pytest.mark.usefixtures("openai_itself")
def test_a_providers_new_snapshot_does_not_finish_the_old_ones_run(run, provider):
    provider.served, provider.script = "m-2026-01-01", [None, (400, error("Try later"))]
    with pytest.raises(RunError, match="1 of 2 clips got no reply"):
        run(OPENAI, limit=2, concurrency=1)
    provider.served = "m-2026-06-01"
    with pytest.raises(InputError, match="now answers as 'm-2026-06-01'"):
        run(OPENAI, limit=2)


def identity(spec=OPENAI, **options):
    """Nothing is sent until a model starts."""
    return get_model(spec, **{"base_url": "https://host.example/v1"} | options).identity


@pytest.mark.parametrize(
    "change",
    [
        {"spec": "openai:n"},
        {"spec": "gemini:m"},
        {"base_url": "https://other.example/v1"},
        {"base_url": "https://host.example:8443/v1"},
        {"base_url": "https://host.example/v2"},
        {"audio_part": "audio_url"},
        {"reasoning_effort": "low"},
        {"generation_args": {"top_k": 5}},
    ],
    ids=str,
)
def test_what_can_change_a_reply_is_in_the_identity(change):
    assert identity(**change) != identity()


@pytest.mark.parametrize(
    "change",
    [
        {"base_url": "https://host.example/v1/"},
        {"base_url": "https://host.example/v1/chat/completions"},
        {"concurrency": 2},
        {"stream": True},
    ],
    ids=str,
)
def test_what_cannot_change_a_reply_is_not(change):
    assert identity(**change) == identity()


def test_a_key_in_the_path_tells_servers_apart_without_being_recorded():
    first, second = (
        identity(base_url=f"https://host.example/{key}/v1") for key in ("a1b2c3d4e5", "f6a7b8c9d0")
    )
    assert first != second
    assert "a1b2c3d4e5" not in str(first)
