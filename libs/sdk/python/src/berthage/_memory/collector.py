"""Collects garbage, so that it neither fills the worker nor passes for a run's memory, and notes what stays."""

import resource
import threading
import time

from . import board as at
from .accounts import Account
from .kernel import MIB, PAGE
from .ledger import Ledger
from .native import collect_and_return_pages

_PRESSED_ABOVE_SHARE = 0.7
_LEAST_RISE = 16 * MIB
_FLOOR_STEP = 4 * MIB
_QUICK_S = 0.03
_MAX_FLOORS = 32


def _touched() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt * PAGE


class Collector:
    """Python collects by the number of new objects, so a few large ones in cycles could stay for ever without this."""

    def __init__(self, ledger: Ledger, base: int) -> None:
        self.floors = [(0, base)]
        self.leaked = Account(ledger)
        self.unowned_beside_heap = base - ledger.heap
        """The child processes and tmpfs that belong to no open run."""
        self._ledger = ledger
        # The lowest heap since the last collection, the heap after it, and the part of that which runs held.
        self._lowest_heap = self._heap_then = ledger.heap
        self._held_then = 0
        self._is_at_work = threading.Lock()
        self._was_fruitful = True
        self._took_s = self._ended_at = 0.0
        self._has_told = False

    def collect_if_due(self, beside_heap: int) -> bool:
        """`beside_heap` is the rest of the working set. Returns whether there is a floor that is worth reporting."""
        if not self._is_due(beside_heap) or not self._is_at_work.acquire(blocking=False):
            return False
        try:
            return self._collect()
        finally:
            self._is_at_work.release()

    def _is_due(self, beside_heap: int) -> bool:
        ledger = self._ledger
        limit = ledger.board.figures[at.LIMIT_MIB] * MIB or float("inf")
        self._lowest_heap = min(self._lowest_heap, ledger.heap)
        rise, rested_s = ledger.heap - self._lowest_heap, time.monotonic() - self._ended_at
        cost_s = self._took_s * self._lowest_heap / self._heap_then
        if ledger.heap + beside_heap > limit * _PRESSED_ABOVE_SHARE and rise >= limit / 32:
            return self._was_fruitful or rise >= limit / 8 or rested_s >= cost_s

        ended_then, floor = self.floors[-1]
        left = self._floor() - floor if ledger.ended_runs > ended_then else 0
        if left >= limit / 16:
            return rested_s >= cost_s
        # Memory is not short, so a program with many objects spends at most a twentieth of its time on collections.
        if rested_s < cost_s * (20 if cost_s > _QUICK_S else 0 if self._was_fruitful else 2):
            return False
        # While what the runs hold proves to be alive, it may double between collections.
        alive = 0 if self._was_fruitful else self._held_then - (self._heap_then - self._lowest_heap)
        # A floor that has stopped rising is news too: it shows a cache that is full, and no leak.
        is_stale = self._has_told and ledger.ended_runs >= ended_then * 1.25 + 2
        return rise >= max(_LEAST_RISE, alive) or abs(left) >= _FLOOR_STEP or is_stale

    def _held_by_runs(self) -> int:
        with self._ledger.lock:
            return sum(account.heap for account in self._ledger.accounts)

    def _floor(self) -> int:
        with self._ledger.lock:
            return self._ledger.heap - self._held_by_runs() + self.unowned_beside_heap

    def _collect(self) -> bool:
        ledger = self._ledger
        ledger.settle()
        before, touched_before, started_s = ledger.heap, _touched(), time.thread_time()
        # A collection runs the program's finalizers, so the ledger must not be locked meanwhile.
        collect_and_return_pages()
        self._took_s = time.thread_time() - started_s
        with ledger.lock:
            ledger.settle([ledger.left_behind])
            self._ended_at = time.monotonic()
            # Other threads go on allocating whenever they get the GIL, which would hide what was freed.
            self._was_fruitful = before + _touched() - touched_before - ledger.heap >= _FLOOR_STEP
            self._lowest_heap = self._heap_then = ledger.heap
            self._held_then, floor = self._held_by_runs(), self._floor()
            self.leaked.take_over(ledger.left_behind)
            self.leaked.lose(max(0, self.leaked.heap - max(0, floor - self.floors[0][1])))
            return ledger.ended_runs > self.floors[-1][0] and self._note_floor(floor)

    def _note_floor(self, floor: int) -> bool:
        self.floors.append((self._ledger.ended_runs, floor))
        if len(self.floors) > _MAX_FLOORS:
            # The older half is thinned, so that the floors still reach back to the start.
            del self.floors[1 : _MAX_FLOORS // 2 : 2]
        self._has_told = self._has_told or floor - self.floors[0][1] >= 2 * _FLOOR_STEP
        return self._has_told
