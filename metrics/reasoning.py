"""Separating a model's reasoning from its answer, by the markers that current models use."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think", "longcat_think")
_PROSE_START, _PROSE_END = "here is my thought process:", "here is my response:"
# What starts and ends reasoning, in lower case.
_MARKERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in _TAGS},
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|open|>think<|sep|>": "<|open|>response<|sep|>",  # Kimi K3
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
    "<|content_thinking|>": "<|content_text|>",  # Inkling
    "to=self<|message|>": "to=user<|message|>",  # Muse Spark
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|start_thinking|>": "<|end_thinking|>",  # Command
    "<|begin_of_thought|>": "<|end_of_thought|>",
    _PROSE_START: _PROSE_END,  # Granite 3.2
}
# This is what is left of gpt-oss's end marker, once a server has dropped the special tokens.
_ENDS = (*_MARKERS.values(), "assistantfinal")
_MARKER = re.compile("|".join(map(re.escape, (*_MARKERS, *_ENDS))), re.IGNORECASE | re.ASCII)
_FRAMING = re.compile(r"</?(?:answer|response)>|(?:<\|start\|>assistant)|<\|\w+\|>", re.IGNORECASE)


class Separated(NamedTuple):
    """A reply in its two parts.

    Attributes:
        reasoning: None if the reply has none.
        answer: The rest. It is empty if the reasoning never ends.
        is_unfinished: The reasoning starts and never ends.
        was_opened: The reasoning ends without a start, which must have been in the prompt.
    """

    reasoning: str | None
    answer: str
    is_unfinished: bool = False
    was_opened: bool = False


def separate_reasoning(reply: str) -> Separated:
    """Split a reply. One with no marker is returned as it is.

    Examples:
        >>> separate_reasoning("<think>It may increase or decrease.</think> increase")[:2]
        ('It may increase or decrease.', 'increase')
        >>> separate_reasoning("<think>It may increase or")[:3]
        ('It may increase or', '', True)
    """
    thoughts: list[str] = []
    answer: list[str] = []
    awaited, position, was_opened = None, 0, False
    prose_end = reply.lower().rfind(_PROSE_END)  # Either phrase alone is ordinary English.
    for match in _MARKER.finditer(reply):
        marker, before = match[0].lower(), reply[position : match.start()]
        if marker == awaited:
            thoughts.append(before)
            awaited = None
        elif (
            awaited or marker == _PROSE_END or (marker == _PROSE_START and prose_end < match.end())
        ):
            continue
        elif marker in _MARKERS:
            answer.append(before)
            awaited = _MARKERS[marker]
        else:
            was_opened |= position == 0 and bool(_joined([before]))
            thoughts += [*answer, before]
            answer = []
        position = match.end()
    if position == 0:
        return Separated(None, reply)
    if awaited:
        return Separated(_joined([*answer, *thoughts, reply[position:]]), "", True, was_opened)
    rest = _joined([*answer, reply[position:]])
    return Separated(_joined(thoughts) or None, rest, False, was_opened)


def opening_marker(prompt: str) -> str:
    r"""Return the marker with which a chat template starts the model's reasoning, or ''.

    Examples:
        >>> opening_marker("assistant\n<think>\n"), opening_marker("<think>\n\n</think>\n\n")
        ('<think>', '')
    """
    return next((marker for marker in _MARKERS if prompt.rstrip().lower().endswith(marker)), "")


def _joined(pieces: Iterable[str]) -> str:
    return "\n".join(filter(None, (_FRAMING.sub("", piece).strip() for piece in pieces)))
