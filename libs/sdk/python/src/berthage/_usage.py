from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._memory.kernel import to_mib
from ._monitor import Monitor, Reading
from ._values import Json

if TYPE_CHECKING:
    from ._memory.accounts import Account


def own_usage(run: "Account | None") -> Json:
    return {"ownMemoryMib": to_mib(run.peak)} if run else {}


@dataclass
class _Seen:
    start: Reading
    peak_mib: int
    runs_on_worker: int = 0


class UsageMeter:
    """What the worker used while each attempt was on it."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._open: dict[object, _Seen] = {}
        self._base_mib: int | None = None

    def begin(self, attempts: Sequence[object]) -> None:
        # The peak from before these attempts came is not theirs.
        start = self._read()
        if self._base_mib is None:
            self._base_mib = start.latest_mib
        self._open |= {attempt: _Seen(start, start.latest_mib) for attempt in attempts}
        for seen in self._open.values():
            seen.runs_on_worker = max(seen.runs_on_worker, len(self._open))

    def usage_of(self, attempt: object) -> Json:
        now, seen = self._read(), self._open[attempt]
        return {
            "peakMemoryMib": seen.peak_mib,
            "baseMemoryMib": self._base_mib,
            "runsOnWorker": seen.runs_on_worker,
            "cpuMs": max(0, round(now.cpu_ms - seen.start.cpu_ms)),
            "throttledMs": round(now.throttled_ms - seen.start.throttled_ms),
        }

    def end(self, attempt: object) -> None:
        del self._open[attempt]

    def _read(self) -> Reading:
        reading = self._monitor.take_reading()
        for seen in self._open.values():
            seen.peak_mib = max(seen.peak_mib, reading.peak_mib)
        return reading
