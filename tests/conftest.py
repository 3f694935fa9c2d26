import gc
import os
import shutil
import uuid
from contextlib import contextmanager

# Before any library reads them. The test processes share the cores, so each keeps to one thread.
os.environ.update(
    OMP_NUM_THREADS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    GRADIO_ANALYTICS_ENABLED="False",
    COLUMNS="100",
)

import pytest
from hypothesis import settings

import vocaleval
from support import REAL_HUB
from support.hub import StandInHub
from support.other_releases import affect_release, coach_release
from support.providers import VARIABLES, StandInProvider
from support.releases import write_release
from support.scripted import twelve_speakers

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
# With torch and transformers loaded, each full collection walks millions of objects.
gc.set_threshold(50_000)

# These files take longest, so they start first.
LONGEST = (
    *("test_docs", "test_ranks", "test_install", "test_training", "test_families"),
    *("test_probe", "test_gpu_check", "test_app", "test_generate"),
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*LONGEST, item.path.stem].index(item.path.stem))


@pytest.fixture(autouse=True, scope="module")
def cheap_collections():
    """Hide what is imported so far from the full collections of a ``Trainer`` and of a run."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Where replies go that have no --out. No test finds another's."""
    folder = tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


@pytest.fixture
def release(tmp_path):
    """96 clips in two categories, which swell or fade as their labels say."""
    return write_release(tmp_path / "release")


def point_clients_at(url, monkeypatch):
    from huggingface_hub import constants, file_download, hf_api

    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    # An older client keeps a copy.
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(hf_api.api, "endpoint", url)


def point_transformers_at(url, monkeypatch):
    from huggingface_hub import HfApi

    # Transformers 4 has neither of these.
    monkeypatch.setattr("transformers.utils.hub.hf_api", lambda: HfApi(url), raising=False)
    # Tokenizers share this client, which would keep the address of an earlier stand-in.
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)


@pytest.fixture(scope="session", autouse=True)
def empty_hub():
    """Keep every test, and the processes that it starts, away from the real Hub."""
    server = StandInHub()
    with pytest.MonkeyPatch.context() as monkeypatch:
        point_clients_at(server.url, monkeypatch)
        yield
    server.close()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in Hub, which the client in this process talks to, with an empty cache."""
    from huggingface_hub import constants

    server = StandInHub()
    point_clients_at(server.url, monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    point_transformers_at(server.url, monkeypatch)
    yield server
    server.close()


@pytest.fixture(scope="session")
def real_hub():
    """A context in which models are downloaded from the real Hub, into the usual cache."""

    @contextmanager
    def real_hub():
        with pytest.MonkeyPatch.context() as monkeypatch:
            point_clients_at(REAL_HUB, monkeypatch)
            point_transformers_at(REAL_HUB, monkeypatch)
            yield

    return real_hub


@pytest.fixture(scope="session")
def small_lm(real_hub):
    """The demo's model. Its parts are downloaded once."""
    try:
        with real_hub():
            return vocaleval.small_audio_lm()
    except vocaleval.RunError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def affect(tmp_path):
    return affect_release(tmp_path / "affect")


@pytest.fixture
def singing(tmp_path):
    """The options that give a run all of a small VocalCoachBench release's audio."""
    extra = tmp_path / "extra"
    return {"data": coach_release(tmp_path / "coach", extra), "audio_dir": extra}


@pytest.fixture
def provider(tmp_path, monkeypatch):
    """A stand-in provider, its keys, and next to no waiting between attempts."""
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    # The stand-in has no TLS, and each client would take 30 ms to load the usual certificates.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("vocaleval.evaluation.models.hosted.retries.FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.chdir(tmp_path)
    server = StandInProvider()
    monkeypatch.setenv("MODAL_INKLING_ENDPOINT", server.url)
    yield server
    server.close()


@pytest.fixture
def qwen(tmp_path):
    """A tiny random Qwen2-Audio, and its processor."""
    from support import tiny_models

    return tiny_models.build("qwen2_audio", tmp_path)


@pytest.fixture
def speakers(tmp_path):
    """288 clips in one category, from twelve speakers."""
    return twelve_speakers(tmp_path / "speakers")


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, from the PATH."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not (program or os.environ.get("CI")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """A short synthetic utterance from each of five speakers, of whom p226 is the benchmark's."""
    import soundfile

    from vocaleval.dataset_scripts.babble import babble

    folder = tmp_path_factory.mktemp("speech")
    for voice, name in enumerate(("ann", "bo", "cy", "di", "p226"), 1):
        soundfile.write(folder / f"{name}_001.wav", babble(voice, syllables=4), 48_000)
    return folder
