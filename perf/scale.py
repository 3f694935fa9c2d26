"""Time running, resuming and scoring at the release's size and at ten times that.

The model answers at once, and every item is the same few samples, so this is our own cost.
Usage: python perf/scale.py
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from vocaleval.loaders import vocalgrad
from vocaleval.loaders.audio import decode_clip

DECODES = 5000


def write_release(folder: Path, copies: int) -> int:
    """Write the official items so many times over, each copy with speakers of its own."""
    folder.mkdir()
    soundfile.write(folder / "clip.wav", np.zeros(160), 16_000)
    rows = [
        item.columns
        | {
            "file_name": "clip.wav",
            "benchmark_clip_id": f"{copy}-{item.id.partition('__')[2]}",
            "speaker_id": f"{copy}-{item.columns['speaker_id']}",
        }
        for copy in range(copies)
        for item in vocalgrad.official_index().items
    ]
    with (folder / "metadata.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return len(rows)


def measure(*arguments: object) -> tuple[float, float]:
    """Return a command's CPU seconds, and its peak memory in MB."""
    # A child's peak starts at its parent's size, so a small process stands between.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
        "capture_output=True); used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [sys.executable, "-m", "vocaleval", *map(str, arguments)]
    printed = subprocess.check_output([sys.executable, "-c", script, *command])
    seconds, peak = map(float, printed.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def keep_half(journal: Path) -> None:
    """Leave a journal as a kill would have, halfway."""
    os.truncate(journal, journal.stat().st_size // 2)


def main() -> None:
    """Print a Markdown row for each command, and then the cost of an item."""
    figures: dict[str, list[tuple[float, float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for copies in (1, 10):
            data, out = Path(scratch, f"data{copies}"), Path(scratch, f"run{copies}")
            items = write_release(data, copies)
            run = ("run", "vocalgrad", "--model", "baseline:majority", "--data", data, "--out", out)
            figures.setdefault("Run", []).append(measure(*run))
            keep_half(out / "vocalgrad/responses.jsonl")
            figures.setdefault("Resume from halfway", []).append(measure(*run))
            figures.setdefault("Score", []).append(measure("score", "vocalgrad", out))
        started = time.process_time()
        for _ in range(DECODES):
            decode_clip((data / "clip.wav").read_bytes(), "")
        decoding = (time.process_time() - started) / DECODES

    print("| | 21,600 items | 216,000 items | Ratio |\n|---|---|---|---|")
    for name, sizes in figures.items():
        cells = " | ".join(f"{seconds:.1f} s, {peak:,.0f} MB" for seconds, peak in sizes)
        print(f"| {name} | {cells} | {sizes[1][0] / sizes[0][0]:.1f} |")
    print(
        f"\nFor each item: {figures['Run'][1][0] / items * 1e3:.2f} ms for the whole command, "
        f"{decoding * 1e3:.2f} ms of that decoding."
    )


if __name__ == "__main__":
    main()
