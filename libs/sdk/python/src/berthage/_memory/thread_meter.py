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

# No more than a MiB or two can be touched in this time, so shorter turns are counted together.
_READ_AFTER_S = 0.0003
_TRACE_READ_AFTER_S = 0.00003
_TRACED_EVENTS = 300
_NOTABLE_FAULTS = 16


class ThreadMeter:
    """Made on the thread that it measures."""

    def __init__(self, ledger: "Ledger", row: int) -> None:
        self.row = row
        self.account: Account | None = None
        self.ident = threading.get_ident()
        self._ledger = ledger
        self._board = ledger.board
        self._id = threading.get_native_id()
        self._clock = time.pthread_getcpuclockid(self.ident)
        usage = resource.getrusage(resource.RUSAGE_THREAD)
        self._faults, self._cpu_s, self._kernel_s = usage.ru_minflt, usage.ru_utime + usage.ru_stime, usage.ru_stime
        self._read_at = self._traced_at = perf_counter()
        self._events_left = 0
        self._is_tracing = False
        self._board.thread_faults[row] = self._faults
        self._board.thread_id[row] = self._id

    def close(self) -> None:
        if os.getpid() == self._ledger.pid:
            self.switch(None)
            self._ledger.forget_thread(self)

    def switch(self, account: Account | None) -> None:
        """Says whose code the thread runs from now on."""
        if self._is_tracing:
            self._stop_tracing()
        if perf_counter() - self._read_at > _READ_AFTER_S or self._ledger.is_moving:
            self.read(None)
            self._ledger.settle_if_due(self.account)
        self.account = account
        self._board.thread_slot[self.row] = (account.slot or account.run.slot) if account else 0
        if account and account.is_traced and sys.getprofile() is None:
            self._events_left, self._is_tracing = _TRACED_EVENTS, True
            sys.setprofile(self._on_event)

    def read(self, frame: FrameType | None) -> int:
        """On the thread itself. Returns the number of new faults."""
        usage = resource.getrusage(resource.RUSAGE_THREAD)
        self._read_at = perf_counter()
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
        # Two threads can get here at once, and the one with the older reading must add nothing.
        new, self._faults = faults - self._faults, faults if faults > self._faults else self._faults
        spent_s, self._cpu_s = cpu_s - self._cpu_s, cpu_s if cpu_s > self._cpu_s else self._cpu_s
        in_kernel_s, self._kernel_s = kernel_s - self._kernel_s, max(kernel_s, self._kernel_s)
        self._board.thread_faults[self.row] = self._faults
        account = self.account
        if account:
            site = site_in(_stack_from(frame)) if frame and new > 0 else None
            self._ledger.count(account, max(0, new), max(0, spent_s), max(0, in_kernel_s), site)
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
        self._is_tracing = False
        if sys.getprofile() == self._on_event:
            sys.setprofile(None)


def _stack_from(frame: FrameType | None) -> Iterator["Site"]:
    while frame:
        yield frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno or 0
        frame = frame.f_back
