"""Ends the processes that an aborted step started."""

import atexit
import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterable, Mapping

from .._ownership import current_owner
from .pools import OwnedPool
from .process_table import Process, find_process, is_alive, list_processes, was_started_with

MARK_VARIABLE = "BERTHAGE_STEP_MARK"

_KILL_AFTER_S = 1.0
_CLEAN_UP_S = 1.0
_LOOK_EVERY_S = 0.02

_reapers: set[threading.Thread] = set()


class StepProcesses:
    """All the processes of one step."""

    def __init__(self) -> None:
        self.were_cut_short = False
        self.borrowed_pools: dict[int, OwnedPool] = {}
        self._family: Family | None = None
        self._is_aborted = False

    def family(self) -> "Family":
        """The family that a new process joins. One that starts after the abort, as to clean up, may live a second."""
        family = self._family
        if family is None or family.is_ending:
            family = self._family = Family(self)
            if self._is_aborted:
                family.end(after_s=_CLEAN_UP_S)
        return family

    @property
    def mark(self) -> str | None:
        return self._family.mark if self._family else None

    def births(self) -> list[tuple[int, int]]:
        """The pid and the birth of each process that the step has started itself, or through a pool of its own."""
        return self._family.births() if self._family else []

    def note_start(self) -> None:
        """Call this on the thread that has just started a process for this step, or given work to a pool."""
        owner = current_owner()
        if owner and owner.account:
            owner.account.ledger.note_process(self, owner.account)

    def end(self) -> None:
        self._is_aborted = True
        if self._family:
            self._family.end()


class Family:
    """Processes that are ended together, with their descendants.

    A child that a shell left in the background has lost its parent, and is known by the mark in its environment.
    """

    def __init__(self, step: StepProcesses) -> None:
        self.mark = os.urandom(12).hex()
        self.is_ending = False
        self._step = step
        self._births: dict[int, int] = {}
        self._pools: list[OwnedPool] = []

    def marked(self, env: Mapping[str, str] | None) -> dict[str, str]:
        return {**(os.environ if env is None else env), MARK_VARIABLE: self.mark}

    def births(self) -> list[tuple[int, int]]:
        workers = [worker for pool in self._pools if not pool.is_shared for worker in pool.workers()]
        return [*self._births.copy().items(), *((worker.pid, worker.birth) for worker in workers)]

    def add(self, pid: int) -> None:
        process = find_process(pid)
        if process:
            self._births[pid] = process.birth
        self._step.note_start()
        if self.is_ending:
            self.end()

    def add_pool(self, pool: OwnedPool) -> None:
        self._pools.append(pool)
        self._step.note_start()
        if self.is_ending:
            self.end()

    def end(self, after_s: float = 0) -> None:
        self.is_ending = self.is_ending or after_s == 0
        reaper = threading.Thread(target=self._reap, args=(after_s,), name="berthage-reaper", daemon=True)
        # No thread can be started at the limit of processes, and the abort itself must still go through.
        with contextlib.suppress(RuntimeError):
            reaper.start()
            _reapers.difference_update([one for one in _reapers.copy() if not one.is_alive()])
            _reapers.add(reaper)

    def _reap(self, after_s: float) -> None:
        time.sleep(after_s)
        self.is_ending = True
        pools = [pool for pool in self._pools if not pool.is_shared]
        members = self._members(worker for pool in pools for worker in pool.workers())
        if not members:
            return
        self._step.were_cut_short = True
        # A Pool has to stop its own workers, or it would replace them.
        left_to_pools = {worker.pid for pool in pools if pool.terminate() for worker in pool.workers()}
        _send(signal.SIGTERM, (one for one in members if one.pid not in left_to_pools))
        deadline = time.monotonic() + _KILL_AFTER_S
        while time.monotonic() < deadline and (members := list(filter(is_alive, members)) or self._members([])):
            time.sleep(_LOOK_EVERY_S)
        # A process may start another between a look and its kill, so this goes on until none is found.
        for _ in range(10):
            if members := self._members(members):
                _send(signal.SIGKILL, members)
                time.sleep(_LOOK_EVERY_S)
        for pool in pools:
            pool.fail_waiting_calls()

    def _members(self, known: Iterable[Process]) -> list[Process]:
        births = self._births | {one.pid: one.birth for one in known}
        table = list_processes()
        groups = births.keys() - {one.pid for one in table if births.get(one.pid) != one.birth}
        eldest = min(births.values(), default=0)
        members = {
            one.pid: one
            for one in table
            if births.get(one.pid) == one.birth
            or one.group in groups
            or (one.birth >= eldest and was_started_with(one, MARK_VARIABLE, self.mark))
        }
        while children := {one.pid: one for one in table if one.parent in members and one.pid not in members}:
            members |= children
        return [one for one in members.values() if not one.is_zombie]


def _send(number: int, processes: Iterable[Process]) -> None:
    # Parents go first, so that a shell does not go on to its next command when the present one ends.
    for process in sorted(processes, key=lambda one: (one.birth, one.pid)):
        with contextlib.suppress(OSError):
            os.kill(process.pid, number)


@atexit.register
def wait_for_reapers() -> None:
    """A worker that exits right after an abort must not leave the processes that ignore SIGTERM."""
    for reaper in _reapers.copy():
        reaper.join(_CLEAN_UP_S + _KILL_AFTER_S + 1)
