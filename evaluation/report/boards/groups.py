"""Which runs can share a board, and the title that says what they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, filterfalse

from vocaleval.evaluation.analysis.paired import Comparison, other_audio, paired, tested
from vocaleval.evaluation.core.requests import PROVIDERS_OWN, SAMPLING
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import MAIN_PROTOCOL
from vocaleval.evaluation.report.boards.people import is_people, on_peoples_items, people_beside
from vocaleval.evaluation.report.names import short_name
from vocaleval.evaluation.report.standing import why_unranked
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.storage.record import stored_source

# These describe a model, or how its result is shown. Every other field is equal on a board.
_MAY_DIFFER = (
    "reasoning",
    "reasoning_effort",
    "model_args",
    "seed",
    "resumed",
    "parser",
    "interval",
    "listeners",
    "version",
)
# These are known only once a run is finished and judged.
_OF_REPLIES = ("replies", "clips", "audio", "doubtful", "judge", "unit", "samples")
_PROMPTS = {"official": "", "ours": "vocaleval's own prompt", "unknown": "prompt not recorded"}


@dataclass
class Group:
    """The runs of one board. The first shows what they all share."""

    runs: list[TaskRun]

    @property
    def example(self) -> TaskRun:
        """A run that shows what they all share."""
        return self.runs[0]

    def takes(self, run: TaskRun) -> bool:
        """Tell whether a run is like these. One without a rank need only be like them so far."""
        example = self.example
        if not why_unranked(run):
            return board_key(run) == board_key(example)
        ours, theirs = (_shared(one).without(*_OF_REPLIES) for one in (run, example))
        if ours != theirs:
            return False
        return not (run.scored and example.scored and other_audio(run.scored, example.scored))

    def comparisons(self, metric: str) -> list[Comparison]:
        """Test every pair of ranked runs, with one correction over all the pairs."""
        runs = [(run.name, run.scored) for run in self.runs if run.scored and not why_unranked(run)]
        return tested(
            [
                paired(first, second, (one, other), metrics=[metric])
                for (one, first), (other, second) in combinations(runs, 2)
            ]
        ).comparisons


def groups_of(runs: Sequence[TaskRun]) -> list[Group]:
    """Sort runs into groups. Those of one task stay together, the largest sample first."""
    people, models = list(filter(is_people, runs)), list(filterfalse(is_people, runs))
    groups = _alike([*models, *on_peoples_items(models, people)])
    for group in groups:
        group.runs += people_beside(group.example, people)
    groups += _alike([run for run in people if not any(run in group.runs for group in groups)])
    names = [run.task.name for run in runs]

    def place(group: Group) -> tuple[int, bool, bool, int]:
        run = group.example
        is_variant = run.task.folder_name != run.task.name
        return names.index(run.task.name), is_variant, not run.summary.official, -run.total

    return sorted(groups, key=place)


def _alike(runs: Sequence[TaskRun]) -> list[Group]:
    groups: list[Group] = []
    for run in sorted(runs, key=lambda run: why_unranked(run) is not None):
        if group := next((group for group in groups if group.takes(run)), None):
            group.runs.append(run)
        else:
            groups.append(Group([run]))
    return groups


def titles_of(groups: Sequence[Group]) -> list[str]:
    """Describe each group. Where the words are alike, add what else differs."""
    plain = [_title(group.example) for group in groups]
    titles = []
    for group, title in zip(groups, plain, strict=True):
        alike = [other for other, its in zip(groups, plain, strict=True) if its == title]
        if len(alike) > 1:
            title += f" ({_difference(group, alike)})"
        titles.append(title)
    return titles


def _shared(run: TaskRun) -> Signature:
    fields = dict(run.signature.without(*_MAY_DIFFER).fields)
    # Where no decoding is prescribed, sampling that cannot be turned off is part of the model.
    is_default = fields.get("decoding") == f"{SAMPLING}={PROVIDERS_OWN}"
    if is_default and not run.task.info.has_official_decoding:
        fields["decoding"] = f"greedy-{run.task.decoding.max_new_tokens}"
    return Signature(run.task.folder_name, fields)


def board_key(run: TaskRun) -> object:
    """Official results are alike by definition, whichever tool made them."""
    return run.task.folder_name if run.summary.official else _shared(run)


def _title(run: TaskRun) -> str:
    task, details = run.task, run.summary.details
    name = [task.name]
    if task.info.protocol != MAIN_PROTOCOL:
        name.append(f"{task.info.protocol} protocol")
    if task.scores_choices:
        name.append("choice scoring")
    if condition := run.signature.get("condition"):
        name.append(f"under {condition}")
    facts = [_data(run), _selection(run)]
    if not (prompt := run.signature.get("prompt")).startswith("own-"):
        facts.append(_PROMPTS.get(prompt, f"prompt {prompt}"))
    if judge := details.get("judge"):
        facts.append(f"judged by {short_name(judge['name'])} ({run.signature.get('judge')})")
    return f"{', '.join(name)}: {', '.join(filter(None, facts))}"


def _data(run: TaskRun) -> str:
    kind = run.summary.details["scope"]["data"]
    if kind == "official":
        return "official data"
    source = stored_source(run.record) if run.record else run.data_source
    name = "" if source.is_in_memory else f" '{short_name(source.location)}'"
    return f"{kind} data{name} ({run.signature.get('data').removeprefix('custom-')})"


def _selection(run: TaskRun) -> str:
    size = f"{run.total:,} {run.task.info.noun}"
    if not run.summary.details["scope"]["sample_size"]:
        return f"all {size}"
    if (subset := run.signature.get("items")) in run.task.sampling.subsets:
        return f"the {size} of the {subset} subset"
    if run.whole:
        return f"the {size} that people and models both answered"
    if run.record and (categories := run.record["selection"]["categories"]):
        size += f" of {' and '.join(sorted(categories))}"
        if not run.record["selection"]["ids"]:
            return size
    return f"a sample of {size}"


def _difference(group: Group, alike: Sequence[Group]) -> str:
    if group.example.summary.official:
        return "official"
    own = _shared(group.example)
    differing = dict.fromkeys(
        name for other in alike for name in own.differences(_shared(other.example))
    )
    parts = [f"{name}:{own.get(name)}" for name in differing if own.get(name)]
    return ", ".join(parts) or ("standard settings" if differing else "not official")
