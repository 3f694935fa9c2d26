"""The hashes and seeds that stored runs depend on."""

import hashlib
from dataclasses import dataclass, fields

import numpy as np
import pytest

from vocaleval.evaluation.core.requests import (
    RESPONSE_KEYS,
    Answers,
    ChoiceDecoding,
    Decoding,
    JudgeDecoding,
    Question,
    Response,
)
from vocaleval.loaders.audio import Clip
from vocaleval.loaders.conditions import condition_of
from vocaleval.loaders.dataset import AudioFile
from vocaleval.loaders.sources import Source


@dataclass(frozen=True)
class RenamedDecoding(Decoding):
    added: int = 7


QUESTION = Question("x", ('Is it café\'s "tone"?', AudioFile("a/é.wav")), system="Listen.")
CLIP = Clip(np.arange(4, dtype=np.float32) / 8, 8000)
# What is hashed, written out by hand. If it changes, a resumed run mixes two sets of seeds.
SETTINGS = "{'max_new_tokens': 16, 'temperature': 0.7, 'top_p': 0.9, 'seed': 3}"
TEXT = r"""'Is it caf\xe9\'s "tone"?'"""


@pytest.mark.parametrize("kind", [Decoding, RenamedDecoding])
def test_a_requests_hash(kind):
    audio = r"('AudioFile', 'a/\xe9.wav', None, None)"
    text = f"('lab/set@abc', 'Listen.', ({TEXT}, {audio}), False, {SETTINGS})"
    found = QUESTION.request_hash(Source("lab/set", "abc"), kind(16, 0.7, 0.9, 3))
    assert found == hashlib.sha256(text.encode()).hexdigest()[:24]


@pytest.mark.parametrize("kind", [Decoding, RenamedDecoding])
def test_a_requests_seed(kind):
    text = f"({SETTINGS}, 'Listen.', {TEXT})".replace(r"\xe9", "é")
    expected = hashlib.sha256(text.encode() + CLIP.samples.tobytes()).hexdigest()[:14]
    assert QUESTION.request([CLIP], kind(16, 0.7, 0.9, 3)).random_seed() == int(expected, 16)


def test_each_decoding_has_a_hash_of_its_own():
    decodings = [Decoding(0), Decoding(1), Decoding(0, seed=1), ChoiceDecoding(0)]
    decodings += [JudgeDecoding(0), JudgeDecoding(0, json_mode=True)]
    assert len({QUESTION.request_hash(Source("/d"), d) for d in decodings}) == len(decodings)


def test_the_cache_key_tells_apart_whatever_a_reply_can_depend_on():
    def key(audio, *choices):
        return Question("x", ("?", audio), Answers(choices)).request_hash(Source("/d"), Decoding(1))

    ones = np.ones(4, np.float32)
    clips = [Clip(ones, 8000), Clip(ones, 16_000), Clip(ones / 2, 8000)]
    keys = [
        key(audio)
        for audio in (
            AudioFile("a"),
            AudioFile("b"),
            AudioFile("a", condition=condition_of("silence")),
            *clips,
        )
    ]
    keys += [key(AudioFile("a"), "calm", "angry"), key(AudioFile("a"), "calm", "sad")]
    keys += [key(AudioFile("a", (0.5, 1.25))), key(AudioFile("a", None, 30.0))]
    assert len(set(keys)) == len(keys)
    assert key(Clip(ones.copy(), 8000)) == key(clips[0])


def test_every_field_of_a_row_is_stored():
    assert {field.name for field in fields(Response)} == set(RESPONSE_KEYS)
