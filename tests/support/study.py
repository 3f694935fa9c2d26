"""Scripted listeners, who know only what a browser is sent."""

import base64
import io
import json
import urllib.error
import urllib.request

import numpy as np
import soundfile


def post(link, **request):
    """Return the status, and what the listener is shown."""
    try:
        with urllib.request.urlopen(link, json.dumps(request).encode(), timeout=60) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def clips_of(shown):
    encoded = (part["audio"] for part in shown["parts"] if "audio" in part)
    return [soundfile.read(io.BytesIO(base64.b64decode(text))) for text in encoded]


def count_beeps(samples, rate):
    loud = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 2)
    return 1 + int((np.diff(loud) > rate / 10).sum())


def direction(shown):
    first, last = np.array_split(clips_of(shown)[-1][0], 2)
    return [shown["options"].index("increase" if last.std() > first.std() else "decrease")]


def answer_to(shown, hear=direction, miscounts=False):
    if shown["stage"] not in ("level", "catch"):
        return hear(shown)
    beeps = count_beeps(*clips_of(shown)[-1])
    if miscounts and shown["stage"] == "catch":
        beeps = beeps % 5 + 1
    return [shown["options"].index(str(beeps))]


def take_test(link, key, hear=direction, miscounts=0, stop_at=None, join=None):
    """Answer to the end, or up to a trial, and return every page. It fails so many catch trials."""
    pages = [post(link, key=key, join=join or {})[1]]
    while "parts" in (shown := pages[-1]) and shown["trial"] != stop_at:
        caught = sum(page["stage"] == "catch" for page in pages)
        answer = answer_to(shown, hear, caught <= miscounts)
        status, following = post(link, key=key, trial=shown["trial"], answer=answer)
        assert status == 200, following
        pages.append(following)
    return pages
