"""Which runs can share a board, and the title that says what they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vocaleval._errors import InputError
from vocaleval.evaluation.analysis.paired import Comparison, corrected, paired_tests
from vocaleval.evaluation.core.task import MAIN_PROTOCOL
from vocaleval.evaluation.report.listed import ListedRun, short_name
from vocaleval.evaluation.storage.record import stored_source

#: The fields of the signature that must be equal on a board.
SHARED_FIELDS = ("data", "items", "prompt", "variant", "choices", "judge")
_PROMPTS = {"official": "", "ours": "vocaleval's own prompt", "unknown": "prompt not recorded"}


@dataclass
class Group:
    """Runs in the order in which they were given, and the tests of each against earlier ones."""

    runs: list[ListedRun]
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def example(self) -> ListedRun:
        """A run that shows what they all share. One that is not judged yet has no judge."""
        return max(self.runs, key=lambda run: "judge" in run.signature)

    def take(self, run: ListedRun) -> bool:
        """Add a run and its paired tests, unless it was asked or judged otherwise than the rest."""
        example = self.example
        judges = {r.signature.get("judge") for r in (example, run)} - {None}
        if _key(run) != _key(example) or len(judges) > 1:
            return False
        try:
            found = [c for earlier in self.runs for c in _compared(earlier, run)]
        except InputError:  # Their ids and labels are equal, but not their audio or clusters.
            return False
        self.runs.append(run)
        self.comparisons += found
        return True


def groups_of(runs: Sequence[ListedRun]) -> list[Group]:
    """Sort runs into groups. Those of one task stay together, the largest sample first."""
    groups: list[Group] = []
    for run in runs:
        if not any(group.take(run) for group in groups):
            groups.append(Group([run]))
    names = [group.example.task.name for group in groups]

    def place(group: Group) -> tuple[int, bool, int]:
        task = group.example.task
        return names.index(task.name), task.folder_name != task.name, -group.example.total

    return sorted(groups, key=place)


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


def follows_published_protocol(run: ListedRun) -> bool:
    """Tell whether a run had all of the official data, and the official prompt and judge."""
    signature = run.signature
    return (
        run.summary.details["scope"] == {"data": "official", "sample_size": None}
        and signature["prompt"] == "official"
        and not run.task.scores_choices
        and not run.missing_audio
        and (run.task.judge is None or signature.get("judge", "").startswith("official"))
    )


def _key(run: ListedRun) -> tuple[object, ...]:
    fields = (run.signature.get(name) for name in SHARED_FIELDS if name != "judge")
    return (run.task.folder_name, run.missing_audio, *fields)


def _compared(first: ListedRun, second: ListedRun) -> list[Comparison]:
    """Return what ``compare`` finds for these two alone, if both are ranked."""
    if not (first.scored and second.scored) or first.is_unfinished or second.is_unfinished:
        return []
    tests = paired_tests(first.scored, second.scored, first.name, second.name)
    return [] if first.unranked or second.unranked else corrected([tests]).comparisons


def _title(run: ListedRun) -> str:
    task, details = run.task, run.summary.details
    name = [task.name]
    if task.info.protocol != MAIN_PROTOCOL:
        name.append(f"{task.info.protocol} protocol")
    if task.scores_choices:
        name.append("choice scoring")
    facts = [_data(run), _selection(run)]
    if not (prompt := run.signature["prompt"]).startswith("own-"):
        facts.append(_PROMPTS.get(prompt, f"prompt {prompt}"))
    if run.missing_audio:
        facts.append(f"{run.missing_audio:,} without audio")
    if judge := details.get("judge"):
        facts.append(f"judged by {short_name(judge['name'])} ({run.signature['judge']})")
    return f"{', '.join(name)}: {', '.join(filter(None, facts))}"


def _data(run: ListedRun) -> str:
    kind = run.summary.details["scope"]["data"]
    if kind == "official":
        return "official data"
    source = stored_source(run.record) if run.record else run.scored and run.scored.data_source
    name = "" if not source or source.is_in_memory else f" '{short_name(source.location)}'"
    return f"{kind} data{name} ({run.signature['data'].removeprefix('custom-')})"


def _selection(run: ListedRun) -> str:
    size = f"{run.total:,} {run.task.info.noun}"
    if not run.summary.details["scope"]["sample_size"]:
        return f"all {size}"
    if run.record and (categories := run.record["selection"]["categories"]):
        size += f" of {' and '.join(sorted(categories))}"
        if not run.record["selection"]["limit"]:
            return size
    return f"a sample of {size}"


def _difference(group: Group, alike: Sequence[Group]) -> str:
    signatures = [other.example.signature for other in alike]
    own = group.example.signature
    differing = [name for name in SHARED_FIELDS if len({s.get(name) for s in signatures}) > 1]
    parts = [f"{name}:{own.get(name)}" for name in differing]
    twins = [other for other in alike if _key(other.example) == _key(group.example)]
    units = [_cluster_unit(other.example) for other in twins]
    if units.count(unit := _cluster_unit(group.example)) > 1:
        parts.append(f"with the audio and clusters of {group.example.name}")
    elif len(twins) > 1:
        parts.append(f"intervals and tests over {unit}")
    return ", ".join(parts)


def _cluster_unit(run: ListedRun) -> str:
    return str(run.summary.details.get("interval", {}).get("unit"))
