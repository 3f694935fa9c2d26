"""Finding each run's data among the places that the user names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.runs.load import StoredRun
from vocaleval.evaluation.tasks.registry import data_for, require_known_benchmarks


class DataPlaces:
    """Opens runs on their data. A set is recognised by its fingerprint, wherever it is now.

    Args:
        data: One source, a source for each benchmark by its name, or a list of those.
        runs: The runs that will be opened.
    """

    def __init__(self, data: Any, runs: Sequence[StoredRun]) -> None:
        self._given = list(data) if isinstance(data, list | tuple) else [data]
        for entry in self._given:
            require_known_benchmarks(entry, (run.task for run in runs))
        self._runs = runs
        self._used: set[str] = set()
        self._refusals: dict[str, InputError | RunError] = {}

    def open(self, run: StoredRun) -> tuple[ScoredRun, Any]:
        """Return a run with its replies, and the place of its data if that is a new one.

        Raises:
            InputError: No place holds the run's data, or its files are damaged.
            RunError: The Hub cannot be reached.
        """
        given = self._given_for(run)
        errors: dict[str, InputError | RunError] = {}
        for place in self._places(run, given):
            try:
                scored = replace(run, data=place).open()
            except (InputError, RunError) as error:
                errors[_key(place)] = error
            else:
                self._used.add(_key(place))
                return scored, place
        self._refusals |= {_key(place): errors[_key(place)] for place in given}
        raise errors[_key(None)]

    def unused(self) -> list[str]:
        """Return the named places that no run took.

        Raises:
            InputError: Such a place was tried for a run that is left without its data.
            RunError: The same, where the Hub could not be reached.
        """
        for place, error in self._refusals.items():
            if place not in self._used:
                raise error
        named = (_key(place) for run in self._runs for place in self._given_for(run))
        return [place for place in dict.fromkeys(named) if place not in self._used]

    def _given_for(self, run: StoredRun) -> list[Any]:
        found = (data_for(run.task, entry) for entry in (*self._given, run.data))
        name = Path(run.data_source.location).name
        # Copies of one set can differ in their audio alone, so the set's own name comes first.
        places = [place for place in found if place is not None]
        return sorted(places, key=lambda place: Path(_key(place)).name != name)

    def _places(self, run: StoredRun, given: list[Any]) -> Iterator[Any]:
        """Yield the places to try. None is where the run's record says that its data is."""
        yield from [*given, None] if given and not _is_in_place(run) else [None, *given]
        # As in `compare`, a run from another machine can use the data of a run from this one.
        others = (other for other in self._runs if other.data_fingerprint == run.data_fingerprint)
        sources = {other.data_source: None for other in others}
        yield from (str(s) for s in sources if s != run.data_source and not s.is_in_memory)


def _is_in_place(run: StoredRun) -> bool:
    """Tell whether a benchmark's local data is still where it was, with its audio."""
    home = Path(run.data_source.location)
    if run.task.info.definition or not home.exists():
        return False
    try:
        dataset = run.task.dataset.load(str(home), True)
    except (InputError, RunError):
        return False
    return all(dataset.source.find(name) for item in dataset.items for name in item.files)


def _key(place: Any) -> str:
    return f"<{id(place)}>" if isinstance(place, Mapping) else str(place)
