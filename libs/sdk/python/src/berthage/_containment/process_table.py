"""What Linux's /proc says of the running processes. Elsewhere it finds none."""

import os
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    birth: int
    """Tells the process from a later one that is given the same pid."""
    is_zombie: bool


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def find_process(pid: int) -> Process | None:
    # The program's name comes first, in brackets, and may itself hold spaces and brackets.
    fields = _read(pid, "stat").rpartition(b") ")[2].split()
    return Process(pid, int(fields[1]), int(fields[2]), int(fields[19]), fields[0] == b"Z") if fields else None


def list_processes() -> list[Process]:
    names = os.listdir("/proc") if os.path.isdir("/proc") else []
    return [process for name in names if name.isdigit() and (process := find_process(int(name)))]


def is_alive(process: Process) -> bool:
    now = find_process(process.pid)
    return now is not None and now.birth == process.birth and not now.is_zombie


def was_started_with(process: Process, name: str, value: str) -> bool:
    return f"{name}={value}".encode() in _read(process.pid, "environ").split(b"\0")
