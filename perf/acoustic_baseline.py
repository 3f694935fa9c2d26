"""Score ``baseline:acoustic`` at 48 kHz and at 16 kHz, and measure how much of each cue survives.

Usage: python perf/acoustic_baseline.py SET..., where each SET was made by
``vocaleval data generate vocalgrad``.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import vocaleval
from vocaleval.evaluation.benchmarks.vocalgrad.acoustic import direction
from vocaleval.loaders.audio import Clip

TUNED_ON = {"p225", "p226", "p259", "p335"}  # VCTK speakers
RATE, NARROW = 48_000, 16_000


def surviving_share(up: np.ndarray, down: np.ndarray) -> float:
    """Return the share of the difference between twins' spectrograms that lies below 8 kHz."""
    length = min(len(up), len(down))
    (hertz, _, one), (_, _, other) = (
        signal.stft(x[:length], RATE, nperseg=1024) for x in (up, down)
    )
    power = ((np.abs(one) - np.abs(other)) ** 2).sum(axis=1)
    return float(power[hertz < NARROW / 2].sum() / power.sum())


def measure(data: str) -> tuple[list[dict], dict[str, list[float]]]:
    """Return each clip's outcomes, and the surviving shares of the sources recorded at 48 kHz."""
    sources = json.loads(Path(data, "metadata/summary.json").read_text())["sources"]
    wide = {source["source_clip_id"] for source in sources if source["sample_rate"] == RATE}
    outcomes, shares, rising = [], defaultdict(list), {}
    for row in vocaleval.load_dataset("vocalgrad", data):
        clip = Clip(vocaleval.read_audio(row["audio"]), RATE)
        group = "tuning" if row["speaker_id"] in TUNED_ON else Path(data).name
        for rate in (RATE, NARROW):
            is_right = direction(row["prompt"], clip.at_rate(rate)) == row["label"]
            column = f"{group}, {rate // 1000} kHz"
            outcomes.append({"category": row["category"], "column": column, "right": is_right})
        twin = row["id"].rpartition("__")[0]
        if row["source_clip_id"] in wide and twin in rising:
            shares[row["category"]].append(surviving_share(rising.pop(twin), clip.samples))
        elif row["source_clip_id"] in wide:
            rising[twin] = clip.samples
    return outcomes, shares


def main(sets: list[str]) -> None:
    """Print accuracy by category, group of speakers and rate, and then the surviving shares."""
    measured = list(map(measure, sets))
    frame = pd.DataFrame(row for outcomes, _ in measured for row in outcomes)
    table = frame.pivot_table("right", "category", "column", margins=True, sort=False)
    print(table.drop(columns="All").to_string(float_format="{:.1%}".format))
    print(frame["column"].value_counts(sort=False).to_string(), end="\n\n")
    for category, shares in measured[0][1].items():
        print(f"{category}: {np.median(shares):.1%} survives, the median of {len(shares)} pairs")


if __name__ == "__main__":
    main(sys.argv[1:])
