"""The rule by which work stops once everything fails."""

from collections.abc import Collection, Sequence

from vocaleval._errors import RunError
from vocaleval.evaluation.core.requests import Question

# So many failures in a row end the work: soon if nothing has ever worked, and otherwise only once
# something has plainly broken, such as the network or the GPU.
_MOST_AT_START = 20
_MOST_LATER = 200


class FailureStreak:
    """Counts failures in a row.

    Args:
        failed_before: The ids that failed in an earlier launch. A rerun is left with nothing but
            those, so they are no streak, unless nothing has ever worked.
        has_worked: True if some item has succeeded in an earlier launch.
    """

    def __init__(self, failed_before: Collection[str], *, has_worked: bool) -> None:
        self._failed_before, self._has_worked, self._length = failed_before, has_worked, 0

    def in_order(self, questions: Sequence[Question]) -> list[Question]:
        """Put earlier failures last, so that a rerun gets further however many always fail."""
        return sorted(questions, key=lambda question: question.id in self._failed_before)

    def note(self, item_id: str, error: str | None) -> None:
        """Take an item's outcome, and raise ``RunError`` if the streak has become too long."""
        if error is None:
            self._length, self._has_worked = 0, True
        elif item_id not in self._failed_before or not self._has_worked:
            self._length += 1
        if self._length >= (_MOST_LATER if self._has_worked else _MOST_AT_START):
            raise RunError(
                f"Stopped after {self._length} requests failed in a row. Fix the error and rerun "
                f"to resume. The last error: {error}"
            )
