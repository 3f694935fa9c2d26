"""Running a judge: splitting prose, then judging diagnoses and corrections."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError, whole_number
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalcoach.judge import jobs, store
from vocaleval.evaluation.benchmarks.vocalcoach.judge.attempts import Attempts
from vocaleval.evaluation.benchmarks.vocalcoach.judge.protocol import model_deviations
from vocaleval.evaluation.benchmarks.vocalcoach.judge.wording import Wording, load_wording
from vocaleval.evaluation.core.factories import given
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.prices import why_unknown
from vocaleval.evaluation.core.scores import Judgement, Summary
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.spending import Budget
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.pricing import share_budget
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder, repeat_refused
from vocaleval.evaluation.storage.unnamed import unnamed_folder
from vocaleval.loaders.selection import derangement
from vocaleval.metrics.vocalcoach.claims import Claim, Claims, Judgments, Review, read_claims
from vocaleval.metrics.vocalcoach.verdicts import all_missed

_log = logging.getLogger("vocaleval")

_FAILURES_NAMED = 10


class Judge:
    """Any text model that a spec or a function stands for. ``vocaleval.run`` has the arguments."""

    def __init__(
        self,
        judge: Any,
        judge_url: str | None = None,
        judge_max_tokens: int | None = None,
        judge_reasoning_effort: str | None = None,
        judge_concurrency: int | None = None,
        mismatched: bool = False,
        judge_prompts: str | Path | None = None,
        accept_changes: bool = False,
    ) -> None:
        if hasattr(judge, "state_dict"):
            raise InputError("A judge is a spec or a function. Wrap a loaded model in a function.")
        effort = judge_reasoning_effort or ("low" if str(judge).startswith("openai:") else None)
        self._model = get_model(
            judge,
            judge=True,
            accept_changes=accept_changes,
            base_url=judge_url,
            concurrency=whole_number("judge_concurrency", judge_concurrency),
            reasoning_effort=None if effort == "off" else effort,
        )
        self._max_tokens = whole_number("judge_max_tokens", judge_max_tokens)
        self._mismatched = mismatched
        self._wording = load_wording(judge_prompts)
        self._deviations = model_deviations(judge, self._model.name, effort)
        # What it takes to ask this judge again, beside its name and its budget.
        self._options = given(
            {
                "judge_url": self._model.options.get("base_url"),
                "judge_reasoning_effort": judge_reasoning_effort,
                "judge_prompts": _place_of(judge_prompts),
            }
        )

    def check(self) -> None:
        """Read a hosted judge's key now, so that a missing one does not show only after a run."""
        self._model.check_credentials()

    def charge_to(self, budget: Budget) -> None:
        """Share a command's budget. Under a limit, a judge that may charge needs a listed price."""
        model = self._model
        is_priced = model.price and not why_unknown(model.price, has_audio=False)
        if budget.limit is not None and (model.is_hosted or model.is_opaque) and not is_priced:
            raise InputError(
                f"{option('max_cost')} cannot be kept, since no price is listed for the judge "
                f"{model.name}. Leave out the limit, or run without {option('judge')} and then "
                "judge the stored replies with `vocaleval score`."
            )
        share_budget(budget, model)

    def judge(self, reviews: Sequence[Review], folder: Path | None) -> Judgement:
        """Judge every recording. With a folder, verdicts are kept there and are asked once.

        Raises:
            RunError: Some job has no valid verdict after its three attempts.
        """
        model = self._model
        if folder is None and model.is_hosted:
            with unnamed_folder(self.id, [(r.id, r.reply, r.said) for r in reviews]) as folder:
                return self.judge(reviews, folder)
        own = RunFolder(
            folder and layout.judge_folder(folder, self.id),
            {
                "started": store.now(),
                "judge": self._about(),
                "precision": model.identity.get("precision"),
            },
            self._identity,
            name=layout.JUDGE_RECORD,
            accept_changes=model.is_vouched_for,
        )
        with own.held():
            if earlier := own.earlier:
                self._refuse_repeat(reviews, own.path)
                own.record |= {
                    k: earlier[k] for k in ("started", "finished", "judge") if k in earlier
                }
            try:
                judgement = self._judge(reviews, own)
            finally:
                model.release()  # The next of several models needs the memory.
            store.finish(own, judgement)
            return judgement

    @cached_property
    def id(self) -> str:
        """The name of its folder. Another model, server, budget or wording has another."""
        return digest(sorted(self._identity.fields.items()))[:12]

    def has_given(self, summary: Summary) -> bool:
        """Tell whether a result has all of this judge's verdicts."""
        is_own = (summary.details.get("judge") or {}).get("id") == self.id
        return is_own and (not self._mismatched or "listening_gap" in summary.metrics)

    @cached_property
    def _identity(self) -> Signature:
        wording = self._wording.fingerprint if self._wording else "ours"
        settings = {"budget": str(self._max_tokens), "wording": wording}
        return Signature("judge", self._model.identity | settings)

    def _refuse_repeat(self, reviews: Sequence[Review], place: Path | None) -> None:
        if not (place and self._model.is_opaque) or self._model.is_vouched_for:
            return
        if stored := store.latest_judgement(reviews, place):
            has_control = any(r.mismatched is not None for r in stored.verdicts.values())
            if has_control or not self._mismatched:
                raise repeat_refused(
                    place, self._model.name, "vocaleval score vocalcoach-claims DIR"
                )

    def _about(self) -> dict[str, Any]:
        about: dict[str, Any] = {
            "id": self.id,
            "name": self._model.name,
            "messages": "ours",
            "content": self._model.identity["model"],
            "precision": self._model.identity.get("precision"),
            "max_tokens": self._max_tokens,
        }
        if self._options:
            about["options"] = self._options
        if self._wording is None:
            return about
        return about | {
            "messages": "official" if self._wording.is_official else "other",
            "wording": self._wording.fingerprint,
            "deviations": self._deviations,
        }

    def _judge(self, reviews: Sequence[Review], folder: RunFolder) -> Judgement:
        attempts = Attempts(Session(self._model), folder, self._max_tokens)
        prose = {r.id: jobs.extraction_job(r.reply or "") for r in reviews if r.claims is None}
        split = _by_recording(attempts, prose, "extraction")
        reviews = [
            replace(r, claims=read_claims(split[r.id])) if r.id in split else r for r in reviews
        ]
        own = {r.id: (r.expert_claims, r.said) for r in reviews}
        found = _diagnoses(attempts, own, "diagnosis", self._wording)
        advice = {
            r.id: jobs.correction_job(r.expert_claims, r.said, self._wording)
            for r in reviews
            if r.said.prescriptions
        }
        assessed = _by_recording(attempts, advice, "correction")
        partners = _partners(reviews) if self._mismatched else {}
        others = {r.id: (r.expert_claims, partners[r.id].said) for r in reviews if r.id in partners}
        control = _diagnoses(attempts, others, "mismatched", self._wording)
        if self._mismatched and not partners:
            _log.warning(
                "%s needs two replies with diagnoses in one subset; there are none.",
                option("mismatched", True),
            )
        if attempts.failures:
            raise RunError(_failure_message(attempts.failures, folder.path))
        judged = {
            r.id: replace(
                r,
                diagnosis=found[r.id],
                correction=assessed[r.id]["judgments"] if r.id in advice else [],
                mismatched=control.get(r.id),
                mismatched_id=partners[r.id].id if r.id in partners else None,
            )
            for r in reviews
        }
        about = self._about() | {"precision": folder.record["precision"]}
        about |= {"extracted": len(prose), "usage": attempts.usage()}
        if self._model.is_hosted:
            about["served_models"] = attempts.served_models()
        if caveats := folder.record.get("resume_caveats"):
            about["caveats"] = [f"The judge: {caveat}" for caveat in caveats]
        # Identify the judge by the model that answered, and not by its address.
        known = self._identity.without("address").fields
        about["fingerprint"] = digest([sorted(known.items()), about.get("served_models")])[:12]
        return Judgement(judged, about)


def _place_of(prompts: str | Path | None) -> str | None:
    if prompts is None:
        return None
    path = Path(prompts).expanduser()
    return str(path.resolve()) if path.is_file() else str(prompts)


def _by_recording(
    attempts: Attempts, asked: Mapping[str, jobs.JudgeJob], kind: str
) -> dict[str, Any]:
    verdicts = attempts.verdicts({f"{name}:{kind}": job for name, job in asked.items()}, kind)
    return {name.removesuffix(f":{kind}"): verdict for name, verdict in verdicts.items()}


def _diagnoses(
    attempts: Attempts,
    cases: Mapping[str, tuple[list[Claim], Claims]],
    kind: str,
    wording: Wording | None,
) -> dict[str, Judgments]:
    asked = {
        name: jobs.diagnosis_job(experts, claims, wording)
        for name, (experts, claims) in cases.items()
        if experts and claims.diagnoses
    }
    verdicts = _by_recording(attempts, asked, kind)
    unasked = {name: all_missed(case[0]) for name, case in cases.items() if name not in asked}
    return unasked | {name: verdict["judgments"] for name, verdict in verdicts.items()}


def _partners(reviews: Sequence[Review]) -> dict[str, Review]:
    """Give each recording another one of its subset.

    Those with no diagnosis are set aside and keep their own, which misses everything either
    way. Swapping them in would open a gap even for advice that never varies.
    """
    by_id = {review.id: review for review in reviews}
    partners = {review.id: review for review in reviews if not review.said.diagnoses}
    for subset in {review.subset for review in reviews}:
        names = [r.id for r in reviews if r.subset == subset and r.said.diagnoses]
        partners |= {name: by_id[other] for name, other in derangement(names).items()}
    return partners if any(name != other.id for name, other in partners.items()) else {}


def _failure_message(failures: Mapping[str, list[str]], kept: Path | None) -> str:
    by_cause: dict[str, list[str]] = {}
    for name, faults in failures.items():
        by_cause.setdefault(" / ".join(dict.fromkeys(faults)), []).append(name)
    named = [
        f"{', '.join(names[:_FAILURES_NAMED])}{_more(len(names))} ({cause})"
        for cause, names in list(by_cause.items())[:_FAILURES_NAMED]
    ]
    cut = any("finish reason length" in cause for cause in by_cause)
    remedy = f"Raise {option('judge_max_tokens')}, or use" if cut else "Fix the error, or use"
    rest = (
        f"The other verdicts are kept in {kept}, and a rerun asks only these again."
        if kept
        else f"Nothing was stored; with {option('out')}, the other verdicts would be."
    )
    return (
        f"There is no score: {len(failures)} of the judge's jobs have no valid verdict after three "
        f"attempts: {'; '.join(named)}{_more(len(by_cause), ' causes')}. {remedy} a stronger "
        f"{option('judge')}. {rest}"
    )


def _more(count: int, noun: str = "") -> str:
    return f" and {count - _FAILURES_NAMED} more{noun}" if count > _FAILURES_NAMED else ""
