"""Clips whose tone and words a script can read, and a scripted listener of each kind.

The tone is a hum below 400 Hz, and the words are a whistle far above it.
"""

import csv
import hashlib

import numpy as np
import soundfile

import vocaleval

RATE = 16_000
HUMS = {"angry": 300, "sad": 150}
SENTENCES = {2000: "I hate this", 3000: "I miss her", 4000: "It is a door"}
IMPLIED = {2000: "angry", 3000: "sad", 4000: ""}
PROMPT = "How do they feel? Answer with one of: {choices}."

CROSSED = [(tone, hertz) for tone in HUMS for hertz in (2000, 3000)]
AGREEING = [("angry", 2000), ("sad", 3000)]
CONFLICTING = [("angry", 3000), ("sad", 2000)]
SAME_WORDS = [("angry", 4000), ("sad", 4000)]


def spoken(folder, kinds=CROSSED, rows=48, column="said", **keys):
    """Write so many clips, of each pair of a tone and a whistle in turn, and return their task."""
    folder.mkdir(exist_ok=True)
    with (folder / "rows.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", column, "implied"])
        for at in range(rows):
            tone, hertz = kinds[at % len(kinds)]
            time = np.arange(4000 + at) / RATE
            samples = np.sin(2 * np.pi * np.outer([HUMS[tone], hertz], time)).sum(0) / 4
            soundfile.write(folder / f"{at}.wav", samples * np.hanning(len(time)), RATE)
            table.writerow([f"{at}.wav", tone, SENTENCES[hertz], IMPLIED[hertz]])
    keys = {"prompt": PROMPT, "audio": "file"} | keys
    return vocaleval.choice_task("feeling", folder / "rows.csv", **keys)


def _level(samples, hertz):
    return abs(samples @ np.exp(-2j * np.pi * hertz * np.arange(len(samples)) / RATE)) / len(
        samples
    )


def words_in(samples):
    return next((text for hertz, text in SENTENCES.items() if _level(samples, hertz) > 0.02), "")


def asr(request):
    return words_in(request.audio[0].samples)


def _tone(request):
    if not request.audio:
        return None
    return next(
        (t for t, hertz in HUMS.items() if _level(request.audio[0].samples, hertz) > 0.02), None
    )


def _meaning(request):
    text = asr(request) if request.audio else request.text
    return next((IMPLIED[hertz] for hertz, said in SENTENCES.items() if said in text), None)


def by_voice(request):
    """Read the words only where there is no voice, as a capable model would."""
    return _tone(request) or _meaning(request) or "sad"


def by_words(request):
    return _meaning(request) or _tone(request) or "sad"


def by_both(request):
    return "angry" if "angry" in (_tone(request), _meaning(request)) else "sad"


def constant(request):
    return "sad"


def guessing(request):
    content = request.audio[0].samples.tobytes() if request.audio else request.text.encode()
    return ("angry", "sad")[hashlib.sha256(content).digest()[0] % 2]
