"""What a session is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vocaleval.evaluation.core.requests import Decoding, Question, Retry
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.sources import Source


@dataclass(frozen=True)
class Workload:
    """Questions that share their decoding and the source of their audio.

    Attributes:
        name: The label of the progress bar. The model starts anew for each name.
        questions: What to ask.
        decoding: How to produce each reply.
        retry: The protocol's second attempt, if it has one.
        source: Where the questions' audio files are.
        prefetch: How many questions' audio to load ahead, as far as memory allows.
        items: The item behind each question. Their durations balance the ranks' shards.
        reasoning_budget: The tokens to add to each request, if the model turns out to reason.
    """

    name: str
    questions: Sequence[Question]
    decoding: Decoding
    retry: Retry | None = None
    source: Source = field(default=Source(""))
    prefetch: int = 32
    items: Sequence[Item] = ()
    reasoning_budget: int = 0

    def shard(self, positions: Sequence[int]) -> "Workload":
        """Return the questions at these positions, which are not divided again."""
        return replace(self, questions=[self.questions[at] for at in positions], items=())
