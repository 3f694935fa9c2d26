"""Small releases in VocalGrad's layout, written without the code under test."""

import csv
import io
from functools import cache
from itertools import product

import numpy as np
import soundfile

CATEGORIES = (
    "volume",
    "speaking_speed",
    "voice_pitch",
    "background_noise",
    "audio_distortion",
    "audio_roughness",
    "voice_clarity",
    "voice_vibration",
    "echo",
)
CURVES = ("linear", "quad_first_flat", "quad_last_flat", "jump")
TWO_SOURCES = (("a_01", "a_007"), ("b_01", "b_010"))


def official_prompt(category):
    return (
        f"Does the {category.replace('_', ' ')} increase or decrease over time?\n\n"
        'Answer with only one word: "increase" or "decrease".'
    )


def release_rows(categories=("volume", "echo"), sources=TWO_SOURCES):
    grid = product(categories, sources, ("low", "mid", "high"), CURVES, ("up", "down"))
    rows = []
    for category, (item, source), tier, curve, direction in grid:
        clip = f"{item}__{source}__{curve}__{tier}__{direction}"
        rows.append(
            {
                "file_name": f"audio/00000/{category}__{clip}.wav",
                "category": category,
                "benchmark_clip_id": clip,
                "source_text": 'Well, "yes" she said.)',
                "prompt": official_prompt(category).replace("\n\n", " "),
                "label": {"up": "increase", "down": "decrease"}[direction],
                "direction": direction,
                "curve": curve,
                "tier": tier,
                "speaker_id": source.split("_")[0],
                "sentence_id": source.split("_")[1],
                "duration_sec": f"{1 + len(rows) % 7 / 10:.1f}",
            }
        )
    return rows


def official_rows():
    """All 21,600 rows, from the package's list of sources, which a published hash vouches for."""
    from vocaleval.loaders.vocalgrad import official_index

    sources = dict.fromkeys(tuple(item.id.split("__")[1:3]) for item in official_index().items)
    return release_rows(CATEGORIES, sources)


def row_id(row):
    return f"{row['category']}__{row['benchmark_clip_id']}"


def ramp(seconds, rising=True, rate=8000, seed=0):
    """Noise that swells or fades."""
    gain = np.linspace(0.02, 0.2, round(seconds * rate))
    noise = np.random.default_rng(seed).standard_normal(len(gain))
    return ((gain if rising else gain[::-1]) * noise).astype(np.float32)


def write_csv(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_release(folder, rows=None, audio=True):
    rows = rows or release_rows()
    write_csv(folder / "metadata.csv", rows)
    for seed, row in enumerate(rows if audio else ()):
        path = folder / row["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(ramp_file(float(row["duration_sec"]), row["direction"] == "up", seed))
    return folder


@cache
def ramp_file(seconds, rising, seed):
    file = io.BytesIO()
    soundfile.write(file, ramp(seconds, rising, seed=seed), 8000, format="WAV")
    return file.getvalue()


def make_official(folder, hub, monkeypatch, **storage):
    """Let a small release be the official one: its ids are those, and the stand-in Hub has it."""
    from vocaleval.loaders import vocalgrad
    from vocaleval.loaders.dataset import Dataset, Item, fingerprint

    kept = ("category", "label", "tier", "curve", "direction", "speaker_id")
    rows = csv.DictReader((folder / "metadata.csv").read_text().splitlines())
    items = [Item(row_id(row), (), {name: row[name] for name in kept}) for row in rows]
    index = Dataset(vocalgrad.OFFICIAL, items, fingerprint(items, "label"), None)
    monkeypatch.setattr(vocalgrad, "official_index", lambda: index)
    hub.serve(vocalgrad.OFFICIAL.location, folder, vocalgrad.OFFICIAL.revision, **storage)
    return folder


def listener(request):
    """A model that gets every clip of these releases right."""
    first, last = np.array_split(request.audio[0].samples, 2)
    return "It increases." if last.std() > first.std() else "It decreases."
