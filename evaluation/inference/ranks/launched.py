"""Joining the other processes that ``torchrun`` or ``accelerate launch`` started.

They meet in a ``torch.distributed`` group on the CPU, whatever devices the model uses.
Accelerate's ``PartialState`` does not make that group. It would fix the device and the back end
for the rest of the program, and under ``torchrun`` on a CPU it takes each rank to be alone.
"""

import functools
import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option
from vocaleval._util import launch
from vocaleval.evaluation.inference.ranks.group import RankLostError, Ranks

# A gather waits as long as a slow rank or a judge takes. A dead rank's closed socket ends it.
_NO_TIMEOUT = timedelta(days=365)

_groups_started = itertools.count()


@contextmanager
def launched_ranks(
    distributed: bool | None, out: Path | None, device_map: str | None
) -> Iterator[Ranks]:
    """Yield the ranks that share the work of a public function, given its options."""
    if distributed is None:
        distributed = out is not None and not launch.has_process_group()
    if not distributed or launch.world_size() == 1:
        yield Ranks()
        return
    if out is None:
        raise InputError(
            f"{launch.world_size()} processes share their work through a folder. Pass "
            f"{option('out', 'DIR')}, on a file system that they all see."
        )
    _require_own_devices(device_map)
    with _gloo_ranks() as ranks, ranks.together():
        yield ranks


def _require_own_devices(device_map: str | None) -> None:
    """Refuse a device map under which the ranks of one machine would take the same GPUs."""
    own_devices = (f"cuda:{launch.local_rank()}", f"xpu:{launch.local_rank()}", "cuda", "xpu")
    if device_map in (None, "cpu", *own_devices) or launch.local_world_size() == 1:
        return
    raise InputError(
        f"With {option('device_map', device_map)}, the {launch.local_world_size()} processes on "
        "this machine would all take the same devices. Leave it out to give each its own GPU. To "
        "spread one model over several GPUs, start one process per machine. If each process sees "
        "only its own GPUs, set LOCAL_WORLD_SIZE=1."
    )


@contextmanager
def _gloo_ranks() -> Iterator[Ranks]:
    """Make a group of our own. Afterwards the program has the groups that it had before."""
    from torch import distributed

    with ExitStack() as stack:
        try:
            if not distributed.is_initialized():
                _start_default_group()
                stack.callback(distributed.destroy_process_group)
            group = distributed.new_group(backend="gloo", timeout=_NO_TIMEOUT)
        except RuntimeError as error:
            raise RunError(
                "The ranks could not meet. Across machines, set GLOO_SOCKET_IFNAME to the network "
                f"interface that joins them. The error: {describe(error)}"
            ) from None
        stack.callback(distributed.destroy_process_group, group)
        yield Ranks(group.rank(), group.size(), functools.partial(_all_gather, group))


def _all_gather(group: Any, value: Any) -> list[Any]:
    from torch import distributed

    values = [None] * group.size()
    try:
        distributed.all_gather_object(values, value, group)
    except RuntimeError as error:
        raise RankLostError(
            "Another rank has died. See its machine's log for the cause. Finished work is "
            "stored. Rerun to resume, on any number of processes."
        ) from error
    return values


def _start_default_group() -> None:
    from torch import distributed

    store, rank, size = _rendezvous()
    # The launcher's store keeps the addresses of earlier groups, which must not be read again.
    prefix = f"vocaleval/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_groups_started)}"
    distributed.init_process_group(
        "gloo", store=distributed.PrefixStore(prefix, store), rank=rank, world_size=size
    )


@functools.cache
def _rendezvous() -> tuple[Any, int, int]:
    """Connect to the launcher's store once, since rank 0 may be the one that serves it."""
    from torch import distributed

    try:
        store, rank, size = next(distributed.rendezvous("env://"))
    except ValueError as error:
        raise InputError(
            f"WORLD_SIZE is {launch.world_size()}, but no launcher seems to have set it: "
            f"{describe(error)}. Start the run with torchrun or accelerate launch, or unset it."
        ) from None
    return store, rank, size
