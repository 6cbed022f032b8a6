"""Measures a worker's memory by run, and sees to it that the server is told."""

import contextlib
import faulthandler
import marshal
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import TYPE_CHECKING

from .._cgroup import CGROUP_FOLDER, container_limit_mib, read_working_set, working_set_mib
from .._connection import Connection
from .._errors import is_out_of_memory, members_of
from .._values import Json
from . import board as at
from .accounts import Account
from .board import BOARD_BYTES, Board
from .children import Child, measure_children
from .collector import Collector
from .kernel import MIB, heap_in
from .ledger import Ledger
from .native import open_memory_file, read_file_at_once, return_freed_pages
from .reporter import Reporter

if TYPE_CHECKING:
    from .sites import Site

_MOVING_SAMPLE_S = 0.004
_BUSY_SAMPLE_S = 0.02
_RESTING_SAMPLE_S = 0.1
_STILL_AFTER_S = 0.2
_EXAMINE_EVERY_S = 0.5
_REST_AFTER_S = 1
_FASTEST_WRITE_BYTES_PER_S = 20_000 * MIB
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_START_WATCHER = "import sys; sys.path.append(sys.argv[1]); from _memory.watcher import main; main()"


class Gauge:
    """A serverless handler does not own its process, so there it starts no watcher and collects no garbage."""

    def __init__(self, connection: Connection, registered: Json, owns_process: bool) -> None:
        self.wakeup = threading.Event()
        """Set when the next sample should not wait."""
        self._connection = connection
        self._registered = registered
        self._owns_process = owns_process
        self._board_file = open_memory_file(BOARD_BYTES) if owns_process else None
        self._board = Board(-1 if self._board_file is None else self._board_file)
        self._figures = self._board.figures
        self._figures[at.LIMIT_MIB] = registered.get("limitMib") or (owns_process and container_limit_mib()) or 0
        self._ledger = Ledger(self._board, owns_process, self._on_moved)
        self._folder = os.getcwd()
        self._children: list[Child] = []
        self._unowned_sizes: dict[int, int] = {}
        self._pause_s = _BUSY_SAMPLE_S
        self._examine_at = 0.0
        self._examined_size = self._overhead = self._unowned_children = 0
        self._beside_heap = self._tmpfs = self._beside_heap_at_look = 0
        self._looked_at = self._busy_at = self._posted_at = 0.0
        self._refusal: Json | None = None
        self._watcher: socket.socket | None = None
        self._is_watched = False
        self._is_sending = False
        self._collector = Collector(self._ledger, self._ledger.heap)
        self._post_notes()
        self._reporter = Reporter(self._board, os.getpid(), CGROUP_FOLDER)

    def start(self) -> None:
        """Blocks until the watcher is at work. Without a limit there is no kill to be ahead of, and none is started."""
        if self._board_file and self._figures[at.LIMIT_MIB] and not getattr(sys, "frozen", False):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                self._start_watcher(self._board_file)
        if self._board_file:
            os.close(self._board_file)
        return_freed_pages()
        self._ledger.settle()
        # The program may have started a pool before it began to serve.
        self._ledger.has_new_process = self._owns_process
        self._measure_beside_heap(time.monotonic())
        self._overhead = self._beside_heap - self._unowned_beside_heap()
        self._collector = Collector(self._ledger, self._ledger.heap + self._beside_heap)
        self._post_notes()

    def stop(self) -> None:
        with self._ledger.lock:
            if self._watcher:
                faulthandler.unregister(signal.SIGURG)
                self._watcher.close()
            self._reporter.close()
            self._ledger.close()

    def open_run(self, attempt: Json) -> Account:
        run = self._ledger.open_run(attempt["token"], attempt["recordStarts"])
        self._busy_at = time.monotonic()
        if self._figures[at.IS_RESTING]:
            self._figures[at.IS_RESTING] = False
            self._examine_at = 0
            self.wakeup.set()
            self._wake_watcher()
        return run

    def close_run(self, run: Account) -> None:
        self._ledger.close_run(run)
        if self._children and any(child.account and child.account.run is run for child in self._children):
            self._ledger.has_new_process = True
        if run.peak >= MIB:
            self._post_notes()
            self._examine_at = 0
            self.wakeup.set()

    def take_next_sample(self) -> int:
        """Blocks until a sample is due, so it needs a thread of its own. Returns the working set in MiB."""
        self._figures[at.SAMPLER] = threading.get_native_id()
        self._figures[at.SAMPLE_DUE_MS] = int((time.monotonic() + self._pause_s) * 1000)
        if self.wakeup.wait(self._pause_s):
            self.wakeup.clear()
        self._figures[at.SAMPLE_DUE_MS] = int(time.monotonic() * 1000)
        size = read_working_set()[0] if CGROUP_FOLDER else self._ledger.read_heap()
        now, is_calm = time.monotonic(), abs(size - self._examined_size) < MIB // 2
        if not is_calm or self._ledger.has_news or self._ledger.spawners or now >= self._examine_at:
            self._examined_size, self._examine_at = size, now + _EXAMINE_EVERY_S
            self._examine(now)
        return -(-size // MIB) if CGROUP_FOLDER else working_set_mib()

    def _examine(self, now: float) -> None:
        figures, ledger = self._figures, self._ledger
        ledger.settle()
        if self._measure_beside_heap(now):
            ledger.moved_at = time.monotonic()
        # The ledger may also have been settled elsewhere, by code that posted nothing.
        if ledger.moved_at > self._posted_at:
            self._post_notes()
        self._collector.unowned_beside_heap = self._overhead + self._unowned_beside_heap()
        self._collect_if_due()
        ledger.is_moving = now - ledger.moved_at < _STILL_AFTER_S
        if figures[at.CROWDED_ABOVE_MIB]:
            self._registered["crowdedAboveMib"] = figures[at.CROWDED_ABOVE_MIB]
        if not self._is_watched:
            self._report_if_due()
        with ledger.lock:
            if ledger.accounts or ledger.is_moving:
                self._busy_at = now
            figures[at.IS_RESTING] = now - self._busy_at > _REST_AFTER_S
        is_resting = figures[at.IS_RESTING]
        self._pause_s = _MOVING_SAMPLE_S if ledger.is_moving else _RESTING_SAMPLE_S if is_resting else _BUSY_SAMPLE_S

    def report_refusal(self, error: BaseException) -> None:
        """Reports a MemoryError, and blocks until the server has it. Raising here would change how the worker ends."""
        with contextlib.suppress(Exception):
            self._refusal = _refusal_in(error)
            self._ledger.settle()
            self._post_notes()
            self._send(self._reporter.report())

    def _on_moved(self) -> None:
        if self._ledger.moved_at - self._posted_at > _MOVING_SAMPLE_S:
            self._post_notes()
        self._collect_if_due()

    def _collect_if_due(self) -> None:
        if self._owns_process and self._collector.collect_if_due(self._beside_heap):
            self._post_notes()
            self._figures[at.NEWS] += 1
            self._wake_watcher()

    def _measure_beside_heap(self, now: float) -> bool:
        """Measures child processes and tmpfs, and returns whether they have changed."""
        has_moved = False
        if CGROUP_FOLDER:
            before = self._ledger.read_heap()
            total, tmpfs = read_working_set()
            # The kernel's two figures can be compared only if the heap stood still between them.
            if abs(self._ledger.read_heap() - before) < MIB:
                self._beside_heap = max(0, total - before)
            else:
                self._beside_heap += tmpfs - self._tmpfs if abs(tmpfs - self._tmpfs) >= MIB else 0
            has_moved = abs(tmpfs - self._tmpfs) >= MIB and self._share_tmpfs(tmpfs)
        # Scanning all the processes is costly, so that waits for a sign of change, and for a pause since the last scan.
        has_changed = abs(self._beside_heap - self._tmpfs - self._beside_heap_at_look) >= 2 * MIB
        is_stale = now - self._looked_at >= (0.25 if CGROUP_FOLDER else 0.03)
        is_wanted = has_changed or self._ledger.has_new_process or (is_stale and self._has_children())
        if is_wanted and now >= self._looked_at:
            started_s = time.thread_time()
            has_moved = self._look_at_children() or has_moved
            self._looked_at = time.monotonic() + 10 * (time.thread_time() - started_s)
        elif self._children:
            self._note_growth_of_children()
        return has_moved

    def _note_growth_of_children(self) -> None:
        """Checks the known children between full scans, since a child can peak and end between two of those."""
        growth: dict[Account, int] = {}
        for child in self._children[:10]:
            if account := _open_account(child):
                gained = heap_in(read_file_at_once(f"/proc/{child.pid}/statm")) - child.heap
                growth[account.run] = growth.get(account.run, 0) + gained
        for run, gained in growth.items():
            run.peak = max(run.peak, run.total + gained)

    def _unowned_beside_heap(self) -> int:
        with self._ledger.lock:
            return self._unowned_children + max(0, self._tmpfs - sum(one.tmpfs for one in self._ledger.accounts))

    def _has_children(self) -> bool:
        is_any_open = any(step.is_open for step in self._ledger.spawners.values())
        return is_any_open or any(map(_open_account, self._children))

    def _look_at_children(self) -> bool:
        ledger = self._ledger
        ledger.has_new_process, self._beside_heap_at_look = False, self._beside_heap - self._tmpfs
        children = measure_children(ledger.spawners)
        # What a shared pool's worker held before a run began to use it is not that run's. If a step has turned to a
        # pool during this scan, a worker that seemed unowned may already have been working for it.
        before_use, is_outdated = self._unowned_sizes, ledger.has_new_process
        self._unowned_sizes = {
            one.pid: before_use.get(one.pid, 0) if one.account or is_outdated else one.size for one in children
        }
        with ledger.lock:
            sizes = dict.fromkeys(ledger.accounts, 0)
            by_run = dict.fromkeys(ledger.accounts, 0)
            for child in children:
                if account := _open_account(child):
                    added = max(0, child.size - self._unowned_sizes[child.pid]) if child.is_borrowed else child.size
                    sizes[account] += added
                    by_run[account.run] += added
            for account, size in sizes.items():
                held, account.children = account.held, size
                ledger.change(account, held)
                self._board.children[account.slot] = by_run[account]
            ledger.note_peaks()
            before, total = self._board.children[0], sum(child.size for child in children)
            self._board.children[0], self._children = total, children
            self._unowned_children = total - sum(sizes.values())
            if not CGROUP_FOLDER:
                self._beside_heap = self._beside_heap_at_look = total
            self._post_notes()
        return abs(total - before) >= MIB

    def _share_tmpfs(self, tmpfs: int) -> bool:
        """Charges a change in tmpfs by time spent in the kernel, since writing a file causes no page faults."""
        ledger = self._ledger
        with ledger.lock:
            change, self._tmpfs = tmpfs - self._tmpfs, tmpfs
            if change > 0:
                ledger.read_threads()
                writer = max(ledger.accounts, key=lambda account: account.effort, default=None)
                if writer and writer.effort < change / _FASTEST_WRITE_BYTES_PER_S / 10:
                    parents = [account for account in ledger.spawners.values() if account.is_open]
                    writer = parents[0] if len({parent.run for parent in parents}) == 1 else None
            else:
                writer = max(ledger.accounts, key=lambda account: account.tmpfs, default=None)
            if writer:
                held, writer.tmpfs = writer.held, max(0, writer.tmpfs + change)
                ledger.change(writer, held)
                ledger.note_peaks()
        return True

    def _post_notes(self) -> None:
        with self._ledger.lock:
            self._posted_at = time.monotonic()
            processes = [
                (child.pid, account.place, account.run.name, child.command, child.size, child.heap)
                if (account := _open_account(child))
                else (child.pid, 0, None, child.command, child.size, child.heap)
                for child in self._children[:10]
            ]
            notes = {
                "folder": self._folder,
                "base": self._collector.floors[0][1],
                "sites": _largest(list(self._ledger.accounts)),
                "children": self._board.children[0],
                "processes": processes,
                "floors": self._collector.floors,
                "leakSites": _largest([self._collector.leaked]),
                "refusal": self._refusal,
            }
            self._board.write_notes(notes)

    def _start_watcher(self, board_file: int) -> None:
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            setup = {"pid": os.getpid(), "board": board_file, "cgroup": CGROUP_FOLDER}
            ours.sendall(marshal.dumps({**setup, **self._connection.addresses()}))
            subprocess.run(
                [sys.executable, "-I", "-S", "-B", "-c", _START_WATCHER, os.path.dirname(os.path.dirname(__file__))],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[board_file],
                env={**os.environ, "MALLOC_TRIM_THRESHOLD_": "0", "MALLOC_TOP_PAD_": "0"},
                timeout=10,
                check=True,
            )
            ours.setblocking(False)
            # By default this signal does nothing, so it is harmless even if the program takes the handler away.
            faulthandler.register(signal.SIGURG, ours.fileno(), all_threads=False, chain=True)
            self._watcher, self._is_watched = ours, True
            on_failure.pop_all()

    def _wake_watcher(self) -> None:
        try:
            if self._watcher:
                self._watcher.send(b"\n", socket.MSG_NOSIGNAL)
        except OSError as error:
            # If the watcher has been killed, the worker reports for itself.
            self._is_watched = isinstance(error, BlockingIOError)

    def _report_if_due(self) -> None:
        report = None if self._is_sending else self._reporter.look(0)
        if report:
            self._is_sending = True
            threading.Thread(target=self._send, args=(report,), name="berthage-report", daemon=True).start()

    def _send(self, report: Json) -> None:
        answer = self._connection.send_once("memory", report)
        if answer and answer["limitMib"]:
            self._figures[at.LIMIT_MIB] = answer["limitMib"]
            self._figures[at.CROWDED_ABOVE_MIB] = answer["crowdedAboveMib"] or 0
        self._is_sending = False


def _refusal_in(error: BaseException) -> Json:
    token = vars(error).get("_berthage_token")
    while not isinstance(error, MemoryError):
        error = next(filter(is_out_of_memory, members_of(error)))
    message = str(error) or "MemoryError"
    amount = re.search(rf"allocate (\d+\.?\d*) ({'|'.join(_UNITS)})", message)
    mib = amount and float(amount[1]) * 1024.0 ** (_UNITS.index(amount[2]) - 2)
    return {"message": message[:250], "memoryMib": mib, "token": token}


def _open_account(child: Child) -> Account | None:
    """A process that outlives its step is still its run's."""
    account = child.account and (child.account if child.account.is_open else child.account.run)
    return account if account and account.is_open else None


def _largest(accounts: list[Account]) -> list[tuple["Site", int]]:
    sites: dict[Site, int] = {}
    for account in accounts:
        for site, size in account.sites.items():
            sites[site] = sites.get(site, 0) + size
    return sorted(sites.items(), key=lambda entry: -entry[1])[:40]
