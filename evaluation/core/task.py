"""A task is a value, made of a dataset, a prompt and a scorer. It knows no model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from vocaleval.evaluation.core import hashing
from vocaleval.evaluation.core.display import Plot, Table
from vocaleval.evaluation.core.requests import (
    Answers,
    ChoiceDecoding,
    Decoding,
    Form,
    Question,
    Retry,
)
from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.evaluation.core.scores import Judgement, Predictions, Scores, Summary
from vocaleval.evaluation.core.spending import Budget
from vocaleval.loaders.conditions import Condition
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.sources import Source
from vocaleval.loaders.tables import Row

MAIN_PROTOCOL = "main"
_MOST_IN_FOLDER_NAME = 48


@dataclass(frozen=True)
class DatasetLoader:
    """Where a task's items come from.

    Attributes:
        load: Takes the user's ``data``, or None for the default, and whether audio is needed.
            Scoring needs none, which may save downloads and checks.
        official: The official release at its pinned revision. A user's own task has none.
        clips: The number of clips in an item.
        prefetch: How many items' audio to hold in memory, ready for the model.
        is_withheld: Tells whether an item's audio may not be redistributed.
        caveats: Returns what readers should know about how some items are played.
        most_seconds: How much of a clip the protocol plays, if that is limited.
        describe: Returns the sections of ``data stats``, in place of the standard ones.
        derives_items: True if the protocol's items are not simply the rows of the release.
    """

    load: Callable[[Any, bool], Dataset]
    official: Source | None = None
    clips: int = 1
    prefetch: int = 32
    is_withheld: Callable[[Item], bool] | None = None
    caveats: Callable[[Sequence[Item]], list[str]] | None = None
    most_seconds: float | None = None
    describe: Callable[[Any], dict[str, Any]] | None = None
    derives_items: bool = False

    def may_share(self, item: Item) -> bool:
        """Tell whether an item's audio may be put in a report or a public export."""
        return not (self.is_withheld and self.is_withheld(item))


def _label(item: Item) -> str:
    return str(item.columns["label"])


@dataclass(frozen=True)
class Prompt:
    """What a task asks.

    Attributes:
        question: Returns the question about an item.
        answers: What the replies may be.
        origin: ``official``, ``ours`` or another name for the signature. A function defers
            that until a prompt file is really needed.
        fingerprint: Hashes the prompts of a dataset, in place of the standard hash.
        allows_choice_scoring: False if ``answers.choices`` are not what every question offers.
        is_lettered: True if replies are read by the letters that the question gives its choices.
        target: Returns the reply to teach for an item. By default, that is its label.
        form: Returns how a person answers about an item, if the task has a listening test.
    """

    question: Callable[[Item], Question]
    answers: Answers
    origin: str | Callable[[], str]
    fingerprint: Callable[[Dataset], str] | None = None
    allows_choice_scoring: bool = True
    is_lettered: bool = False
    target: Callable[[Item], str] = field(default=_label)
    form: Callable[[Item], Form] | None = None

    @property
    def name(self) -> str:
        """The prompt's origin."""
        return self.origin if isinstance(self.origin, str) else self.origin()

    def hash(self, dataset: Dataset) -> str:
        """Return the hash that a resumed run must share."""
        if self.fingerprint:
            return self.fingerprint(dataset)
        return hashing.prompt_hash((q.system, q.parts) for q in map(self.question, dataset.items))


def parsed_share(metrics: Mapping[str, Any]) -> float | None:
    """Return the coverage of metrics that count ``n_rows`` and ``n_unparsed``."""
    return float(1 - metrics["n_unparsed"] / metrics["n_rows"])


@dataclass(frozen=True)
class Scorer:
    """How a task's replies are parsed, scored and shown.

    Attributes:
        score: Scores predictions that have at least one item.
        primary: The metrics that runs are ranked and compared by.
        secondary: The other metrics of the standard table.
        chance: What guessing scores on the first primary metric, where that is fixed.
        is_ranked: True if some value of the primary metric is better than another.
        strict_metric: If the primary metric leaves out unanswered items, the one that does not.
        unanswered: The authors' rule for items with no reply, as the end of a sentence. With
            None there is no rule, and they are left out.
        parser: The parser's name in the signature.
        parser_version: Raised whenever a reply could be parsed differently.
        binomial_interval: True for an interval that treats all items as independent.
        tables: Lays out a summary, in place of the standard table.
        plots: Plots a summary, in place of the standard plots.
        coverage: Returns the share of items with an answer that could be read, given the metrics.
        covered: What ``coverage`` is the share of, if it counts something other than items.
        meanings: A sentence for each metric that is shown, by its key.
        mistake: What makes a single answer wrong, if it is not simply another than the label.
    """

    score: Callable[[Predictions], Scores]
    primary: tuple[str, ...]
    secondary: tuple[str, ...] = ()
    chance: float | None = None
    is_ranked: bool = True
    strict_metric: str | None = None
    unanswered: str | None = "count as wrong"
    parser: str = "main"
    parser_version: int = 1
    binomial_interval: bool = False
    tables: Callable[["Scorer", Summary], list[Table]] | None = None
    plots: Callable[["Scorer", Summary], list[Plot]] | None = None
    coverage: Callable[[Mapping[str, Any]], float | None] = parsed_share
    covered: str = ""
    meanings: Mapping[str, str] = field(default_factory=dict)
    mistake: str = ""

    @property
    def shown(self) -> tuple[str, ...]:
        """The primary metrics, and then the secondary ones."""
        return (*self.primary, *self.secondary)

    @property
    def decisive(self) -> str:
        """The one metric to judge a model by. It never leaves out unparsed replies."""
        return self.strict_metric or self.primary[0]


@dataclass(frozen=True)
class PublishedScore:
    """A score on the official data that someone else published.

    Attributes:
        name: Whose score it is.
        kind: ``model``, ``tuned`` (on the benchmark's training set), ``human`` or ``baseline``.
        credit: Who published the score, and where we read it.
        metrics: Proportions, under our keys.
        by_category: The primary metric in each category, where that is published.
        protocol: The protocol that it was measured under.
        subset: The named subset that it was measured on, if not on all the data.
    """

    name: str
    kind: str
    credit: str
    metrics: dict[str, float]
    by_category: dict[str, float] = field(default_factory=dict)
    protocol: str = MAIN_PROTOCOL
    subset: str | None = None


@dataclass(frozen=True)
class PublishedTransfer:
    """How someone else's adapters scored on the categories that they were not trained on.

    Attributes:
        credit: The model, and who published the figures.
        accuracies: By the category that was trained on, and then by the one that was tested.
        on_tasks: By the name of another task, a sentence on how the adapters did there.
    """

    credit: str
    accuracies: Mapping[str, Mapping[str, float]]
    on_tasks: Mapping[str, str]


@dataclass(frozen=True)
class TaskInfo:
    """What describes a task, without changing a reply or a score.

    Attributes:
        benchmark: The benchmark that the task belongs to, if that has several tasks.
        protocol: Which of the benchmark's protocols the task follows.
        title: What a visitor to the Space knows the task as.
        about: What the task asks, in that visitor's words.
        noun: What messages call the items.
        label_noun: What the report's filters call an item's label.
        citation: The benchmark's BibTeX entry.
        credit: Whom to credit wherever the audio is shown or exported.
        licence: The Hub's name for the licence of the official data.
        has_categories: True if items have a ``category``, each with a prompt of its own.
        has_official_decoding: True if the benchmark's authors publish the decoding.
        is_variant: True if the protocol asks another question than the benchmark's main one.
        published: Other people's scores on this question.
        transfer: A published matrix of transfer between its categories.
        options: The options that the task's factory was given. The registry fills them in.
        ignored_options: Options that the factory takes, but that this protocol does not use.
        definition: For a user's own task, the JSON that rebuilds it without its file.
    """

    benchmark: str | None = None
    protocol: str = MAIN_PROTOCOL
    title: str = ""
    about: str = ""
    noun: str = "clips"
    label_noun: str = "label"
    citation: str = ""
    credit: str = ""
    licence: str = "other"
    has_categories: bool = False
    has_official_decoding: bool = False
    is_variant: bool = False
    published: Sequence[PublishedScore] = ()
    transfer: PublishedTransfer | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    ignored_options: tuple[str, ...] = ()
    definition: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Formats:
    """A task's files of predictions, such as those of its authors' tools.

    Attributes:
        columns: The columns that a file needs, each as the names that it may have.
        read: Matches a file's rows to the items of some categories, or of all.
        write: Returns the rows of each file to export, by its path.
        model_column: The column by which one file may hold several models' predictions.
        study_columns: Our name for each column that the authors' listening study names otherwise.
    """

    columns: Sequence[Sequence[str]]
    read: Callable[[Sequence[Row], Dataset, Sequence[str]], Predictions]
    write: Callable[[Predictions, Scores], dict[str, list[dict[str, Any]]]]
    model_column: str | None = None
    study_columns: Mapping[str, str] = field(default_factory=dict)


class JudgeStep(Protocol):
    """Gets the verdicts on open-ended replies: from a model, from storage or from a file."""

    @property
    def asks_model(self) -> bool:
        """True if a judge model was named, so that verdicts will be asked for and stored."""

    def has_given(self, summary: Summary) -> bool:
        """Tell whether a stored result already has all that this judge would add."""

    def check(self) -> None:
        """Raise now for a fault, such as a missing key, that would show only after a run."""

    def charge_to(self, budget: Budget) -> None:
        """Count the judge's requests against a command's limit, or raise if they cannot be."""

    def judgement(
        self, predictions: Predictions, folder: Path | None, file: Path | None = None
    ) -> Judgement | None:
        """Return the verdicts, if there are any.

        Args:
            predictions: The replies.
            folder: Where verdicts are stored, if anywhere.
            file: The file that the replies were read from, if any.
        """


@dataclass(frozen=True, repr=False)
class Task:
    """Everything that defines an evaluation, apart from the model.

    Attributes:
        name: The name on the command line, and of the task's folder in a run.
        dataset: Where the items come from.
        prompt: What is asked about each.
        scorer: How the replies are scored.
        formats: How files of predictions are read and written.
        decoding: The official decoding, or ours where none is published.
        retry: The protocol's second attempt, if it has one.
        sampling: How ``--limit`` samples.
        info: Names, credits and published scores.
        judge: For open-ended replies, a factory whose keywords are the judge's options.
        reordered: Returns the task with its choices or its pair reversed, for the audit.
        in_split: Returns a user's own task on one split of its data.
        condition: What changes the audio of its questions. ``tasks/conditioned.py`` sets it.
    """

    name: str
    dataset: DatasetLoader
    prompt: Prompt
    scorer: Scorer
    formats: Formats
    decoding: Decoding = field(default=Decoding(128))
    retry: Retry | None = None
    sampling: Sampling = field(default_factory=Sampling)
    info: TaskInfo = field(default_factory=TaskInfo)
    judge: Callable[..., JudgeStep] | None = None
    reordered: Callable[[], "Task | None"] | None = None
    in_split: Callable[[str], "Task"] | None = None
    condition: Condition | None = None

    def __repr__(self) -> str:
        return f"<Task {self.folder_name}>"

    @property
    def benchmark(self) -> str:
        """The name that the task shares with the other tasks on the same data."""
        return self.info.benchmark or self.name

    @property
    def scores_choices(self) -> bool:
        """True if the answer is the choice with the highest log-likelihood."""
        return isinstance(self.decoding, ChoiceDecoding)

    @property
    def folder_name(self) -> str:
        """The task's folder in a run's, which names any protocol, choice scoring and condition."""
        variant = [] if self.info.protocol == MAIN_PROTOCOL else [self.info.protocol]
        if self.scores_choices:
            variant.append("choices")
        if self.condition:
            name = self.condition.name
            safe = re.sub(r"[^A-Za-z0-9.+_-]", "-", name)
            if self.condition.is_own or len(safe) > _MOST_IN_FOLDER_NAME:
                safe = f"{safe[:_MOST_IN_FOLDER_NAME]}-{hashing.digest(name)[:7]}"
            variant.append(safe)
        return f"{self.name}@{'-'.join(variant)}" if variant else self.name

    def with_choice_scoring(self) -> "Task":
        """Return the task as ``--answer choices`` runs it."""
        return replace(self, decoding=ChoiceDecoding(max_new_tokens=0), retry=None)

    def row(self, item: Item) -> Item:
        """Add the prompt's text to an item's columns. A column that clashes is renamed."""
        ours = ("id", "audio", "prompt")
        columns = {f"release_{k}" if k in ours else k: value for k, value in item.columns.items()}
        return replace(item, columns={"prompt": self.prompt.question(item).text, **columns})
