import os
import signal
import sys

from ._memory.kernel import MIB, has_killed, read_file, working_set_in
from ._output import flush_output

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

CGROUP_FOLDER = None if _stat is None else _FOLDER


def working_set_mib() -> int:
    """Children and tmpfs count, and page cache does not. With no cgroup, this process's resident size stands in."""
    if _stat is None:
        return -(-_resident_bytes() // MIB)
    return -(-read_working_set()[0] // MIB)


def read_working_set() -> tuple[int, int]:
    """The bytes of the worker's own cgroup, and how many of them are tmpfs."""
    return (0, 0) if _stat is None else working_set_in(os.pread(_stat, 8192, 0))


def container_limit_mib() -> int | None:
    """The limit of a worker with no size. Inside a container, the root of the cgroup tree is the container's own."""
    folders = [_FOLDER] if _FOLDER else ["/sys/fs/cgroup", "/sys/fs/cgroup/memory"]
    limits = [read_file(f"{one}/{name}").strip() for one in folders for name in ("memory.max", "memory.limit_in_bytes")]
    # For no limit, v2 says "max" and v1 gives a number near 2**63.
    return next((int(limit) // MIB for limit in limits if limit.isdigit() and int(limit) < 2**50), None)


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
    if _kills is not None and has_killed(os.pread(_kills, 8192, 0)):
        flush_output()
        os.kill(os.getpid(), signal.SIGKILL)
