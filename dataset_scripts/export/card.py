"""An export's dataset card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class About:
    """What the card says of the data.

    Attributes:
        task: Its task's name.
        credit: Whom to credit.
        licence: The Hub's name for the official data's licence.
        difference: Why it is not the official release, if it is not.
    """

    task: str
    credit: str
    licence: str
    difference: str | None


def card(about: About, configs: Mapping[str, Sequence[str]], withheld: int, missing: int) -> str:
    """Return ``README.md``, whose header tells ``datasets`` each configuration's shards."""
    header = {
        "license": "other" if about.difference else about.licence,
        "pretty_name": about.task,
        "task_categories": ["audio-text-to-text"],
        "tags": ["audio", "benchmark", "vocaleval"],
        "configs": [
            {"config_name": name, "data_files": [{"split": "test", "path": list(shards)}]}
            for name, shards in configs.items()
        ],
    }
    paragraphs = [
        f"# {about.task}",
        "A test set, exported by `vocaleval`. Do not train on it.",
        "```python\nimport io, datasets, soundfile\n\n"
        'rows = datasets.load_dataset("OWNER/NAME", split="test", streaming=True)\n'
        'audio = next(iter(rows))["audio"]  # For a pair of clips, a list.\n'
        'samples, rate = soundfile.read(io.BytesIO(audio["bytes"]))\n```',
        "`prompt` is the text that goes before the audio. `audio` has each file's original bytes, "
        "undecoded. With torchcodec, cast it to `datasets.Audio()`. Ids and file names may give "
        "the answer away, so never show them to a model.",
        "## Credit and licence",
        about.credit,
    ]
    if about.difference:
        paragraphs.append(
            f"This is not the official release: {about.difference}. Audio from elsewhere keeps "
            "its own source's licence, which whoever shares this set must add here."
        )
    if withheld:
        paragraphs.append(
            f"**{withheld:,} rows hold recordings that the benchmark does not redistribute. Keep "
            "this repository private.**"
        )
    if missing:
        paragraphs.append(
            f"{missing:,} rows have no audio, since their recordings were not at hand."
        )
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n" + "\n\n".join(paragraphs) + "\n"
