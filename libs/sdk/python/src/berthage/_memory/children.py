"""The memory of the processes that the worker's runs have started."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from .._cgroup import CGROUP_FOLDER
from .._containment.process_table import Process, find_process, list_processes
from .._containment.processes import MARK_VARIABLE, StepProcesses
from .accounts import Account
from .kernel import amounts_in, heap_in, read_file


class Child(NamedTuple):
    pid: int
    account: Account | None
    command: str
    size: int
    heap: int
    is_borrowed: bool
    """Whether it works for a pool that the step uses, and so may hold memory from before that use."""


def measure_children(steps: Mapping[StepProcesses, Account]) -> list[Child]:
    """Lists the child processes, largest first. One that belongs to none of these steps has no account."""
    table = {process.pid: process for process in _candidates() if not process.is_zombie}
    worker = table.get(os.getpid())
    started = {birth: account for step, account in steps.items() for birth in step.births()}
    marks = {f"{MARK_VARIABLE}={step.mark}".encode(): account for step, account in steps.items() if step.mark}
    borrowed = _pool_workers(steps)
    found: dict[int, tuple[bool, Account | None]] = {os.getpid(): (True, None)}

    def find(process: Process | None) -> tuple[bool, Account | None]:
        """Says whether the process descends from the worker, and which account it belongs to."""
        if process is None or worker is None or process.birth < worker.birth:
            return False, None
        if process.pid not in found:
            found[process.pid] = False, None
            is_ours, account = find(table.get(process.parent))
            account = started.get((process.pid, process.birth), borrowed.get(process.pid, account))
            if account is None and not is_ours and marks:
                # A shell may have left it in the background, without its parent.
                variables = read_file(f"/proc/{process.pid}/environ").split(b"\0")
                account = next((marks[one] for one in variables if one in marks), None)
            found[process.pid] = is_ours or account is not None, account
        return found[process.pid]

    def is_borrowed(process: Process | None) -> bool:
        if process is None or process is worker or (process.pid, process.birth) in started:
            return False
        return process.pid in borrowed or (find(process)[0] and is_borrowed(table.get(process.parent)))

    own_command = read_file("/proc/self/cmdline")
    children = [
        Child(process.pid, find(process)[1], *_measure(process.pid, own_command), is_borrowed(process))
        for process in table.values()
        if process is not worker and find(process)[0] and not _borrows_memory(process)
    ]
    return sorted(children, key=lambda child: -child.size)


def _candidates() -> list[Process]:
    if not CGROUP_FOLDER:
        return list_processes()
    pids = read_file(f"{CGROUP_FOLDER}/cgroup.procs").split()
    return [process for pid in pids if (process := find_process(int(pid)))]


def _pool_workers(steps: Mapping[StepProcesses, Account]) -> dict[int, Account | None]:
    """Maps each pool process to its account. A shared pool is charged to a run only while no other run uses it."""
    users: dict[int, Account | None] = {}
    for step, account in steps.items():
        for pool in list(step.borrowed_pools.values()) if account.is_open else ():
            for pid in pool.pids():
                other = users.setdefault(pid, account)
                if other and other.run is not account.run:
                    users[pid] = None
    return users


def _borrows_memory(process: Process) -> bool:
    """Between vfork and exec a child runs in its parent's memory, and /proc shows all that as the child's too."""
    stat = read_file(f"/proc/{process.pid}/stat").rpartition(b") ")[2].split()
    has_not_execed = bool(stat and int(stat[6]) & 0x40)
    return has_not_execed and read_file(f"/proc/{process.pid}/statm") == read_file(f"/proc/{process.parent}/statm")


def _measure(pid: int, own_command: bytes) -> tuple[str, int, int]:
    """The command line, the size and the heap of a process."""
    command = read_file(f"/proc/{pid}/cmdline")
    heap = heap_in(read_file(f"/proc/{pid}/statm"))
    pages = read_file(f"/proc/{pid}/smaps_rollup")
    # A fork of the worker adds only the pages that it has written to. Other processes split the pages that they share.
    name = b"Private_Dirty:" if command == own_command else b"Pss_Anon:"
    size = min(heap, amounts_in(pages, name) * 1024) if name in pages else heap
    # A secret that was cut in two could no longer be masked, so only whole arguments are kept.
    shown = command if len(command) <= 2000 else command[:2000].rpartition(b"\0")[0]
    return shown.replace(b"\0", b" ").decode(errors="replace").strip(), size, heap
