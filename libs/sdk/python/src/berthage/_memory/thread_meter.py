"""Counts the pages that a thread touches for the first time, and notes for whom and in which function."""

import os
import resource
import sys
import threading
import time
from collections.abc import Iterator
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING

from .accounts import Account
from .kernel import activity_in
from .native import read_file_at_once
from .sites import site_in

if TYPE_CHECKING:
    from .ledger import Ledger
    from .sites import Site

# Hardly a MiB can be touched in this time, so a shorter turn is looked into only while memory is on the move.
_LONG_TURN_S = 0.00025
_TRACE_READ_AFTER_S = 0.00003
_TRACED_EVENTS = 300
_NOTABLE_FAULTS = 24
_NOTABLE_CPU_S = 0.002


class ThreadMeter:
    """Counts one thread's page faults. It must be created on that thread."""

    account: Account | None = None
    # A new thread's counts start from nothing.
    _faults = _events_left = 0
    _cpu_s = _kernel_s = _entered_at = _traced_at = 0.0
    _is_exact = _is_tracing = False

    def __init__(self, ledger: "Ledger", row: int, is_new_thread: bool) -> None:
        self.row = row
        self.ident = threading.get_ident()
        self._ledger = ledger
        self._board = ledger.board
        self._places = ledger.board.thread_place
        self._id = threading.get_native_id()
        self._clock = time.pthread_getcpuclockid(self.ident)
        self._board.thread_faults[row] = 0
        if not is_new_thread:
            self.read(None)
        self._board.thread_id[row] = self._id

    def close(self) -> None:
        if os.getpid() == self._ledger.pid:
            self.leave()
            self._ledger.forget_thread(self)

    def enter(self, account: Account) -> None:
        """The thread begins a turn of that account's code. This and `leave` run for every callback of every run."""
        if self._ledger.is_moving or account.is_traced:
            self._watch_closely(account)
        self.account = account
        self._places[self.row] = account.place
        self._entered_at = perf_counter()

    def leave(self) -> None:
        if self._is_exact or perf_counter() - self._entered_at > _LONG_TURN_S:
            self._is_exact = False
            self._stop_tracing()
            self.read(None)
            self._ledger.settle_if_due(self.account)
        self.account = None
        self._places[self.row] = 0

    def _watch_closely(self, account: Account) -> None:
        self.read(None)
        self._is_exact = True
        if account.is_traced and sys.getprofile() is None:
            self._events_left, self._is_tracing = _TRACED_EVENTS, True
            sys.setprofile(self._on_event)

    def read(self, frame: FrameType | None) -> int:
        """Returns the number of new faults. It must be called on the thread that it measures."""
        usage = resource.getrusage(resource.RUSAGE_THREAD)
        return self._count(usage.ru_minflt, usage.ru_utime + usage.ru_stime, usage.ru_stime, frame)

    def read_from_outside(self, frame: FrameType | None) -> None:
        try:
            cpu_s = time.clock_gettime(self._clock)
        except OSError:
            # The thread has just ended.
            return
        if cpu_s - self._cpu_s > _TRACE_READ_AFTER_S:
            _, faults, kernel_s = activity_in(read_file_at_once(f"/proc/self/task/{self._id}/stat"))
            self._count(faults, cpu_s, kernel_s, frame)

    def _count(self, faults: int, cpu_s: float, kernel_s: float, frame: FrameType | None) -> int:
        # The slow part comes first. A settlement would miss faults that have been taken here but not yet handed in.
        site = site_in(_stack_from(frame)) if frame and self.account and faults > self._faults else None
        # Two threads can get here at once, and the one with the older reading must add nothing.
        new, self._faults = faults - self._faults, faults if faults > self._faults else self._faults
        spent_s, self._cpu_s = cpu_s - self._cpu_s, cpu_s
        in_kernel_s, self._kernel_s = kernel_s - self._kernel_s, kernel_s
        self._board.thread_faults[self.row] = self._faults
        # The time since the last reading may include other turns.
        account, spent_s = self.account, max(0, min(spent_s, perf_counter() - self._entered_at))
        if account and (self._is_exact or frame or new >= _NOTABLE_FAULTS or spent_s > _NOTABLE_CPU_S):
            self._ledger.count(account, max(0, new), spent_s, max(0, min(in_kernel_s, spent_s)), site)
        return new

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        """A sampler gets the GIL only between calls, and hardly ever inside a short turn of the event loop.

        So a step that may be heavy is traced for its first few calls, and for as long as they keep allocating.
        """
        try:
            self._events_left -= 1
            if perf_counter() - self._traced_at > _TRACE_READ_AFTER_S or self._events_left <= 0:
                if os.getpid() != self._ledger.pid:
                    self._events_left = 0
                elif self.read(frame.f_back if event == "call" else frame) >= _NOTABLE_FAULTS:
                    self._events_left = _TRACED_EVENTS
                self._traced_at = perf_counter()
            if self._events_left <= 0:
                self._stop_tracing()
        except RecursionError:
            # The traced code is at the limit of its depth, and this call must not be what takes it past.
            self._events_left = 0

    def _stop_tracing(self) -> None:
        if self._is_tracing and sys.getprofile() == self._on_event:
            sys.setprofile(None)
        self._is_tracing = False


def _stack_from(frame: FrameType | None) -> Iterator["Site"]:
    while frame:
        yield frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno or 0
        frame = frame.f_back
