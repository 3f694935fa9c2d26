"""The files of a generated set, other than its clips."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from vocaleval import __version__
from vocaleval._util.files import write_atomically
from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource, read_frames
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.audio import read_bytes
from vocaleval.loaders.tables import csv_bytes

_SOURCES_PER_SHARD = 4  # 864 files, well within what the Hub allows in a folder.

_CARD = """\
---
configs:
- config_name: default
  drop_labels: true
---

# A set in VocalGrad's layout

`vocaleval data generate` made these clips. They are not the official VocalGrad release, and
scores on them are not comparable with published ones.
`metadata.csv` lists the clips, and `metadata/summary.json` the recordings, which `sources/` holds
unchanged.

Every clip is a modified copy of a recording, and keeps that recording's licence. If you share
the set, credit the speech's source and say that it was modified. For speech from the CSTR VCTK
Corpus (CC BY 4.0), cite doi:10.7488/ds/2645.

The transformations follow VocalGrad, by Koki Ryu and Hitomi Yanaka (arXiv:2610.23745).
"""


@dataclass(frozen=True)
class PlannedClip:
    """One clip of the set."""

    file_name: str
    clip_id: str
    tier: str
    curve: str
    direction: str


def planned_clips(source: SpeechSource, position: int, category: str) -> Iterator[PlannedClip]:
    """List a source's clips in one category. ``position`` is its place among those chosen."""
    for condition in vocalgrad.CONDITIONS:
        clip_id = vocalgrad.clip_id(source.item, source.id, *condition)
        name = vocalgrad.item_id(category, clip_id)
        yield PlannedClip(
            f"audio/{position // _SOURCES_PER_SHARD:05d}/{name}.wav", clip_id, *condition
        )


def set_summary(sources: Sequence[SpeechSource], attributes: Sequence[Attribute]) -> dict[str, Any]:
    """Describe the set: enough to resume it, and to tell it from the official release."""
    own = {attribute.name: attribute.identity for attribute in attributes if attribute.identity}
    return {
        "format_version": vocalgrad.GENERATED_FORMAT_VERSION,
        "generator": "vocaleval",
        "vocaleval_version": __version__,
        "rows": len(sources) * len(attributes) * len(vocalgrad.CONDITIONS),
        "categories": [attribute.name for attribute in attributes],
        **({"attributes": own} if own else {}),
        "sources": [
            {
                "source_item_id": source.item,
                "source_clip_id": source.id,
                "sha256": source.sha256,
                "sample_rate": source.sample_rate,
                "onset_sec": source.span.onset_seconds,
                "offset_sec": source.span.offset_seconds,
                "trimmed": source.span.trimmed,
            }
            for source in sources
        ],
    }


def write_source(out: Path, source: SpeechSource) -> None:
    """Keep a source as it was before any change, at 48 kHz, for the variants that play it."""
    if not (target := out / vocalgrad.source_file(source.id)).is_file():
        frames, _ = read_frames(read_bytes(source.recording.path), str(source.recording.path))
        file = io.BytesIO()
        samples = np.clip(frames * 32768, -32768, 32767).astype(np.int16)
        soundfile.write(file, samples, RATE, "PCM_16", format="FLAC")
        write_atomically(target, file.getvalue())


def write_index(
    out: Path, sources: Sequence[SpeechSource], categories: Sequence[str], split: str
) -> None:
    """Write the card and ``metadata.csv``, once every clip exists."""
    ordered = sorted(enumerate(sources), key=lambda entry: entry[1].item)
    rows = [
        _row(out, source, category, clip) | {"split": split}
        for category in categories
        for position, source in ordered
        for clip in planned_clips(source, position, category)
    ]
    if not (out / "README.md").exists():  # The user may have added their credits to it.
        write_atomically(out / "README.md", _CARD.encode())
    write_atomically(out / vocalgrad.INDEX, csv_bytes(rows))


def _row(out: Path, source: SpeechSource, category: str, clip: PlannedClip) -> dict[str, str]:
    return {
        "file_name": clip.file_name,
        "category": category,
        "benchmark_clip_id": clip.clip_id,
        "source_text": source.recording.text,
        "attribute": category.replace("_", " "),
        "prompt": vocalgrad.prompt(category).replace("\n\n", " "),
        "label": vocalgrad.DIRECTIONS[clip.direction],
        "direction": clip.direction,
        "curve": clip.curve,
        "tier": clip.tier,
        "source_clip_id": source.id,
        "speaker_id": source.recording.speaker,
        "sentence_id": source.id.partition("_")[2] or source.id,
        "duration_sec": str(soundfile.info(out / clip.file_name).duration),
        "onset_sec": str(source.span.onset_seconds),
        "offset_sec": str(source.span.offset_seconds),
    }
