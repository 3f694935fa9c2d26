"""Read-ahead keeps its order, and is bounded in items and in bytes."""

import threading
from contextlib import closing
from itertools import count, islice

import pytest

from vocaleval._util.prefetch import MemoryBudget, prefetch

PATIENCE_SECONDS = 30  # Only a failing test waits so long.


class Loader:
    """Returns each item as it is, and records it."""

    def __init__(self):
        self.loaded, self._changed = [], threading.Condition()

    def __call__(self, item):
        with self._changed:
            self.loaded.append(item)
            self._changed.notify_all()
        return item

    def settled(self, expected):
        """Wait for so many items, give one more the chance to follow, and count them."""
        with self._changed:
            self._changed.wait_for(lambda: len(self.loaded) >= expected, PATIENCE_SECONDS)
            self._changed.wait_for(lambda: len(self.loaded) > expected, 0.1)
            return len(self.loaded)


def plain(work, items):
    return prefetch(work, items)


def budgeted(work, items):
    return MemoryBudget(100).prefetch(work, items, cost=lambda _: 30)


both = pytest.mark.parametrize("read_ahead", [plain, budgeted])


@both
def test_results_keep_their_order_when_the_first_is_slowest(read_ahead):
    second_is_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_is_done.wait(PATIENCE_SECONDS)
        second_is_done.set()
        return -item

    assert list(read_ahead(work, range(50))) == [-item for item in range(50)]


@both
def test_an_error_is_raised_in_its_items_turn(read_ahead):
    results = read_ahead(lambda item: 6 // item, [1, 2, 0, 3])
    assert list(islice(results, 2)) == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_small_items_are_bounded_by_their_number():
    results = MemoryBudget(100).prefetch(loader := Loader(), count(), lambda _: 1, ahead=5)
    with closing(results):
        next(results)
        assert loader.settled(5) == 5


def test_loading_stops_once_the_budget_is_spent_and_goes_on_as_it_is_released():
    budget, loader = MemoryBudget(100), Loader()
    with closing(budget.prefetch(loader, count(), lambda _: 30, lambda _: 30)) as results:
        next(results)
        assert loader.settled(4) == 4  # 90 bytes leave room, and the fourth item overdraws it.
        budget.release(30)
        assert loader.settled(5) == 5
    assert sorted(loader.loaded) == [0, 1, 2, 3, 4]


def test_a_result_is_charged_what_it_holds_and_not_its_estimate():
    budget, loader = MemoryBudget(100), Loader()
    with closing(budget.prefetch(loader, count(), lambda _: 100, lambda _: 10)) as results:
        next(results)
        assert loader.settled(10) == 10


def test_items_larger_than_the_budget_are_loaded_one_at_a_time():
    budget, loader = MemoryBudget(100), Loader()
    for item in budget.prefetch(loader, range(3), lambda _: 500, lambda _: 500):
        assert loader.settled(item + 1) == item + 1
        budget.release(500)
    assert loader.loaded == [0, 1, 2]


def test_closing_frees_the_threads_that_wait_for_memory():
    before = set(threading.enumerate())
    results = MemoryBudget(100).prefetch(loader := Loader(), count(), lambda _: 100, lambda _: 100)
    next(results)
    threads = set(threading.enumerate()) - before
    results.close()
    for thread in threads:
        thread.join(PATIENCE_SECONDS)
    assert [thread for thread in threads if thread.is_alive()] == []
    assert loader.loaded == [0]
