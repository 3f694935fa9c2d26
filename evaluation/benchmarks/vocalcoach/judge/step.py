"""Getting the verdicts on coaching feedback: from a judge, from storage, or by replay."""

from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalcoach.judge import store
from vocaleval.evaluation.benchmarks.vocalcoach.judge.judge import Judge
from vocaleval.evaluation.benchmarks.vocalcoach.judge.replay import replay
from vocaleval.evaluation.benchmarks.vocalcoach.reviews import reviews_of
from vocaleval.evaluation.core import factories
from vocaleval.evaluation.core.scores import Judgement, Predictions, Summary
from vocaleval.evaluation.core.spending import Budget
from vocaleval.metrics.vocalcoach.claims import Review


class ClaimsJudgeStep:
    """Asks the named judge. Without one, takes the last that finished these very replies.

    Args:
        protocol: The protocol of the replies.
        jobs: The authors' jobs file, unless the scored file is that.
        outcomes: The authors' outcomes file, to replay in place of a judge.
        **options: The arguments of ``Judge``.
    """

    def __init__(
        self, protocol: str, jobs: Path | None = None, outcomes: Path | None = None, **options: Any
    ) -> None:
        self._protocol, self._jobs, self._outcomes = protocol, jobs, outcomes
        self._judge = _judge_of(options)
        if (jobs or outcomes) and (self._judge or not outcomes):
            raise InputError(
                f"A replay takes {option('outcomes')}, with {option('jobs')} and without "
                f"{option('judge')}."
            )

    @property
    def asks_model(self) -> bool:
        """True if a judge was named."""
        return self._judge is not None

    def has_given(self, summary: Summary) -> bool:
        """Tell whether a stored result already has all that the judge would add."""
        return self._judge is None or self._judge.has_given(summary)

    def check(self) -> None:
        """Read a hosted judge's key."""
        if self._judge:
            self._judge.check()

    def charge_to(self, budget: Budget) -> None:
        """Count the judge's requests against a command's limit."""
        if self._judge:
            self._judge.charge_to(budget)

    def judgement(
        self, predictions: Predictions, folder: Path | None, file: Path | None = None
    ) -> Judgement | None:
        """Return the verdicts, if there are any."""
        reviews = reviews_of(predictions, self._protocol)
        if self._judge:
            return self._judge.judge(reviews, folder)
        if self._outcomes is None:
            return store.latest_judgement(reviews, folder)
        jobs = self._jobs or (file if predictions.parsed is not None else None)
        if jobs is None:
            raise InputError(
                f"{option('outcomes')} needs the jobs that they answer. "
                f"Add {option('jobs', 'FILE')}."
            )
        return replay(reviews, jobs, self._outcomes)


def judged_reviews(reviews: list[Review], verdicts: Any, **options: Any) -> list[Review]:
    """Serve the ``evaluate`` module: ask a judge, and keep its verdicts in that folder, if any."""
    judge = _judge_of(options)
    assert judge, "the metric reads stored verdicts itself"
    judgement = judge.judge(reviews, None if verdicts is None else Path(verdicts).expanduser())
    return [judgement.verdicts[review.id] for review in reviews]


def _judge_of(options: dict[str, Any]) -> Judge | None:
    options = factories.given(options)
    if options and "judge" not in options:
        name, value = next(iter(options.items()))
        given = option(name, True if value is True else None)
        raise InputError(f"{given} needs {option('judge', 'SPEC')}. Add it.")
    return Judge(**options) if options else None
