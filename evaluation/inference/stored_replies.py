"""Whether stored replies still stand: for this audio, and for this model.

Asking again for 20 replies notices a change to one reply in seven 19 times in 20. A server's
replies drift, so it is refused only if over a quarter differ, and another checkpoint may pass.
"""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, compress, zip_longest

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval._util.prefetch import prefetch
from vocaleval.evaluation.core.requests import SAMPLING, Question, Response
from vocaleval.evaluation.inference.jobs import load_audio
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.loaders.playback import files_hash
from vocaleval.loaders.sources import Source

_log = logging.getLogger("vocaleval")

# A function that differs on one reply in seven is noticed 19 times in 20.
_SPOT_CHECKS = 20
_SHORT_REPLY_CHARACTERS = 40


def has_changed(source: Source, question: Question, row: Response) -> bool:
    """Tell whether audio differs from what was answered.

    A deleted file does not count, unless it is needed to show what a user's function does.
    """
    if not (question.files and row.audio_hash):
        return False
    try:
        if row.condition_hash:
            audio = load_audio(question.audio, source)
            return (audio.hash, audio.condition_hash) != (row.audio_hash, row.condition_hash)
        return files_hash(source, question.audio_files) != row.audio_hash
    except InputError:
        return bool(row.condition_hash)


def require_same_audio(folder: RunFolder, source: Source, questions: Sequence[Question]) -> None:
    """Refuse a folder that answered some of these questions about other audio."""
    if folder.earlier is None:
        return
    rows, start = folder.journal.rows, f"{folder.path} holds another run: the data differs, for the"
    remedy = f"Choose another {option('out')}, or restore the data to resume it."
    for question in questions:
        if question.files and (spans := rows[question.id].spans) != question.spans:
            raise InputError(
                f"{start} segment of {question.id!r} was {spans or 'the whole file'} and is now "
                f"{question.spans or 'the whole file'}. {remedy}"
            )
    earlier = folder.earlier["data"]
    if source.revision and source == Source(earlier["location"], earlier["revision"]):
        # A Hub commit's files cannot change.
        questions = [
            q for q in questions if rows[q.id].condition_hash or any(map(os.path.isabs, q.files))
        ]
    with closing(prefetch(lambda q: has_changed(source, q, rows[q.id]), questions)) as changed:
        for question in compress(questions, changed):
            names, row = " or ".join(question.files), rows[question.id]
            if row.condition_hash:
                raise InputError(
                    f"{folder.path} holds another run: {row.audio_condition} no longer gives the "
                    f"samples that were answered for {names}. Choose another {option('out')}, or "
                    "restore the function and the data. It must take any randomness from rng."
                )
            raise InputError(
                f"{start} audio of {names} has changed since it was answered. {remedy}"
            )


def spot_check(
    model: Backend, work: Workload, folder: RunFolder, ask: Callable[[Workload], list[Response]]
) -> None:
    """Ask an opaque model for stored replies again, and refuse it if it no longer gives them.

    A server may charge, so it is asked for one, and for more only if that one has changed.
    """
    rows, sample = folder.journal.rows, _sample(model, work, folder)

    def again(questions: Sequence[Question]) -> list[Response]:
        _log.info("Asking again for %d of the stored replies, to check the model.", len(questions))
        found = ask(replace(work, questions=questions, items=()))
        if all(row.failed for row in found):
            raise RunError(
                f"The stored replies in {folder.path} could not be checked against {model.name}. "
                f"Fix the error and rerun to resume. The error: {found[0].error}"
            )
        return [row for row in found if not row.failed]

    def changed(found: Sequence[Response]) -> list[tuple[str, str | None, str | None]]:
        """Return each differing row's id, with its stored and its new transcript or reply."""
        differing = []
        for row in found:
            if row.transcript != (stored := rows[row.id]).transcript:
                differing.append((row.id, stored.transcript, row.transcript))
            elif _should_repeat(model, work, stored) and row.response != stored.response:
                differing.append((row.id, stored.response, row.response))
        return differing

    checked, tolerated = again(sample[:1] if model.is_hosted else sample), 0
    if model.is_hosted and changed(checked):
        checked += again(sample[1:]) if sample[1:] else []
        tolerated = len(checked) // 4  # A server's rounding varies by batch, and tips close calls.
    if len(differing := changed(checked)) > tolerated:
        name, was, now = differing[0]
        raise InputError(
            f"{folder.path} holds another run: {model.name} answered {name!r} with "
            f"{was!r:.80}, and now answers {now!r:.80}. Choose another "
            f"{option('out')}. If it is the same model, and its replies vary, pass "
            f"{option('accept_changes', True)}."
        )


def _sample(model: Backend, work: Workload, folder: RunFolder) -> list[Question]:
    """Let distinct replies take turns. If none should repeat, one still shows a server's model."""
    rows = folder.journal.rows
    stored = [question for question in work.questions if question.id in folder.inherited]
    by_reply: dict[str | None, list[Question]] = {}
    for question in stored:
        if _should_repeat(model, work, rows[question.id]):
            by_reply.setdefault(rows[question.id].response, []).append(question)
    in_turn = filter(None, chain.from_iterable(zip_longest(*by_reply.values())))
    return list(in_turn)[:_SPOT_CHECKS] or stored[:1]


def _should_repeat(model: Backend, work: Workload, row: Response) -> bool:
    """A server's long or sampled replies drift from one request to the next."""
    if not model.is_hosted:
        return True
    is_short = len(row.response or "") <= _SHORT_REPLY_CHARACTERS and row.reasoning is None
    is_sampled = work.decoding.temperature or SAMPLING in (row.ignored or ())
    return is_short and not (is_sampled or model.is_judge)
