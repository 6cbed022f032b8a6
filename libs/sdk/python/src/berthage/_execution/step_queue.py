import asyncio
from collections import deque
from collections.abc import Callable

from .step import Step

_STALL_S = 60.0


class StepQueue:
    """Starts steps in the order in which they were called, and keeps to a limit on how many are open."""

    def __init__(self, count_open: Callable[[], int], start: Callable[[Step], bool]) -> None:
        """`start` returns False for a step that is no longer wanted."""
        self._most_open = float("inf")
        self._count_open = count_open
        self._start = start
        self._waiting: deque[Step] = deque()
        self._stall: asyncio.TimerHandle | None = None

    def limit_to(self, most_open: int | None) -> None:
        self._most_open = min(self._most_open, most_open or self._most_open)

    def add(self, step: Step) -> None:
        self._waiting.append(step)
        self._advance()

    def on_room(self) -> None:
        """Call this when a step has ended, or has been abandoned."""
        self._stop_timer()
        self._advance()

    def close(self) -> None:
        self._waiting.clear()
        self._stop_timer()

    def _advance(self) -> None:
        while self._waiting and self._count_open() < self._most_open:
            self._start(self._waiting.popleft())
        if self._waiting and not self._stall:
            self._stall = asyncio.get_running_loop().call_later(_STALL_S, self._start_another)

    def _start_another(self) -> None:
        """Starts one step past the limit. The open ones may be waiting for it, as a consumer waits for its producer."""
        while self._waiting and not self._start(self._waiting.popleft()):
            pass
        self.on_room()

    def _stop_timer(self) -> None:
        if self._stall:
            self._stall.cancel()
            self._stall = None
