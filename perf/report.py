"""Time a report, its figures and a leaderboard at VocalGrad's official size.

Three scripted models answer all 21,600 official rows. The audio is one second of synthetic speech
for each speaker and direction. Times are given as a ratio to scoring the three runs.
"""

import argparse
import csv
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import soundfile

import vocaleval
from vocaleval.dataset_scripts.babble import babble
from vocaleval.loaders.vocalgrad import official_index

SKILLS = {"strong": 0.55, "middling": 0.49, "deaf": 0.0}
RATE = 8000


def write_set(folder: Path) -> None:
    """Write the official index. A clip's first sample gives its direction away, to save time."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, samples = [], babble(1)[::6][:RATE]
    for item in official_index().items:
        columns = item.columns
        name = f"{columns['speaker_id']}-{columns['label']}.wav"
        if not (folder / name).exists():
            samples[0] = 0.1 if columns["label"] == "increase" else -0.1
            soundfile.write(folder / name, samples, RATE)
        own = {"benchmark_clip_id": item.id.partition("__")[2], "file_name": name}
        rows.append({**columns, **own, "duration_sec": 1})
    with (folder / "metadata.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def answer(skill: float, dice: random.Random, request: Any) -> str:
    """Know the answer with some probability, and otherwise guess or decline."""
    if dice.random() < skill:
        return "increase" if request.audio[0].samples[0] > 0 else "decrease"
    return dice.choices(["increase", "decrease", "Hard to say."], [49, 49, 2])[0]


def seconds(work: Callable[[], object]) -> float:
    """Time one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(folder: Path) -> None:
    """Make the runs, and print a row for each command."""
    write_set(folder / "set")
    runs = [folder / "runs" / name for name in SKILLS]
    for out in runs:
        model = partial(answer, SKILLS[out.name], random.Random(out.name))
        vocaleval.run("vocalgrad", model, data=folder / "set", out=out, name=out.name)
    floor = seconds(lambda: [vocaleval.score("vocalgrad", out) for out in runs])
    print(f"score, three times: {floor:.1f} s")
    for name, work in {
        "leaderboard": partial(vocaleval.leaderboard, runs),
        "report": partial(vocaleval.report, runs, folder / "report.html"),
        "figures": partial(vocaleval.report, runs, figures=folder / "figures"),
    }.items():
        print(f"{name}: {(taken := seconds(work)):.1f} s, {taken / floor:.1f} times that")
    print(f"The page takes {(folder / 'report.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="Keep the runs and the page in this folder.")
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args().out or Path(scratch))
