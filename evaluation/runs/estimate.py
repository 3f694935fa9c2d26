"""A dry run: counting what would be sent, and estimating its cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vocaleval.evaluation.core.prices import ASR, dollars, format_cost, why_unknown
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.runs.folders import checked_folders, replies_to_other_tasks
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.loaders import inventory

_CHARACTERS_A_TOKEN = 4
_SPOKEN_TOKENS_A_SECOND = 4
# By a part of the model's name. Any other is given the highest rate known, which Google documents.
_AUDIO_TOKENS_A_SECOND = {"gpt-": 10, "gemini-3": 25, "gemini_3": 25, "": 32}


@dataclass(frozen=True)
class Estimate:
    """What a run would send: its requests, less any that are stored or shared, and their audio.

    ``cost`` is in US dollars, or None. ``cost_note`` says what it assumes, or why it is unknown,
    and is empty if nobody charges for the model.
    """

    requests: int
    audio_minutes: float
    cost: float | None = None
    cost_note: str = ""


def estimates(
    plans: Sequence[Plan], model: Backend, out: Path | None, *, partial: bool
) -> dict[str, Estimate]:
    """Count what each task would send, and send nothing."""
    folders = checked_folders(plans, model, out, Ranks(), partial=partial)
    cache = replies_to_other_tasks(folders, model, out)
    found = {}
    planned: set[str] = set()
    for plan, folder in folders.items():
        work, journal = plan.workload, Journal(folder.path and folder.path / layout.RESPONSES)
        cached = {row.id for row, _ in cache.lacked_by(journal, work)}
        hashes = [q.request_hash(work.source, work.decoding) for q in work.questions]
        items = [
            item
            for item, name in zip(work.items, hashes, strict=True)
            if not (journal.has_reply(item.id) or item.id in cached or name in planned)
        ]
        planned.update(hashes)
        seconds = inventory.total_seconds(work.source, items)
        ids = {item.id for item in items}
        questions = [question for question in work.questions if question.id in ids]
        cost = _cost(model, questions, seconds, work.decoding.max_new_tokens)
        found[plan.task.name] = Estimate(len(items), seconds / 60, *cost)
    return found


def _cost(
    model: Backend, questions: Sequence[Question], seconds: float, budget: int
) -> tuple[float | None, str]:
    """Price the mean request of each part that charges, and say what was assumed."""
    count = len(questions) or 1
    seconds /= count
    prompt = sum(_tokens(f"{q.system or ''}{q.text}") for q in questions) / count
    typical = (_tokens(q.answers.guesses[0]) if q.answers.guesses else budget for q in questions)
    reply = min(sum(typical) / count, budget)
    spoken = _SPOKEN_TOKENS_A_SECOND * seconds if ASR in model.parts else 0
    total, notes = 0.0, []
    for role, part in model.parts.items():
        if not (price := part.price):
            continue
        has_audio = role == ASR or ASR not in model.parts
        if reason := why_unknown(price, role, has_audio=has_audio):
            return None, f"The cost is unknown. {reason}"
        rate = next(n for name, n in _AUDIO_TOKENS_A_SECOND.items() if name in part.name.lower())
        heard = seconds if has_audio else 0.0
        text, written = (0, spoken) if role == ASR else (prompt + spoken, reply)
        usage = {"input": text + rate * heard, "audio": rate * heard, "output": written}
        amounts = dollars(price, {f"{k}_tokens": n for k, n in usage.items()}, heard)
        if questions and amounts is None:
            return None, "The cost is unknown, since no rate is listed for such requests."
        total += len(questions) * sum((amounts or {}).values())
        note = f"{part.name} is priced from {price['source']}"
        if "output" in price["rates"]:
            thinking = format_cost(len(questions) * 100 * price["rates"]["output"] / 1e6)
            audio = f"{rate} audio tokens a second, " if has_audio else ""
            note += (
                f", for {audio}{text:,.0f} tokens of text and a reply of {written:,.0f}. Each 100 "
                f"tokens of reasoning in a reply would add {thinking} in all"
            )
        notes.append(f"{note}.")
    return total if notes else None, " ".join(notes)


def _tokens(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_A_TOKEN)
