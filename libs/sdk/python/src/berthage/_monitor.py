import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ._cgroup import cpu_and_throttled_ms, working_set_mib
from ._connection import Abort, AbortedError, Connection
from ._values import Json

if TYPE_CHECKING:
    from ._memory.gauge import Gauge

_BUSY_SAMPLE_S = 0.02
_IDLE_SAMPLE_S = 0.1
_READ_AT_MOST_EVERY_S = 0.005


class Reading(NamedTuple):
    latest_mib: int
    peak_mib: int
    cpu_ms: float
    throttled_ms: float


class Monitor:
    """Renews the lease and samples memory on threads of its own, so that neither waits for code that does not yield.

    Both callbacks are called on those threads.
    """

    def __init__(
        self,
        connection: Connection,
        registered: Json,
        gauge: "Gauge | None",
        on_directives: Callable[[Json], None],
        on_fatal: Callable[[Exception], None],
    ) -> None:
        self.is_busy = False
        self._connection = connection
        self._registered = registered
        self._on_directives = on_directives
        self._on_fatal = on_fatal
        self._gauge = gauge
        self._stopped = threading.Event()
        self._heartbeat = Abort()
        self._latest_mib = self._peak_mib = self._reported_mib = self._unreported_peak_mib = working_set_mib()
        self._cpu = cpu_and_throttled_ms()
        self._read_at = 0.0
        for work in (self._keep_lease, self._sample):
            threading.Thread(target=work, name="berthage-monitor", daemon=True).start()

    def take_reading(self) -> Reading:
        """Its peak is the highest working set since this was last called."""
        if time.monotonic() - self._read_at >= _READ_AT_MOST_EVERY_S:
            self._read_at = time.monotonic()
            self._latest_mib, self._cpu = working_set_mib(), cpu_and_throttled_ms()
        latest = self._latest_mib
        peak, self._peak_mib = self._peak_mib, latest
        return Reading(latest, max(peak, latest), *self._cpu)

    def stop(self) -> None:
        self._stopped.set()
        if self._gauge:
            self._gauge.wakeup.set()
        self._heartbeat.set()

    def _is_crowded(self, mib: int) -> bool:
        limit: int | None = self._registered["crowdedAboveMib"]
        return limit is not None and mib > limit

    def _sample(self) -> None:
        while not self._stopped.is_set():
            if self._gauge:
                mib = self._latest_mib = self._gauge.take_next_sample()
            else:
                self._stopped.wait(_BUSY_SAMPLE_S if self.is_busy else _IDLE_SAMPLE_S)
                mib = self._latest_mib = working_set_mib()
            self._peak_mib = max(self._peak_mib, mib)
            self._unreported_peak_mib = max(self._unreported_peak_mib, mib)
            # The server gives a crowded worker no runs, so it is told of a change at once.
            if self._is_crowded(mib) != self._is_crowded(self._reported_mib):
                self._heartbeat.set()
        if self._gauge:
            self._gauge.stop()

    def _keep_lease(self) -> None:
        known: Json = {"drain": False, "concurrency": self._registered["concurrency"], "cancel": []}
        # The server answers within a quarter of the lease, which leaves time to try another if this one hangs.
        timeout_s = self._registered["leaseMs"] * 0.4 / 1000
        while not self._stopped.is_set():
            self._reported_mib = self._latest_mib
            self._heartbeat = Abort()
            peak_mib, self._unreported_peak_mib = max(self._unreported_peak_mib, self._reported_mib), 0
            body = {"memoryMib": self._reported_mib, "peakMemoryMib": peak_mib, "known": known}
            try:
                answer = self._connection.send_blocking("heartbeat", body, timeout_s, self._heartbeat)
            except AbortedError:
                # A heartbeat that was cut short may never have arrived.
                self._unreported_peak_mib = max(self._unreported_peak_mib, peak_mib)
                continue
            except Exception as error:
                if not self._stopped.is_set():
                    self._on_fatal(error)
                return
            known = {name: answer[name] for name in known}
            self._on_directives(known)
