"""Answering with the choice that has the highest log-likelihood."""

from collections.abc import Sequence
from typing import Any

from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Answers, Reply
from vocaleval.evaluation.models.transformers.generation import Generator


def chosen(rows: list[Any], answers: Answers, plain: Generator, engine: Any = None) -> list[Reply]:
    """Answer encoded prompts that share their choices, on the fast path if there is an engine."""
    tokens = list(map(plain.tokens_of, answers.scored))
    likelihoods = _without_longer((engine or plain).likelihoods(rows, tokens), tokens)
    if not likelihoods.isfinite().all():
        raise ValueError(
            f"a likelihood is not finite; try {option('dtype', 'bfloat16')} or float32"
        )
    replies = []
    for row, values in zip(rows, likelihoods.tolist(), strict=True):
        scores = dict(zip(answers.choices, values, strict=True))
        usage = {"input_tokens": row["input_ids"].shape[1] if isinstance(row, dict) else len(row)}
        replies.append(
            Reply(max(scores, key=scores.__getitem__), usage=usage, choice_scores=scores)
        )
    return replies


def _without_longer(likelihoods: Any, answers: Sequence[list[int]]) -> Any:
    """Take from each answer the probability of those that start with it, as "10" does with "1".

    Otherwise the longer answer could never be the likelier one.
    """
    own = likelihoods.double()
    for at in sorted(range(len(answers)), key=lambda at: -len(answers[at])):
        start = answers[at]
        if longer := [n for n, a in enumerate(answers) if a != start and a[: len(start)] == start]:
            taken = (own[:, longer].logsumexp(1) - own[:, at]).clamp(max=-1e-9)
            own[:, at] += (-taken.expm1()).log()
    return own
