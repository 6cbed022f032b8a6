"""What Linux says of a process's memory."""

import os

MIB = 1024 * 1024
PAGE = os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 4096


def to_mib(size: float) -> int:
    return max(0, round(size / MIB))


def read_file(path: str) -> bytes:
    """Reads a file of /proc or of a cgroup. It gives no bytes if the process or the thread has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def heap_in(statm: bytes) -> int:
    """The resident bytes that belong to no file, which are all that a program has allocated and touched."""
    fields = statm.split()
    return (int(fields[1]) - int(fields[2])) * PAGE if fields else 0


def activity_in(stat: bytes) -> tuple[bool, int, float]:
    """Whether a thread can run, how many pages it has touched for the first time, and its seconds in the kernel."""
    fields = stat.rpartition(b") ")[2].split()
    return (fields[0] == b"R", int(fields[7]), int(fields[12]) / 100) if fields else (False, 0, 0)


def amounts_in(table: bytes, *names: bytes) -> int:
    """Adds up the lines with these names in a table such as `memory.stat`."""
    lines = b"\n" + table
    starts = [at for name in names if (at := lines.find(b"\n" + name + b" ")) >= 0]
    return sum(int(lines[at : at + 80].split(None, 2)[1]) for at in starts)


def working_set_in(memory_stat: bytes) -> tuple[int, int]:
    """A cgroup's working set, and the part of it that is tmpfs."""
    tmpfs = amounts_in(memory_stat, b"shmem")
    return amounts_in(memory_stat, b"rss", b"anon") + tmpfs, tmpfs


def has_killed(events: bytes) -> bool:
    """Whether `memory.events`, or v1's `memory.oom_control`, counts a kill."""
    return amounts_in(events, b"oom_kill") > 0
