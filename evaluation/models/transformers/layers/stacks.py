"""Finding a model's stacks of layers by running it, and telling real frames from padding.

Nothing here knows a family. A stack is a ``ModuleList`` of which every member runs, and two
clips of different lengths show whether its frames follow the clip or fill a fixed window.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vocaleval.evaluation.core.layers import segment_bounds
from vocaleval.loaders.audio import Clip

#: The lengths of the two clips that a model is traced with.
SHORT_SECONDS, LONG_SECONDS = 2.0, 4.0

#: For each stack, the input of its first layer and then each layer's output, once for each call.
States = dict[Any, list[list[Any]]]


def noise(seconds: float, seed: int = 0) -> Clip:
    """Return a clip to trace a model with."""
    samples = np.random.default_rng(seed).normal(0, 0.1, round(seconds * 16_000))
    return Clip(samples.astype(np.float32), 16_000)


def stacks_of(model: Any) -> Iterator[Any]:
    """Yield the lists of layers that are not part of another such list."""
    for child in model.children():
        if not isinstance(child, torch.nn.ModuleList):
            yield from stacks_of(child)
        elif len(child):
            yield child


@contextmanager
def recording(stacks: Iterable[Any]) -> Iterator[States]:
    """Keep a copy of what passes through some stacks, since later layers may work in place."""
    states: States = {stack: [[] for _ in range(len(stack) + 1)] for stack in stacks}

    def keep(kept: list[Any], value: Any) -> None:
        value = value[0] if isinstance(value, tuple | list) else value
        if torch.is_tensor(value):
            kept.append(value.detach().clone())

    def before(kept: list[Any], _: Any, arguments: Any, keywords: Any) -> None:
        keep(kept, arguments or keywords.get("hidden_states"))

    def after(kept: list[Any], _: Any, __: Any, output: Any) -> None:
        keep(kept, output)

    with ExitStack() as hooks:
        for stack, (first, *outputs) in states.items():
            hook = stack[0].register_forward_pre_hook(partial(before, first), with_kwargs=True)
            hooks.enter_context(hook)
            for layer, kept in zip(stack, outputs, strict=True):
                hooks.enter_context(layer.register_forward_hook(partial(after, kept)))
        yield states


def largest(states: States, fits: Callable[[Any], bool]) -> Any:
    """Return the stack with the most parameters, of those that ran whole and that fit."""
    ran = [stack for stack, layers in states.items() if all(layers) and fits(stack)]
    return max(ran, key=lambda stack: sum(p.numel() for p in stack.parameters()), default=None)


def encoder_stack(short: States, long: States) -> Any:
    """Return the main stack of like layers over frames, or None if the model has no such stack."""

    def is_over_frames(stack: Any) -> bool:
        # A convolution has time on its last axis, which then grows with the clip.
        widths = ([calls[0].shape[-1] for calls in s[stack] if calls] for s in (short, long))
        is_layers = len(set(map(type, stack))) == 1 and any(stack[0].children())
        return is_layers and next(widths) == next(widths)

    return largest(short, is_over_frames)


def frames_of(calls: list[Any]) -> Any:
    """Join a layer's states as (frames, width), whatever chunks the model cut the clip into."""
    return torch.cat([state.reshape(-1, state.shape[-1]) for state in calls])


def frames_by_clip(calls: list[Any], clips: int) -> Sequence[Any]:
    """Split a layer's states between the clips of a batch, which all have the same frames.

    Raises:
        ValueError: The states are not laid out one clip after another.
    """
    frames = frames_of(calls)
    if clips > 1 and (len(calls) > 1 or len(frames) % clips):
        raise ValueError("the encoder's frames cannot be told apart by clip")
    return list(frames.chunk(clips))


@dataclass(frozen=True)
class Timeline:
    """Which of a sequence's frames are real, given its frames per second."""

    rate: float
    is_padded: bool = True

    @classmethod
    def of(cls, short: int, long: int, window_seconds: float | None) -> "Timeline":
        """Tell from the number of frames that each of the two traced clips gave.

        Raises:
            ValueError: The frames neither follow the clip's length nor fill a known window.
        """
        if short == long and window_seconds:
            return cls(short / window_seconds)
        if math.isclose(long / short, LONG_SECONDS / SHORT_SECONDS, rel_tol=0.15):
            return cls(long / LONG_SECONDS, is_padded=False)
        raise ValueError(
            f"clips of {SHORT_SECONDS:g} and {LONG_SECONDS:g} s give {short} and {long} frames, "
            "so its real frames cannot be told from padding"
        )

    def real(self, frames: Any, seconds: float) -> Any:
        """Return the frames that the clip fills."""
        filled = max(1, int(self.rate * seconds + 1e-6))
        # A traced rate is rough. But some encoders pad only a long clip, to whole chunks.
        return frames[:filled] if self.is_padded or len(frames) > 1.1 * filled + 4 else frames


def pooled(frames: Any, segments: int) -> NDArray[np.float32]:
    """Return the means of consecutive segments of frames, joined."""
    weights = np.zeros((segments, len(frames)), np.float32)
    for row, (start, end) in zip(weights, segment_bounds(len(frames), segments), strict=True):
        row[start:end] = 1 / (end - start)
    means = torch.from_numpy(weights).to(frames.device) @ frames.float()  # One kernel for all.
    return np.asarray(means.float().flatten().cpu().numpy())
