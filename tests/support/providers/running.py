"""Running a task against a stand-in."""

import pytest

import vocaleval
from support import read_rows
from support.other_releases import emotion_of
from vocaleval.evaluation.models.hosted import keys

SPECS = {
    "openai:m": "/v1",
    "gemini_3_8_flash": "",
    "modal_inkling": "",
    "oruk_resonance_2": "",
}
ISSUERS = {
    "openai": keys.OPENAI,
    "openrouter": keys.OPENROUTER,
    "dashscope": keys.DASHSCOPE,
    "azure": keys.AZURE,
    "gemini": keys.GEMINI,
    "oruk": keys.ORUK,
    "modal": keys.MODAL,
}
every_provider = pytest.mark.parametrize("spec", SPECS)


def runner(provider, affect):
    """Make the stand-in answer rightly, and return a function that runs a model into ``run``."""
    provider.say = lambda call: emotion_of(*call.clips[0])

    def run(spec, task="vocalaffect", **options):
        url = provider.url + SPECS.get(spec, "")
        options = {"data": affect, "out": "run", "base_url": url} | options
        return vocaleval.run(task, spec, **options)[task]

    return run


def pose_as(issuer, provider, monkeypatch):
    """Have the stand-in taken for a provider's own host, which a test never contacts."""

    def serves(self, url):
        return self is ISSUERS[issuer] and url.startswith(provider.url)

    monkeypatch.setattr(keys.Provider, "serves", serves)


def rows():
    return read_rows("run/vocalaffect/responses.jsonl")
