import os
import re
import signal
import sys

from ._output import flush_output

_MIB = 1024 * 1024
_FOLDER = os.environ.get("BERTHAGE_CGROUP_DIR")
_CPU_FOLDER = os.environ.get("BERTHAGE_CPU_CGROUP_DIR")

HAS_OWN_CGROUP = bool(_FOLDER)


def _open_first(*paths: str) -> int | None:
    for path in paths:
        try:
            return os.open(path, os.O_RDONLY)
        except OSError:
            continue
    return None


_stat = _open_first(f"{_FOLDER}/memory.stat") if _FOLDER else None
_kills = _open_first(f"{_FOLDER}/memory.oom_control", f"{_FOLDER}/memory.events") if _FOLDER else None
_cpu_stat = _open_first(f"{_CPU_FOLDER}/cpu.stat") if _CPU_FOLDER else None


def working_set_mib() -> int:
    """Children and tmpfs count, and page cache does not. With no cgroup, this process's resident size stands in."""
    if _stat is None:
        return -(-_resident_bytes() // _MIB)
    amounts = re.findall(rb"^(?:rss|anon|shmem) (\d+)", os.pread(_stat, 8192, 0), re.MULTILINE)
    return -(-sum(map(int, amounts)) // _MIB)


def _resident_bytes() -> int:
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    # Elsewhere the standard library knows only the peak, which would keep a worker crowded for ever.
    return 0


def cpu_and_throttled_ms() -> tuple[float, float]:
    """Totals since the worker started. The `cpu.stat` of cgroup v1 has the throttling, in nanoseconds, and no usage."""
    lines = [] if _cpu_stat is None else os.pread(_cpu_stat, 8192, 0).splitlines()
    stat = {name: int(value) for name, value in map(bytes.split, lines)}
    cpu_ms = stat[b"usage_usec"] / 1000 if b"usage_usec" in stat else sum(os.times()[:4]) * 1000
    return cpu_ms, stat.get(b"throttled_usec", 0) / 1000 + stat.get(b"throttled_time", 0) / 1e6


def die_if_a_child_was_killed() -> None:
    """When the kernel kills a child for memory, the tool that started it sees only a failed command.

    Recording that would pass the kill off as the tool's own error, so the worker ends instead.
    """
    if _kills is not None and re.search(rb"^oom_kill [1-9]", os.pread(_kills, 8192, 0), re.MULTILINE):
        flush_output()
        os.kill(os.getpid(), signal.SIGKILL)
