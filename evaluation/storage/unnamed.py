"""Where replies go when there is no ``--out``, so that none that were paid for are lost."""

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util import files
from vocaleval.evaluation.core.hashing import digest

_log = logging.getLogger("vocaleval")

_FINISHED = ".finished"


@contextmanager
def unnamed_folder(*work: object, resumes: bool = True) -> Iterator[Path]:
    """Yield a folder for some work: the one that it was left unfinished in, or else a new one.

    The folders are under ``$XDG_STATE_HOME/vocaleval/runs``, and are never deleted.
    """
    home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "vocaleval").expanduser()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Replies cannot be kept in {home}: {error.strerror}. Pass {option('out', 'DIR')}."
        ) from None
    name = digest(work)[:12]
    for number in itertools.count(1):
        folder = home / "runs" / f"{name}-{number}"
        if not folder.exists():
            break
        if resumes and not ((folder / _FINISHED).exists() or files.is_held(folder)):
            break
    with files.exclusive(folder):
        if resumes:
            _log.info("There is no %s, so the replies are kept in %s", option("out"), folder)
        yield folder
        (folder / _FINISHED).touch()
