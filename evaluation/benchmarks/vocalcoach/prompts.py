"""The prompts: ours, or the authors' files, which are downloaded or read from a folder."""

import hashlib
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from http.client import HTTPException
from pathlib import Path

from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.benchmarks.vocalcoach.descriptions import KINDS
from vocaleval.loaders.tables import read_text

REPOSITORY = "https://raw.githubusercontent.com/Hayeonbang/VocalCoachBench"
COMMIT = "38a835a5a5dc62de8c1edb39103bd3423406636d"
PUBLISHED = {
    "main/top3_score.txt": "0ead6c54110d5fc2fc6275ff4dc8e0ca7a8955c4dcdd443c816911f96939a8d1",
    "main/segment.txt": "ae494a531752cda26960dbb53b16ee5c50159d6bcf33c9870c6f636732b24770",
    "main/direct_pairwise.txt": "9696e4892e8b1ba5e1e64d3c804ed021c35ade3fa84667587814bf9c419d59f1",
    "main/claims.txt": "7818e75d3ca585080eea16e202ab1b2b705a7627bd27204e00a62a48cbd6db3a",
    "simple/overall.txt": "74668cba34df7d7131a6d8a6081404458bf6a79ca39ab0b4fc774e67aea753a1",
    "simple/top3.txt": "11486147ec1963f28d7ce78ba04f8ab77d694bacacc1038694a3eec4acf4e5ac",
    "simple/score.txt": "33e4585bc2a9cae8837c423249ec05af44291ff0e9f7e9fe15dd7f9677088078",
    "simple/segment.txt": "594512ba2b1d4e5d51c69964c1a6a8733700d1082dde247677ea98aaef7cdcd1",
}

_NAMES = ", ".join(KINDS)
_LIST = "These are the kinds of issue. Their order here means nothing.\n" + "".join(
    f"- {name}: {meaning}\n" for name, meaning in KINDS.items()
)
_SCALE = (
    "0 (cannot be assessed), 1 (very poor), 2 (many faults), 3 (an ordinary amateur), 4 (good) "
    "or 5 (outstanding)"
)
_JSON = "Reply with one JSON object and nothing else, without markdown. Give it these keys:\n"
_OURS = {
    "main/top3_score.txt": (
        "Listen to this solo singer as a vocal coach would. Decide which three kinds of issue "
        f"most need work, and rate the whole performance.\n\n{_LIST}\n{_JSON}"
        '- "top3_issues": three different names from the list, the worst first\n'
        '- "top3_issue_confidences": three numbers from 0 to 1, in the same order\n'
        f'- "quality_score_0_5": a number on the scale {_SCALE}\n'
        '- "score_confidence": a number from 0 to 1\n'
        '- "score_rationale": one short sentence'
    ),
    "main/segment.txt": (
        "Vocal coaches heard a fault in this short stretch of solo singing. Decide what kind of "
        f"issue it mainly is.\n\n{_LIST}\n{_JSON}"
        '- "category": one name from the list\n'
        '- "confidence": a number from 0 to 1\n'
        '- "rationale": one short sentence'
    ),
    "main/direct_pairwise.txt": (
        "You will hear two takes of the same song, Audio A and Audio B. As a vocal coach, decide "
        f"which is sung better overall. A tie is not allowed.\n\n{_JSON}"
        '- "winner": "A" or "B"\n'
        '- "confidence": a number from 0 to 1\n'
        '- "rationale": one short sentence'
    ),
    "main/claims.txt": (
        "Listen to this solo singer as a vocal coach would, and give them feedback on what you "
        f"hear in this recording.\n\n{_LIST}\n{_JSON}"
        '- "diagnosis_claims": five problems, one to a claim, with the ids d1 to d5\n'
        '- "prescription_claims": one practical remedy for each, with the ids p1 to p5 and a '
        '"target_diagnosis_id" that names the diagnosis of the same number\n'
        '- "strength_claims": one thing that is done well, with the id s1\n\n'
        'Every claim is an object with "id", "category" (a name from the list), "text" (one '
        'sentence in English) and "confidence" (a number from 0 to 1).'
    ),
    "simple/overall.txt": (
        "Review this singing briefly in English, giving five faults, then a fix for each in the "
        "same order, then one strength."
    ),
    "simple/top3.txt": (
        f"Out of {_NAMES}, listed in no special order, name only this singer's three biggest "
        "issues, the worst first and separated by commas."
    ),
    "simple/score.txt": f"Rate this singing with just one number, on the scale {_SCALE}.",
    "simple/segment.txt": (
        f"Out of {_NAMES}, listed in no special order, name only the one main issue in this "
        "stretch of singing."
    ),
}


@dataclass(frozen=True)
class PromptFile:
    """One prompt, which is read or downloaded when it is first needed.

    Attributes:
        name: The file's path among the authors' prompts.
        source: The user's ``--prompts``: None or ``ours``, ``official``, or a folder.
    """

    name: str
    source: str | None

    @property
    def text(self) -> str:
        """The prompt."""
        return self._loaded[0]

    def origin(self) -> str:
        """Return ``official``, ``ours`` or ``other``."""
        return self._loaded[1]

    @cached_property
    def _loaded(self) -> tuple[str, str]:
        return _load(self.name, self.source)


def _load(file: str, source: str | None) -> tuple[str, str]:
    if source is None or source == "ours":
        return _OURS[file], "ours"
    path = _downloaded(file) if source == "official" else _local(file, Path(source).expanduser())
    text = read_text(path).replace("\r\n", "\n").strip()
    if not text:
        raise InputError(f"{path} is empty. Put the prompt in it.")
    # Prompts are trimmed before they are sent, so a final newline makes no difference.
    same = any(
        _is_published(file, data)
        for data in (path.read_bytes(), text.encode(), f"{text}\n".encode())
    )
    return text, "official" if same else "other"


def with_issues_reversed(text: str) -> str:
    """Reverse the list of issues in one of our own prompts. Any other text stays as it is."""
    heading, *lines = _LIST.splitlines(keepends=True)
    text = text.replace(_LIST, "".join([heading, *reversed(lines)]))
    return text.replace(_NAMES, ", ".join(reversed(KINDS)))


def _is_published(file: str, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == PUBLISHED[file]


def _local(file: str, folder: Path) -> Path:
    for path in (folder / file, folder / "prompts" / file):
        if path.is_file():
            return path
    raise InputError(
        f"{folder} has no {file}. Give {option('prompts')} the authors' prompts folder, or "
        "'official' to download it."
    )


def _downloaded(file: str) -> Path:
    remedy = f"Copy the authors' prompts folder here, and pass it as {option('prompts', 'DIR')}."
    return pinned_file(f"prompts/{file}", file, partial(_is_published, file), remedy)


def pinned_file(file: str, cached: str, is_right: Callable[[bytes], bool], remedy: str) -> Path:
    """Return a file of the authors' repository at the pinned commit, downloading it once.

    Args:
        file: Its path in the repository.
        cached: Its path in our cache.
        is_right: Verifies its content.
        remedy: What a user who cannot download it should do.
    """
    from huggingface_hub import cached_assets_path, constants

    path = cached_assets_path("vocaleval", "vocalcoach-prompts", COMMIT) / cached
    if path.is_file() and is_right(path.read_bytes()):
        return path
    url = f"{REPOSITORY}/{COMMIT}/{file}"
    if constants.HF_HUB_OFFLINE:
        raise InputError(f"The authors' {file} is not cached, and HF_HUB_OFFLINE is set. {remedy}")
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            data = response.read(1 << 20)
    except (OSError, HTTPException) as error:
        raise RunError(f"Could not download {url} ({describe(error)}). {remedy}") from None
    if not is_right(data):
        raise RunError(f"{url} does not have its published hash, so it was not used. {remedy}")
    write_atomically(path, data)
    return path
