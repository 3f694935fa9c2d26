"""Which key each server is sent, and that no key reaches a stored file or the report.

Requests go only to stand-ins on loopback. Every other address is compared as text.
"""

from pathlib import Path

import pytest

import vocaleval
from support import cli
from support.coaching import add_claims, oracle, verdict
from support.providers import KEY, StandInProvider
from support.providers.chat import error
from support.providers.running import ISSUERS, SPECS, every_provider, pose_as, runner
from vocaleval import InputError, RunError

PROVIDERS_KEYS = {
    name: f"issued-for-{name.lower()}"
    for name in (
        *("OPENAI_API_KEY", "OPENROUTER_API_KEY", "DASHSCOPE_API_KEY", "AZURE_OPENAI_API_KEY"),
        *("GEMINI_API_KEY", "GOOGLE_API_KEY", "ORUK_API_KEY"),
        *("MODAL_PROXY_TOKEN_ID", "MODAL_PROXY_TOKEN_SECRET"),
    )
}
NAMED_ADDRESSES = [
    ("openai:m", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    ("gemini_3_8_flash", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    ("oruk_resonance_2", "ORUK_BASE_URL", "ORUK_API_KEY"),
    ("modal_inkling", "MODAL_INKLING_ENDPOINT", "MODAL_PROXY_TOKEN_SECRET"),
]


@pytest.fixture(autouse=True)
def every_providers_key(provider, monkeypatch):
    """The user has an account with every provider, and has named no address for any."""
    monkeypatch.setattr("vocaleval._util.secrets._secrets", set())
    for name, value in PROVIDERS_KEYS.items():
        monkeypatch.setenv(name, value)
    for _, address, _ in NAMED_ADDRESSES:
        monkeypatch.delenv(address, raising=False)


@pytest.fixture
def run(provider, affect):
    return runner(provider, affect)


@pytest.fixture
def other():
    server = StandInProvider()
    yield server
    server.close()


def keys_sent_to(server):
    """Name the providers' variables whose keys are anywhere in what a server received."""
    received = str([(call.path, call.headers, call.body) for call in server.calls])
    return [name for name, value in PROVIDERS_KEYS.items() if value in received]


def files_with(secret):
    written = [*Path("run").rglob("*.*"), *Path("export").rglob("*.*"), Path("report.html")]
    return [str(path) for path in written if path.is_file() and secret in path.read_text()]


def publish():
    assert cli("report", "run", "--out", "report.html", "--no-audio").exit_code == 0
    assert cli("export", "run", "--out", "export").exit_code == 0


@pytest.mark.parametrize(
    ("url", "issuer"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://API.OpenAI.com:443/v1", "openai"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://dashscope.aliyuncs.com/compatible-mode/v1", "dashscope"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "dashscope"),
        ("https://name.openai.azure.com/openai/v1", "azure"),
        ("https://generativelanguage.googleapis.com", "gemini"),
        ("https://speech-api.oruk.ai", "oruk"),
        ("https://lab--app.modal.run/v1", "modal"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.gateway.example/v1", None),
        ("https://gateway.example/api.openai.com/v1", None),
        ("https://gateway.example/compatible-mode/v1", None),
        ("https://bucket.oss-cn-beijing.aliyuncs.com/v1", None),
        ("http://localhost:8000/v1", None),
    ],
)
def test_an_address_is_trusted_with_its_own_providers_key_alone(url, issuer):
    trusting = [name for name, issued in ISSUERS.items() if issued.is_trusted_with_key(url)]
    assert trusting == ([issuer] if issuer else [])


@pytest.mark.parametrize(
    ("url", "is_trusted"),
    [
        ("https://gateway.example/v1", True),
        ("https://gateway.example:443/v2", True),
        ("http://gateway.example/v1", False),
        ("https://gateway.example:8443/v1", False),
        ("https://eu.gateway.example/v1", False),
    ],
)
def test_a_named_address_is_matched_by_scheme_host_and_port(url, is_trusted, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert ISSUERS["openai"].is_trusted_with_key(url) == is_trusted


@every_provider
def test_another_server_gets_its_own_key_and_no_providers(spec, run, provider):
    assert run(spec, limit=1).metrics["accuracy"] == 1  # The stand-in takes only that key.
    assert keys_sent_to(provider) == []


@every_provider
def test_without_its_own_key_a_server_still_gets_no_providers(spec, run, provider, monkeypatch):
    monkeypatch.delenv("VOCALEVAL_API_KEY")
    with pytest.raises(RunError, match="Check its key in VOCALEVAL_API_KEY,"):
        run(spec, limit=1)
    assert keys_sent_to(provider) == []
    assert KEY not in str(provider.calls[0].headers)  # Nor the judge's.


@pytest.mark.parametrize(("spec", "address", "variable"), NAMED_ADDRESSES)
def test_the_address_that_is_set_beside_a_key_gets_it(
    spec, address, variable, run, provider, monkeypatch
):
    monkeypatch.setenv("VOCALEVAL_API_KEY", "for-another-server")
    Path(".env").write_text(f"{address}={provider.url}{SPECS[spec]}")
    monkeypatch.setenv(variable, KEY)
    assert run(spec, limit=1, base_url=None).metrics["accuracy"] == 1


@pytest.mark.parametrize(("spec", "address"), [named[:2] for named in NAMED_ADDRESSES])
def test_naming_one_address_does_not_trust_another_port(
    spec, address, run, provider, other, monkeypatch
):
    monkeypatch.setenv(address, other.url)
    run(spec, limit=1)
    assert keys_sent_to(provider) == []
    assert other.calls == []


@pytest.mark.parametrize(
    ("spec", "issuer", "variable"),
    [
        ("openai:m", "openai", "OPENAI_API_KEY"),
        ("openai:m", "openrouter", "OPENROUTER_API_KEY"),
        ("openai:m", "dashscope", "DASHSCOPE_API_KEY"),
        ("openai:m", "azure", "AZURE_OPENAI_API_KEY"),
        ("oruk_resonance_2", "oruk", "ORUK_API_KEY"),
    ],
)
def test_a_provider_needs_its_own_key(spec, issuer, variable, run, provider, monkeypatch):
    pose_as(issuer, provider, monkeypatch)
    monkeypatch.delenv(variable)
    with pytest.raises(InputError, match=f"needs a key. Set {variable}"):
        run(spec, limit=1)
    assert provider.calls == []
    monkeypatch.setenv("VOCALEVAL_API_KEY", "for-another-server")
    monkeypatch.setenv(variable, KEY)
    assert run(spec, limit=1).metrics["accuracy"] == 1


def test_a_judge_has_a_key_of_its_own(provider, singing, monkeypatch):
    provider.say = lambda call: verdict(call.texts[0])
    monkeypatch.setenv("VOCALEVAL_API_KEY", "for-the-model")
    add_claims(singing["data"])
    options = singing | {"judge": "openai:judge", "judge_url": provider.url, "limit": 1}
    vocaleval.run("vocalcoach-claims", oracle, **options)
    assert {call.headers["authorization"] for call in provider.calls} == {f"Bearer {KEY}"}

    monkeypatch.delenv("VOCALEVAL_JUDGE_API_KEY")
    with pytest.raises(RunError, match="Check its key in VOCALEVAL_JUDGE_API_KEY,"):
        vocaleval.run("vocalcoach-claims", oracle, **options)
    assert "for-the-model" not in str([call.headers for call in provider.calls])
    assert keys_sent_to(provider) == []


@pytest.mark.parametrize("spec", list(SPECS)[:3])
def test_no_key_follows_a_redirect_to_another_server(spec, run, provider, other, monkeypatch):
    monkeypatch.setenv("MODAL_INKLING_ENDPOINT", provider.url)
    monkeypatch.setenv("MODAL_PROXY_TOKEN_SECRET", KEY)
    route = "/v1beta/models/m:generateContent" if "gemini" in spec else "/v1/chat/completions"
    provider.script = [(307, "", {"Location": other.url + route})]
    with pytest.raises(RunError, match="cannot be used"):
        run(spec, limit=1)
    (call,) = other.calls
    assert KEY not in str(call.headers)
    assert keys_sent_to(other) == []


@pytest.mark.parametrize(
    ("address", "secret"),
    [
        ("https://gateway.example/v1/chat?key={}", "opensesame"),
        ("https://gateway.example/v1/chat?a=1&sig={}", "opensesame"),
        ("https://gateway.example/v1/chat?{}", "opensesame"),
        ("https://me:{}@gateway.example/v1", "opensesame"),
        ("https://gateway.example/{}/v1", "3f9a1c0e77b2d4a6b1"),
        ("https://gateway.example/{}/v1", "123e4567-e89b-12d3-a456-426614174000"),
        ("url: /v1/chat?api_key={}", "opensesame"),
    ],
)
def test_a_key_in_an_address_that_an_error_quotes_is_not_stored(address, secret, run, provider):
    provider.script = [(400, error(f"Upstream refused {address.format(secret)} today"))]
    result = run("openai:m", limit=2, partial=True)
    publish()
    assert "Upstream refused" in " ".join(result.warnings)
    assert files_with(secret) == []


def test_a_key_that_a_functions_error_quotes_is_neither_stored_nor_shown(affect):
    def model(request):
        if request.audio[0].duration_seconds > 1:
            raise OSError("401 Client Error for url: https://gateway.example/v1?key=opensesame")
        return "sad"

    with pytest.raises(RunError, match="401 Client Error") as caught:
        vocaleval.run("vocalaffect", model, data=affect, out="run")
    assert "opensesame" not in str(caught.value)
    assert files_with("opensesame") == []


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("auth", "{}", "opensesame"),
        ("auth", "{}", "84736251908"),
        ("auth", '["me", "{}"]', "opensesame"),
        ("access_token", "{}", "opensesame"),
        ("headers", '{{"X-Team": "{}"}}', "opensesame"),
        ("tenant", "{}", "3f9a1c0e77b2d4a6b1"),
        ("callback", "https://gateway.example/done?key={}", "opensesame"),
    ],
)
def test_a_key_in_a_generation_argument_is_sent_and_not_stored(
    name, value, secret, provider, affect
):
    command = ("run", "vocalaffect", "--model", "openai:m", "--base-url", provider.url)
    command += ("--data", affect, "--limit", 2, "--out", "run")
    done = cli(*command, "--generation-arg", f"{name}={value.format(secret)}")
    publish()
    assert secret in str(provider.calls[0].body[name])
    assert files_with(secret) == []
    assert secret not in done.output


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("adapter", "3f9a1c0e77b2d4a6b1", "4e8b2d1f66c3a5b7c2"),
        ("system_header", "Be brief.", "Be kind."),
    ],
)
def test_a_hidden_setting_still_tells_runs_apart(name, first, second, run):
    run("openai:m", limit=1, generation_args={name: first})
    with pytest.raises(InputError, match="holds another run: generation_args"):
        run("openai:m", limit=2, generation_args={name: second})


@pytest.mark.parametrize("header", ["api-key: {}", "authorization: Bearer {}"])
def test_openais_other_headers_go_only_where_its_key_may(header, provider, affect, monkeypatch):
    settings = {"ORG_ID": "org-of-mine", "PROJECT_ID": "proj-of-mine"}
    for name, value in (settings | {"CUSTOM_HEADERS": header.format("gateway-of-mine")}).items():
        monkeypatch.setenv(f"OPENAI_{name}", value)

    def headers(**options):
        vocaleval.run("vocalaffect", "openai:m", data=affect, limit=1, **options)
        return str(provider.calls[-1].headers)

    sent = headers(base_url=f"{provider.url}/v1")
    assert "of-mine" not in sent
    assert KEY in sent
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    assert "org-of-mine" in headers()
