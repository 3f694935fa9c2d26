"""What the ranks must have in common: their work, the model's shortcuts and its precision."""

from collections.abc import Callable, Mapping
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.storage.folder import RunFolder


def require_same_work(ranks: Ranks, folders: Mapping[str, tuple[RunFolder, str]]) -> None:
    """Refuse ranks that were given different commands or files.

    Args:
        ranks: The ranks.
        folders: By name, each part's folder and a hash of its items.
    """
    own = {name: (folder.record["identity"], items) for name, (folder, items) in folders.items()}
    first = ranks.on_first(lambda: own)
    found = [] if list(own) == list(first) else [f"it has {list(own)}, and not {list(first)}"]
    for name in own.keys() & first.keys():
        (identity, their_items), (folder, items) = first[name], folders[name]
        found += folder.differences(identity)
        if items != their_items:
            found.append(f"it has other {name} items")
    if found:
        raise InputError(
            f"Rank {ranks.rank} differs from rank 0: {'; '.join(found)}. Give every rank the same "
            "command, data and audio files."
        )
    ranks.gather(None)


def start_on_all_ranks(
    ranks: Ranks, model: Backend, start: Callable[[], dict[str, Any]] | None
) -> dict[str, Any]:
    """Start the model, and give up any shortcut that fails its check on some other rank.

    A rank that has no questions passes None for ``start``.

    Returns:
        This rank's settings for the record.
    """
    settings = start() if start else {}
    while True:
        gathered = ranks.gather(dict(model.fallbacks) if start else None)
        started = {rank: own for rank, own in enumerate(gathered) if own is not None}
        fallbacks = {
            shortcut: f"on rank {rank}, {reason}"
            for rank, own in started.items()
            for shortcut, reason in own.items()
        }
        if all(own.keys() == fallbacks.keys() for own in started.values()):
            return settings
        lacks_some = not fallbacks.keys() <= model.fallbacks.keys()
        model.fallbacks = fallbacks | model.fallbacks
        if start and lacks_some:
            settings = start()


def common_precision(ranks: Ranks, own: str | None) -> str | None:
    """Return the precision that the ranks compute in. One that loaded no weights passes None.

    Raises:
        InputError: The precisions differ.
    """
    found = {precision: rank for rank, precision in enumerate(ranks.gather(own)) if precision}
    if len(found) > 1:
        named = "; ".join(f"{precision} on rank {rank}" for precision, rank in found.items())
        raise InputError(
            f"The ranks compute in different precisions: {named}. Give every rank the same "
            "libraries and the same kind of device."
        )
    return next(iter(found), None)
