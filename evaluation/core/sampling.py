"""How a task's items are sampled: by strata, by clusters, and in groups that stay whole."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.selection import balanced_order, has_equal_cells, proportional_order
from vocaleval.loaders.speakers import clusters_of


@dataclass(frozen=True)
class Groups:
    """Items that can be scored only together, such as the three pairs of a triplet.

    Attributes:
        noun: What messages call one group.
        size: The number of items in a group.
        of: Returns the ids of the groups that an item belongs to.
        restrict: Returns an item as a member of only these groups, if it can be in several.
    """

    noun: str
    size: int
    of: Callable[[Item], Sequence[str]]
    restrict: Callable[[Item, Collection[str]], Item] | None = None


def _pair_column(item: Item) -> Hashable:
    cells = map(item.columns.get, ("minimal_pair", "pair_id"))
    return next((str(cell) for cell in cells if cell not in (None, "")), ("item", item.id))


@dataclass(frozen=True)
class Sampling:
    """What ``--limit`` keeps in proportion, and what it keeps whole.

    Attributes:
        stratify_by: The columns that a sample is spread over, the most important first.
        cluster_by: The user's own column of clusters, in place of the rule for speakers.
        in_turn: For a factorial design, the column whose values take turns in its cells.
        groups: The groups that must stay whole, if there are any.
        subsets: By its name, what returns the ids of each subset that the authors define.
        pair_of: Returns what an item shares with the other half of its minimal pair.
    """

    stratify_by: tuple[str, ...] = ()
    cluster_by: str | None = None
    in_turn: str | None = None
    groups: Groups | None = None
    subsets: Mapping[str, Callable[[], frozenset[str]]] = field(default_factory=dict)
    pair_of: Callable[[Item], Hashable] = field(default=_pair_column)

    def in_subset(self, items: list[Item], name: str | None) -> list[Item]:
        """Return the items of a named subset, or all of them if none is named."""
        if name is None:
            return items
        if not self.subsets:
            raise InputError(f"This task has no subsets. Leave out {option('subset')}.")
        if name.lower() not in self.subsets:
            raise unknown_name("subset", name, self.subsets)
        if not (found := self.with_ids(items, self.subsets[name.lower()]())):
            raise InputError(
                f"The {name} subset is a list of official clips, under the main prompt's ids, and "
                f"this data has none of them. Leave out {option('subset')} or {option('data')}."
            )
        return found

    def subset_name(self, items: Sequence[Item]) -> str | None:
        """Name the subset that some items are the whole of, if there is one."""
        own = frozenset(item.id for item in items)
        return next((name for name, ids in self.subsets.items() if ids() == own), None)

    def select(self, items: list[Item], limit: int | None) -> list[Item]:
        """Return a sample in an order of which every prefix is one too. Groups round it up."""
        if self.groups is None:
            return list(islice(self._order(items), limit))
        if limit is None:
            return items
        groups = [Item(name, (), {}) for name in self.ids(items)]
        chosen = islice(balanced_order(groups, (), "id"), math.ceil(limit / self.groups.size))
        return self.with_ids(items, [group.id for group in chosen])

    def ids(self, items: Sequence[Item]) -> list[str]:
        """Name a sample by the ids of its groups, or else of its items."""
        if self.groups is None:
            return [item.id for item in items]
        return list(dict.fromkeys(name for item in items for name in self.groups.of(item)))

    def with_ids(self, items: Sequence[Item], ids: Collection[str]) -> list[Item]:
        """Return the items that ``ids`` named, in the order of ``items``."""
        chosen, groups = set(ids), self.groups
        if groups is None:
            return [item for item in items if item.id in chosen]
        members = [item for item in items if not chosen.isdisjoint(groups.of(item))]
        return [groups.restrict(item, chosen) for item in members] if groups.restrict else members

    def complete(self, items: Sequence[Item]) -> list[Item]:
        """Drop the groups that lack a member, since those cannot be scored."""
        if (groups := self.groups) is None:
            return list(items)
        sizes = Counter(name for item in items for name in groups.of(item))
        return self.with_ids(items, [name for name, size in sizes.items() if size == groups.size])

    def _order(self, items: list[Item]) -> Iterable[Item]:
        is_factorial = self.in_turn and has_equal_cells(items, self.stratify_by)
        if not items or (is_factorial and all(i.columns.get(str(self.in_turn)) for i in items)):
            return balanced_order(items, self.stratify_by, self.in_turn or "id")
        items = sorted(items, key=lambda item: item.id)  # A cluster's number follows the order.
        clusters = clusters_of(items, self.cluster_by).members
        if is_factorial:  # The speakers are unknown, so the clusters take turns.
            by_id = {item.id: item for item in items}
            marked = [
                Item(item.id, (), {**item.columns, "cluster": cluster})
                for item, cluster in zip(items, clusters, strict=True)
            ]
            return (by_id[item.id] for item in balanced_order(marked, self.stratify_by, "cluster"))
        cells = (tuple(str(i.columns.get(name)) for name in self.stratify_by) for i in items)
        strata = [cell + cluster for cell, cluster in zip(cells, clusters, strict=True)]
        return proportional_order(list(zip(strata, items, strict=True)))
