"""The folders of a run's plans: checked before a weight is loaded, and searched for replies."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.task import JudgeStep
from vocaleval.evaluation.inference.jobs import load_audio
from vocaleval.evaluation.inference.ranks.agreement import require_same_work
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.reply_cache import ReplyCache
from vocaleval.evaluation.inference.stored_replies import require_same_audio
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.runs.release_audio import with_audio_checked
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder, repeat_refused
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import read_record
from vocaleval.evaluation.storage.results import read_summary

_log = logging.getLogger("vocaleval")

#: Each plan that has audio to play, in order, with the folder of its replies.
Folders = Mapping[Plan, RunFolder]


def checked_folders(
    plans: Sequence[Plan], model: Backend, out: Path | None, ranks: Ranks, *, partial: bool
) -> Folders:
    """Check everything that can be checked quickly, and with no lock.

    Raises:
        InputError: A folder holds another run, or the ranks have different plans.
        RunError: No plan has any audio.
    """
    consequence = f"will leave the run without a score unless you pass {option('partial', True)}"
    if partial:
        consequence = "are left out"
    notices = list(filter(None, (plan.missing_notice(consequence) for plan in plans)))
    if not any(plan.playable for plan in plans):
        raise RunError(f"No audio was found for the selected items. {' '.join(notices)}")
    if notices and ranks.rank == 0:
        _log.warning("%s", " ".join(notices))
    folders = {plan: plan.folder(model, out) for plan in plans if plan.playable}
    for plan in folders:
        _try_own_condition(plan)
    if ranks.size > 1:
        work = {
            plan.task.name: (folder, digest([item.id for item in plan.playable]))
            for plan, folder in folders.items()
        }
        require_same_work(ranks, work)
    if ranks.rank == 0:
        for folder in folders.values():
            folder.check()
    return folders


def check_audio(plan: Plan, folder: RunFolder) -> None:
    """Check stored replies against the audio, and record whether that is the official release's."""
    answered = [item for item in plan.dataset.items if folder.journal.has_reply(item.id)]
    require_same_audio(folder, plan.dataset.source, list(map(plan.task.prompt.question, answered)))
    if _is_answered(plan, folder) and folder.earlier and folder.earlier["data"]["official"]:
        difference = None  # That was shown when the audio was heard.
    else:
        heard = [*answered, *plan.playable]
        difference = with_audio_checked(plan.task, plan.dataset, heard).difference
    folder.record["data"] |= {"official": difference is None, "difference": difference}


def refuse_repeat(
    folders: Folders, model: Backend, judges: Mapping[str, JudgeStep], out: Path, to_see: str | None
) -> None:
    """Refuse to give an opaque model the score that it had, without asking it anything."""
    if not model.is_opaque or model.is_vouched_for:
        return
    for plan, folder in folders.items():
        path, judge = folder.path, judges.get(plan.task.name)
        if not (path and _is_answered(plan, folder) and (path / layout.RESULTS).is_file()):
            return
        if judge and not judge.has_given(read_summary(path)):
            return
    score = f"vocaleval score {shlex.join([plan.task.name, str(path)])}"
    raise repeat_refused(out, model.name, to_see or score)


def replies_to_other_tasks(folders: Folders, model: Backend, out: Path | None) -> ReplyCache:
    """Return this model's stored replies to the other tasks of the same benchmarks."""
    cache = ReplyCache()
    if out is None or model.is_opaque or not all(plan.shares_replies for plan in folders):
        return cache
    paths = {path for plan in folders for path in out.glob(f"{plan.task.benchmark}*")}
    if len(folders) == 1:  # No other task can use the replies in its own folder.
        paths -= {folder.path for folder in folders.values()}
    for path in sorted(paths):
        other = read_record(path)
        if other is None or other.get("resume_caveats"):
            continue
        if other.get("identity", {}).items() >= model.identity.items() and (
            other["model"].get("controls", {}) == model.controls
        ):
            precision = other["precision"] if "requested_precision" in other else None
            cache.add(Journal(path / layout.RESPONSES).replies, precision)
    return cache


def _try_own_condition(plan: Plan) -> None:
    """Run a user's function on one clip, so that a fault in it shows before a model loads."""
    if (condition := plan.task.condition) and condition.is_own:
        clips = []
        with suppress(InputError):  # A damaged file fails its own row.
            clips = load_audio(plan.playable[0].audio[-1:], plan.dataset.source).clips
        for clip in clips:
            condition.apply(clip)


def _is_answered(plan: Plan, folder: RunFolder) -> bool:
    return all(folder.journal.has_reply(item.id) for item in plan.playable)
