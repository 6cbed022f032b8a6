"""Keeps an account of the worker's heap for each open run and step."""

import functools
import gc
import os
import resource
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING

from . import board as at
from .accounts import Account, share_fall, share_rise
from .board import SLOTS, THREADS, Board
from .kernel import MIB, PAGE, heap_in
from .native import read_at_once, return_freed_pages
from .thread_meter import ThreadMeter

if TYPE_CHECKING:
    from .._containment.processes import StepProcesses
    from .sites import Site

_SETTLE_AFTER_FAULTS = MIB // PAGE
_SETTLE_AFTER_CPU_S = 0.005
_EFFORT_ABOVE_S = 0.0002
_NOTABLE_BYTES = MIB // 2
_TRACE_ABOVE_FAULTS = 32
_MAX_UNSETTLED = 256
_HEAVY_BYTES = 4 * MIB
_SLOTS_KEPT_FOR_RUNS = 1024
_FIRST_CALLS_TRACED = 3
_MAX_STEP_NAMES = 256


class Ledger:
    """The kernel says by how much the heap has changed, and each thread's page faults say whose change that is.

    It is made on the event loop's thread. `on_moved` is called, on any thread, after a change of some size.
    """

    def __init__(self, board: Board, owns_process: bool, on_moved: Callable[[], None]) -> None:
        self.board = board
        self.lock = threading.RLock()
        self.is_moving = False
        """While it is set, even the shortest turn of the event loop is counted by itself."""
        self.accounts: dict[Account, None] = {}
        self.left_behind = Account(self, "")
        """What ended runs held, until a garbage collection shows whether it stays."""
        self.ended_runs = 0
        self.spawners: dict[StepProcesses, Account] = {}
        """The steps of open runs that have started processes."""
        self.has_new_process = False
        self._nobody = Account(self, "")
        self._settlements = 0
        self._owns_process = owns_process
        self._on_moved = on_moved
        self._statm = open("/proc/self/statm", "rb", buffering=0)  # noqa: SIM115
        self.heap = board.figures[at.HEAP] = self.read_heap()
        usage = resource.getrusage(resource.RUSAGE_SELF)
        self._faults, self._highest_kib = usage.ru_minflt, usage.ru_maxrss
        self._counted: deque[tuple[Account, int, Site | None]] = deque()
        self._counted_faults = 0
        self._counted_cpu_s = 0.0
        self._suspects: set[Account] = set()
        self._traces_left: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._free_rows = list(range(THREADS - 1, 0, -1))
        board.figures[at.SLOTS_USED] = board.figures[at.THREADS_USED] = 1
        self.pid = os.getpid()
        self.loop_meter = ThreadMeter(self, 0)
        self._meters = {self.loop_meter}

    def close(self) -> None:
        self._statm.close()

    def read_heap(self) -> int:
        return self.heap if self._statm.closed else heap_in(read_at_once(self._statm.fileno()))

    def open_run(self, token: str, is_suspect: bool) -> Account:
        run = Account(self, token)
        with self.lock:
            if is_suspect:
                run.is_traced = True
                self._suspects.add(run)
                self.board.figures[at.SUSPECTS] = len(self._suspects)
            self._open(run, token)
            self.board.open_steps[run.slot] = 0
        return run

    def open_step(self, run: Account, index: int, name: str, processes: "StepProcesses") -> Account:
        step = Account(self, name, run)
        processes.on_start = functools.partial(self._on_new_process, step)
        traces_left = self._traces_left.get(name, _FIRST_CALLS_TRACED * (len(self._traces_left) < _MAX_STEP_NAMES))
        if traces_left:
            self._traces_left[name] = traces_left - 1
        step.is_traced = traces_left > 0 or run.is_traced
        with self.lock:
            if run.is_open:
                self._open(step, (index, name))
                self.board.open_steps[run.slot] += 1
            else:
                step.is_open = False
        return step

    def close_step(self, step: Account) -> None:
        with self.lock:
            if step.is_open:
                self.settle([step])
                self.board.open_steps[step.run.slot] -= 1
                self._close(step, step.run)

    def close_run(self, run: Account) -> None:
        with self.lock:
            if self.board.open_steps[run.slot]:
                for step in [one for one in self.accounts if one.run is run and one is not run]:
                    self.close_step(step)
            self._close(run, self.left_behind)
            self.ended_runs += 1
            for processes, step in self.spawners.copy().items():
                if not step.run.is_open:
                    del self.spawners[processes]
            self._suspects.discard(run)
            self.board.figures[at.SUSPECTS] = len(self._suspects)

    def meter_this_thread(self) -> ThreadMeter | None:
        """It takes no lock, because the thread that waits for this one to start may hold it."""
        try:
            row = self._free_rows.pop()
        except IndexError:
            return None
        if row >= self.board.figures[at.THREADS_USED]:
            self.board.figures[at.THREADS_USED] = row + 1
        meter = ThreadMeter(self, row)
        self._meters.add(meter)
        return meter

    def forget_thread(self, meter: ThreadMeter) -> None:
        self._meters.remove(meter)
        self.board.thread_id[meter.row] = 0
        self._free_rows.append(meter.row)

    def count(self, account: Account, faults: int, cpu_s: float, kernel_s: float, site: "Site | None") -> None:
        """It takes no lock, because a tracer calls it from the midst of any code."""
        self._counted.append((account, faults, site))
        self._counted_faults += faults
        self._counted_cpu_s += cpu_s
        if cpu_s > _EFFORT_ABOVE_S:
            account.add_effort(cpu_s, kernel_s)

    def settle_if_due(self, last_to_run: Account | None) -> None:
        is_due = self._counted_faults >= _SETTLE_AFTER_FAULTS or self._counted_cpu_s >= _SETTLE_AFTER_CPU_S
        if is_due and self.settle([last_to_run] if last_to_run else []):
            self._on_moved()

    def settle(self, freed_by: Sequence[Account] = ()) -> bool:
        """Shares out the change in the heap, and says whether that was of any size."""
        with self.lock:
            self._counted_faults, self._counted_cpu_s = 0, 0
            if (
                abs(self.read_heap() - self.heap) < _NOTABLE_BYTES
                and resource.getrusage(resource.RUSAGE_SELF).ru_minflt - self._faults < 4 * _SETTLE_AFTER_FAULTS
                and len(self._counted) < _MAX_UNSETTLED
            ):
                return False
            self.read_threads()
            usage, heap = resource.getrusage(resource.RUSAGE_SELF), self.read_heap()
            change, faults, self._faults = heap - self.heap, usage.ru_minflt - self._faults, usage.ru_minflt
            rise_to_top = min(self._highest_since(usage.ru_maxrss) - self.heap, faults * PAGE)
            touched = self._share_out(change, rise_to_top, faults, freed_by)
            self.heap = self.board.figures[at.HEAP] = heap
            has_moved = abs(change) >= _NOTABLE_BYTES or touched >= _HEAVY_BYTES
            self.is_moving |= has_moved
            return has_moved

    def change(self, account: Account, held_before: int) -> None:
        """Call with the lock, after changing what an account holds."""
        if account in self.accounts:
            run = account.run
            run.total += account.held - held_before
            self.board.held[account.slot] = account.held
            self.board.held[run.slot] = run.total

    def note_peaks(self) -> None:
        for account in self.accounts:
            account.peak = max(account.peak, account.total)

    def read_threads(self) -> None:
        frames = _frames_of_other_threads()
        for meter in self._meters.copy():
            if meter.ident == threading.get_ident():
                meter.read(None)
            elif meter.account:
                meter.read_from_outside(frames.get(meter.ident))

    def _on_new_process(self, step: Account, processes: "StepProcesses") -> None:
        self.spawners[processes] = step
        self.has_new_process = True

    def _highest_since(self, highest_kib: int) -> int:
        """One call can allocate and free much before any thread of this process gets to look."""
        figures = self.board.figures
        seen, figures[at.HEAP_SEEN] = figures[at.HEAP_SEEN], 0
        if highest_kib > self._highest_kib and not self._statm.closed:
            in_files = int(read_at_once(self._statm.fileno()).split()[2]) * PAGE
            seen, self._highest_kib = max(seen, highest_kib * 1024 - in_files), highest_kib
        return seen

    def _share_out(self, change: int, rise_to_top: int, faults: int, freed_by: Sequence[Account]) -> int:
        """Returns how much the runs have touched."""
        active = self._take_counted()
        gains = share_rise(change, active, faults)
        touched = sum(gains.values())
        if gains and rise_to_top > max(change, 0) + _HEAVY_BYTES:
            taker = max(gains, key=gains.__getitem__)
            taker.run.peak = max(taker.run.peak, taker.run.total + min(gains[taker], rise_to_top))
        if change > touched:
            taker = self._taker_of_unowned(change - touched)
            gains[taker] = gains.get(taker, 0) + change - touched

        holders = (*self.accounts, self.left_behind, self._nobody)
        holdings = {one: size for one in holders if (size := one.heap + gains.get(one, 0))}
        first = [*freed_by, self.left_behind] if change < 0 else []
        losses = share_fall(touched - change, holdings, first, self._settlements)
        for account in gains.keys() | losses.keys():
            gain, held = gains.get(account, 0), account.held
            net = gain - losses.get(account, 0)
            if gain >= MIB and gain >= 0.9 * touched:
                account.is_churning = net < gain / 2
            if net > 0:
                account.gain(net)
            else:
                account.lose(-net)
            self.change(account, held)
        self.note_peaks()
        for account in active:
            account.faults, account.faults_by_site = 0, {}
        return touched

    def _taker_of_unowned(self, size: int) -> Account:
        """Threads that a native library starts have no owner, but with one run open they can only work for that."""
        is_clear = self._owns_process and size >= MIB and len({account.run for account in self.accounts}) == 1
        return next(reversed(self.accounts)) if is_clear else self._nobody

    def _take_counted(self) -> list[Account]:
        """The accounts whose code has run."""
        self._settlements += 1
        self._nobody.active_in = self._settlements
        active: dict[Account, None] = {}
        while self._counted:
            account, faults, site = self._counted.popleft()
            if faults >= _TRACE_ABOVE_FAULTS:
                self._trace(account)
            if not account.is_open:
                account = account.run if account.run.is_open else self.left_behind
            active[account] = None
            account.faults += faults
            if site:
                account.faults_by_site[site] = account.faults_by_site.get(site, 0) + faults
        for account in active:
            account.active_in = self._settlements
            if account.faults_by_site:
                account.last_site = max(account.faults_by_site, key=account.faults_by_site.__getitem__)
        return list(active)

    def _trace(self, account: Account) -> None:
        account.is_traced = True
        if account.run is not account and len(self._traces_left) < 2 * _MAX_STEP_NAMES:
            self._traces_left[account.name] = _FIRST_CALLS_TRACED

    def _open(self, account: Account, label: str | tuple[int, str]) -> None:
        board = self.board
        self.accounts[account] = None
        slot = account.slot = self._take_slot(is_for_run=account.run is account)
        if slot:
            board.write_label(slot, label)
            board.held[slot] = board.children[slot] = 0
            board.run_slot[slot] = account.run.slot

    def _close(self, account: Account, heir: Account) -> None:
        if account.heap >= _HEAVY_BYTES:
            return_freed_pages()
            self.settle([account])
        if account.held:
            heirs, own = heir.held, account.held
            heir.take_over(account)
            self.change(account, own)
            self.change(heir, heirs)
        account.is_open = False
        del self.accounts[account]
        if account.slot:
            self.board.run_slot[account.slot] = 0
            self._free_slots.append(account.slot)
            self._move_threads(account)

    def _move_threads(self, closed: Account) -> None:
        """A thread that outlives its step or its run must not be taken for the next one to get that slot."""
        closed.slot = 0
        for meter in self._meters.copy():
            if (account := meter.account) and not account.is_open:
                self.board.thread_slot[meter.row] = account.run.slot

    def _take_slot(self, is_for_run: bool) -> int:
        """0 if none is left. Such a step is counted in its run, but cannot be named."""
        if len(self.accounts) >= (SLOTS if is_for_run else SLOTS - _SLOTS_KEPT_FOR_RUNS):
            return 0
        if self._free_slots:
            return self._free_slots.pop()
        self.board.figures[at.SLOTS_USED] += 1
        return self.board.figures[at.SLOTS_USED] - 1


def _frames_of_other_threads() -> dict[int, FrameType]:
    # Some releases of Python deadlock if a garbage collection begins inside this call.
    was_collecting = gc.isenabled()
    gc.disable()
    frames = sys._current_frames()
    if was_collecting:
        gc.enable()
    # This thread's own frame would hold the others in a cycle, with all that they refer to.
    del frames[threading.get_ident()]
    return frames
