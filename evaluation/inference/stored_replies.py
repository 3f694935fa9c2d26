"""Whether stored replies still stand: for this audio, and for this model."""

import os
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, compress, zip_longest

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.core.requests import Question, Response
from vocaleval.evaluation.inference.jobs import Workload
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.loaders.audio import audio_hash
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.sources import Source

# A function that differs on one reply in seven is noticed 19 times in 20.
_SPOT_CHECKS = 20
_SHORT_REPLY_CHARACTERS = 40


def has_changed(source: Source, question: Question, row: Response) -> bool:
    """Tell whether audio files differ from what was answered. A deleted file does not count."""
    if not (question.files and row.audio_hash):
        return False
    try:
        return audio_hash(map(source.read, question.files)) != row.audio_hash
    except InputError:
        return False


def require_same_audio(folder: RunFolder, source: Source, questions: Sequence[Question]) -> None:
    """Refuse a folder that answered some of these questions about other audio."""
    if folder.earlier is None:
        return
    rows, start = folder.journal.rows, f"{folder.path} holds another run: the data differs, for the"
    remedy = "Choose another --out, or restore the data to resume it."
    for question in questions:
        if question.files and (spans := rows[question.id].spans) != question.spans:
            raise InputError(
                f"{start} segment of {question.id!r} was {spans or 'the whole file'} and is now "
                f"{question.spans or 'the whole file'}. {remedy}"
            )
    earlier = folder.earlier["data"]
    if source.revision and source == Source(earlier["location"], earlier["revision"]):
        # A Hub commit's files cannot change.
        questions = [q for q in questions if any(map(os.path.isabs, q.files))]
    with closing(prefetch(lambda q: has_changed(source, q, rows[q.id]), questions)) as changed:
        for question in compress(questions, changed):
            names = " or ".join(question.files)
            raise InputError(
                f"{start} audio of {names} has changed since it was answered. {remedy}"
            )


def spot_checks(model: Model, work: Workload, folder: RunFolder) -> list[Question]:
    """Choose the stored replies to ask an opaque model for again. Distinct ones take turns.

    A server with no reply that should repeat is asked for one, to show the model that it names.
    """
    rows = folder.journal.rows
    stored = [question for question in work.questions if question.id in folder.inherited]
    by_reply: dict[str | None, list[Question]] = {}
    for question in stored:
        if _should_repeat(model, work, rows[question.id]):
            by_reply.setdefault(rows[question.id].response, []).append(question)
    in_turn = filter(None, chain.from_iterable(zip_longest(*by_reply.values())))
    return list(in_turn)[:_SPOT_CHECKS] or stored[:1]


def require_same_replies(
    model: Model, work: Workload, again: Sequence[Response], folder: RunFolder
) -> None:
    """Refuse a folder whose stored replies the model no longer gives."""
    if all(row.failed for row in again):
        raise RunError(
            f"The stored replies in {folder.path} could not be checked against {model.name}. Fix "
            f"the error and rerun to resume. The error: {again[0].error}"
        )
    rows = folder.journal.rows
    checked = [r for r in again if not r.failed and _should_repeat(model, work, rows[r.id])]
    changed = [row for row in checked if row.response != rows[row.id].response]
    # On a server, rounding depends on the batch, and so tips a few close calls.
    if len(changed) > (max(1, len(checked) // 4) if model.is_hosted else 0):
        row = changed[0]
        raise InputError(
            f"{folder.path} holds another run: {model.name} answered {row.id!r} with "
            f"{rows[row.id].response!r:.80}, and now answers {row.response!r:.80}. Choose another "
            "--out. If it is the same model, and its replies vary, pass --accept-changes."
        )


def _should_repeat(model: Model, work: Workload, row: Response) -> bool:
    """A server's long or sampled replies drift from one request to the next."""
    if not model.is_hosted:
        return True
    is_short = len(row.response or "") <= _SHORT_REPLY_CHARACTERS and row.reasoning is None
    return is_short and not (work.decoding.temperature or model.is_judge)
