"""Reading files of lines in blocks, so that neither long lines nor many lines use up memory."""

from collections.abc import Iterator
from pathlib import Path

_BLOCK_BYTES = 1 << 20


def journal_lines(path: Path) -> Iterator[tuple[int, bytes, bool]]:
    """Yield each line that is not blank: its number, its bytes and whether it is the last.

    No limit applies, because a run must be able to read whatever it has stored.
    """
    held: tuple[int, bytes] | None = None
    first = 1
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            for number, line in enumerate(block.rstrip().split(b"\n"), first):
                if line.strip():
                    if held:
                        yield *held, False
                    held = number, line
            first += block.count(b"\n")
    if held:
        yield *held, True
