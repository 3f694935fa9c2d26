"""The authors' words around the few-shot examples."""

import re
from collections.abc import Iterator

from vocaleval.loaders.dataset import AudioFile, Item

_INTRODUCTION = (
    "You will receive 4 labeled audio examples for {}, followed by one query audio clip.\n\n"
)
_QUERY = "\nFor the query audio, answer the same question:\n"


def official_parts(item: Item, question: str) -> Iterator[str | AudioFile]:
    """Give each example's clip and then its label, and then the query clip and the question."""
    text = _INTRODUCTION.format(_attribute(item))
    for number, (clip, shot) in enumerate(
        zip(item.audio, item.columns["fewshot"], strict=False), 1
    ):
        yield from (f"{text}Example {number} audio:\n", clip)
        text = f"\nExample {number} label: {shot['label']}\n\n"
    yield from (f"{text}Query audio:\n", item.audio[-1], _QUERY + question)


def is_official_row_prompt(text: str, item: Item, question: str) -> bool:
    """Tell whether a row's ``prompt`` is the outline of the request that the authors store."""
    start = re.escape(f"{_INTRODUCTION.format(_attribute(item))}Labeled examples:\n")
    examples = "".join(f"Example {n}: audio -> (?:in|de)crease\n" for n in range(1, 5))
    return bool(re.fullmatch(start + examples + re.escape(_QUERY + question), text))


def _attribute(item: Item) -> str:
    return str(item.columns["category"]).replace("_", " ")
