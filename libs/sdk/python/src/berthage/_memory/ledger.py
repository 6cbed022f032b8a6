"""Keeps an account of the worker's heap for each open run and step."""

import gc
import os
import resource
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING

from . import board as at
from .accounts import Account, Rise, share_fall, share_rise
from .board import NAME_NUMBERS, SLOTS, THREADS, Board, place_of
from .kernel import MIB, PAGE, heap_in
from .native import read_at_once, return_freed_pages
from .thread_meter import ThreadMeter

if TYPE_CHECKING:
    from .._containment.processes import StepProcesses
    from .sites import Site

_SETTLE_AFTER_FAULTS = MIB // PAGE
# Several MiB of huge pages can come in this time, and a later settlement could not tell whose they are.
_SETTLE_AFTER_CPU_S = 0.001
_NOTABLE_BYTES = MIB // 2
_TRACE_ABOVE_FAULTS = 64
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
        self.moved_at = 0.0
        self.accounts: dict[Account, None] = {}
        self.left_behind = Account(self)
        """What ended runs held, until a garbage collection shows whether it stays."""
        self.ended_runs = 0
        self.spawners: dict[StepProcesses, Account] = {}
        """The steps of open runs that have started processes."""
        self.has_new_process = False
        self._nobody = Account(self)
        self._settlements = 0
        self._owns_process = owns_process
        self._on_moved = on_moved
        self._statm = open("/proc/self/statm", "rb", buffering=0)  # noqa: SIM115
        self.heap = board.figures[at.HEAP] = self.read_heap()
        usage = resource.getrusage(resource.RUSAGE_SELF)
        self._faults, self._highest_kib = usage.ru_minflt, usage.ru_maxrss
        self._counted: deque[tuple[Account, int, float, float, Site | None]] = deque()
        self._counted_faults = 0
        self._counted_cpu_s = 0.0
        self._suspects: set[Account] = set()
        self._active: dict[Account, None] = {}
        self._runs_with_steps: set[Account] = set()
        self._name_numbers: dict[str, int] = {}
        self._names_seen = 0
        self._traces_left: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._free_rows = list(range(THREADS - 1, 0, -1))
        board.figures[at.SLOTS_USED] = board.figures[at.THREADS_USED] = 1
        self.pid = os.getpid()
        self.loop_meter = ThreadMeter(self, 0, is_new_thread=False)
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
            self._enter(run)
        return run

    def open_step(self, run: Account, index: int, name: str) -> Account:
        """Most steps never hold anything, so a step is entered in the ledger only once it is seen to be at work."""
        number = self._name_numbers.get(name) or self._number_name(name)
        step = Account(self, name, place_of(run.slot, index, number), run)
        if name in self._traces_left or run.is_traced:
            step.is_traced = True
            if (left := self._traces_left.pop(name, 0)) > 1:
                self._traces_left[name] = left - 1
        self.board.open_steps[run.slot] += 1
        return step

    def close_step(self, step: Account) -> None:
        self.board.open_steps[step.run.slot] -= 1
        if not self._counted and not self.is_moving:
            step.is_open = False
        if step.is_open or step in self.accounts:
            with self.lock:
                self.settle([step])
                self._close(step, step.run)

    def close_run(self, run: Account) -> None:
        with self.lock:
            if run in self._runs_with_steps:
                self._runs_with_steps.remove(run)
                for step in [one for one in self.accounts if one.run is run and one is not run]:
                    self._close(step, run)
            self._close(run, self.left_behind)
            self.ended_runs += 1
            if self.spawners:
                self.spawners = {one: step for one, step in self.spawners.items() if step.run.is_open}
            if run in self._suspects:
                self._suspects.remove(run)
                self.board.figures[at.SUSPECTS] = len(self._suspects)

    def note_process(self, processes: "StepProcesses", step: Account) -> None:
        with self.lock:
            self._holder_for(step)
            self.spawners = {**self.spawners, processes: step}
            self.has_new_process = True

    def meter_this_thread(self, is_new: bool) -> ThreadMeter | None:
        """This takes no lock, because the thread that waits for this one to start may hold it."""
        try:
            row = self._free_rows.pop()
        except IndexError:
            return None
        if row >= self.board.figures[at.THREADS_USED]:
            self.board.figures[at.THREADS_USED] = row + 1
        meter = ThreadMeter(self, row, is_new)
        self._meters.add(meter)
        return meter

    def forget_thread(self, meter: ThreadMeter) -> None:
        self._meters.remove(meter)
        self.board.thread_id[meter.row] = 0
        self._free_rows.append(meter.row)

    @property
    def has_news(self) -> bool:
        return self.is_moving or self.has_new_process or bool(self._counted)

    def count(self, account: Account, faults: int, cpu_s: float, kernel_s: float, site: "Site | None") -> None:
        """This takes no lock, because a tracer calls it in the middle of any code."""
        self._counted.append((account, faults, cpu_s, kernel_s, site))
        self._counted_faults += faults
        self._counted_cpu_s += cpu_s

    def settle_if_due(self, last_to_run: Account | None) -> None:
        is_due = self._counted_faults >= _SETTLE_AFTER_FAULTS or self._counted_cpu_s >= _SETTLE_AFTER_CPU_S
        if is_due and self.settle([last_to_run] if last_to_run else []):
            self._on_moved()

    def settle(self, freed_by: Sequence[Account] = ()) -> bool:
        """Shares out the change in the heap among the accounts, and says whether it was large enough to matter."""
        with self.lock:
            self._counted_faults, self._counted_cpu_s = 0, 0
            figures, heap = self.board.figures, self.read_heap()
            if (
                abs(heap - self.heap) < _NOTABLE_BYTES
                and figures[at.HEAP_SEEN] - self.heap < _HEAVY_BYTES
                and resource.getrusage(resource.RUSAGE_SELF).ru_minflt - self._faults < 4 * _SETTLE_AFTER_FAULTS
            ):
                self._take_counted(is_heap_still=True)
                return False
            # A thread that needs no GIL goes on filling memory during the reading, and far ahead of it if this thread
            # loses its CPU. The faults would then no longer say whose that memory is.
            for _ in range(3):
                self.read_threads()
                usage, before, heap = resource.getrusage(resource.RUSAGE_SELF), heap, self.read_heap()
                if heap - before < _HEAVY_BYTES:
                    break
            change, faults, self._faults = heap - self.heap, usage.ru_minflt - self._faults, usage.ru_minflt
            rise = Rise(change, faults, during_reading=max(0, heap - before))
            self._note_passed_peak(rise._replace(size=self._rise_to_top(usage.ru_maxrss, faults)), change)
            touched = self._share_out(rise, freed_by)
            self.heap = figures[at.HEAP] = heap
            has_moved = abs(change) >= _NOTABLE_BYTES or touched >= _HEAVY_BYTES
            if has_moved:
                self.is_moving, self.moved_at = True, time.monotonic()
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
            else:
                meter.read_from_outside(frames.get(meter.ident))
        self._take_counted()

    def _rise_to_top(self, highest_kib: int, faults: int) -> int:
        """How far the heap has been above its last reading, as the watcher and the kernel's own record have it."""
        figures = self.board.figures
        rise, figures[at.HEAP_SEEN] = figures[at.HEAP_SEEN] - self.heap, 0
        if highest_kib > self._highest_kib and not self._statm.closed:
            in_files = int(read_at_once(self._statm.fileno()).split()[2]) * PAGE
            # The record may include a file that is no longer mapped, so it is believed only for a page a fault.
            rise = max(rise, min(highest_kib * 1024 - in_files - self.heap, faults * PAGE))
            self._highest_kib = highest_kib
        return rise

    def _note_passed_peak(self, to_top: Rise, change: int) -> None:
        """One call can allocate and free much before any thread looks."""
        if to_top.size > max(change, 0) + _HEAVY_BYTES and (gains := share_rise(to_top, self._active)):
            taker = max(gains, key=gains.__getitem__)
            taker.run.peak = max(taker.run.peak, taker.run.total + min(gains[taker], to_top.size))

    def _share_out(self, rise: Rise, freed_by: Sequence[Account]) -> int:
        """Returns how much the runs have touched."""
        active, self._active = list(self._active), {}
        self._nobody.active_in = self._settlements
        gains, change = share_rise(rise, active), rise.size
        touched = sum(gains.values())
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
            account.faults, account.faulting_s, account.faults_by_site = 0, 0, {}
        self._settlements += 1
        return touched

    def _taker_of_unowned(self, size: int) -> Account:
        """Memory from a native library's threads has no owner, but if only one run is open, it is that run's."""
        is_clear = self._owns_process and size >= MIB and len({account.run for account in self.accounts}) == 1
        return next(reversed(self.accounts)) if is_clear else self._nobody

    def _take_counted(self, is_heap_still: bool = False) -> None:
        while self._counted:
            counted, faults, cpu_s, kernel_s, site = self._counted.popleft()
            if faults >= _TRACE_ABOVE_FAULTS and counted.place:
                counted.is_traced = True
                if counted.run is not counted:
                    self._traces_left[counted.name] = _FIRST_CALLS_TRACED
            account = self._holder_for(counted)
            self._active[account] = None
            account.active_in = self._settlements
            account.faults += faults
            account.faulting_s += cpu_s + kernel_s if faults and not is_heap_still else 0
            account.add_effort(cpu_s, kernel_s)
            if site:
                account.faults_by_site[site] = account.faults_by_site.get(site, 0) + faults
                account.last_site = max(account.faults_by_site, key=account.faults_by_site.__getitem__)

    def _holder_for(self, account: Account) -> Account:
        """The account to charge. What a finished step still does is charged to its run."""
        if not account.run.is_open:
            return self.left_behind
        if account.is_open and account not in self.accounts:
            self._runs_with_steps.add(account.run)
            self._enter(account)
            # A step that holds nothing is closed without the lock.
            if not account.is_open:
                self._close(account, account.run)
        return account if account.is_open else account.run

    def _number_name(self, name: str) -> int:
        if len(self._name_numbers) >= _MAX_STEP_NAMES:
            self._name_numbers.clear()
            self._traces_left.clear()
        self._names_seen += 1
        number = self._name_numbers[name] = self._names_seen % NAME_NUMBERS
        self.board.write_name(number, name)
        # A workflow that makes up a name for each step must not have them all traced.
        if self._names_seen < _MAX_STEP_NAMES:
            self._traces_left[name] = _FIRST_CALLS_TRACED
        return number

    def _enter(self, account: Account) -> None:
        board, is_run = self.board, account.run is account
        self.accounts[account] = None
        slot = account.slot = self._take_slot(is_run)
        if is_run:
            account.place = place_of(slot)
        if slot:
            board.write_label(slot, account.name)
            board.held[slot] = board.children[slot] = board.open_steps[slot] = 0
            board.place[slot] = account.place

    def _close(self, account: Account, heir: Account) -> None:
        if account.heap >= _HEAVY_BYTES:
            return_freed_pages()
            self.settle([account])
        if account.heap or account.tmpfs or account.children:
            heirs, own = heir.held, account.held
            heir.take_over(account)
            self.change(account, own)
            self.change(heir, heirs)
        if account.faults:
            self._active[heir], heir.last_site = None, account.last_site or heir.last_site
            heir.faults, account.faults = heir.faults + account.faults, 0
            heir.faulting_s += account.faulting_s
        account.is_open = False
        self.accounts.pop(account, None)
        self._active.pop(account, None)
        if account.slot:
            self.board.place[account.slot] = 0
            self._free_slots.append(account.slot)
            account.slot = 0
        # A thread that outlives its run must not be taken for the next run to get that slot.
        for meter in self._meters.copy() if len(self._meters) > 1 else ():
            if (worked_for := meter.account) and account in (worked_for, worked_for.run):
                self.board.thread_place[meter.row] = worked_for.run.slot

    def _take_slot(self, is_for_run: bool) -> int:
        """Gives a free slot, or 0 if none is left. A step without a slot is counted in its run, but cannot be named."""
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
