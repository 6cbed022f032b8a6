import asyncio
import contextlib
import contextvars
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ._threads import spawn
from ._values import Json

if TYPE_CHECKING:
    from ._execution.live_output import LiveOutput

# Requests are kept small, so that the server turns to other runs' steps between them.
_MAX_WRITES = 20
_MAX_BYTES = 256 * 1024


class OutputSender:
    """Sends the live output of all of a worker's runs, with one request in flight.

    The runs take turns, at the pace that the server asks for, except that a step which has ended does not wait for its
    turn.
    """

    def __init__(self, registered: Json, send: Callable[[Json], Awaitable[Json]]) -> None:
        self.is_offered = "emit" in registered.get("features", [])
        self.max_bytes_per_run: float = registered.get("maxLiveOutputBytes", float("inf"))
        self._send = send
        self._queue: dict[LiveOutput, None] = {}
        self._next_turn_at = 0.0
        self._is_busy = False
        self._pause_is_over = asyncio.Event()

    def add(self, output: "LiveOutput") -> None:
        self._queue[output] = None
        if output.is_awaited:
            self._pause_is_over.set()
        if not self._is_busy:
            self._is_busy = True
            # It serves every run, so it must not belong to the one that happens to start it.
            contextvars.Context().run(spawn, self._drain())

    async def _drain(self) -> None:
        while self._queue:
            now = time.monotonic()
            is_turn = now >= self._next_turn_at
            if due := [output for output in self._queue if is_turn or output.is_awaited]:
                count, pause_ms = await self._send_first_of(due)
                # The pause is for a whole round of the runs, and this request was a part of one.
                if is_turn:
                    self._next_turn_at = now + pause_ms / 1000 * count / len(due)
            else:
                self._pause_is_over.clear()
                timer = asyncio.get_running_loop().call_later(self._next_turn_at - now, self._pause_is_over.set)
                await self._pause_is_over.wait()
                timer.cancel()
        self._is_busy = False

    async def _send_first_of(self, due: list["LiveOutput"]) -> tuple[int, int]:
        """Returns the number of runs that it sent for, and the pause that the server asks for."""
        batches = []
        room = _MAX_BYTES
        for output in due[:_MAX_WRITES]:
            if room <= 0:
                break
            batch = output.take(room)
            room -= batch.size
            batches.append((output, batch))
            del self._queue[output]
            if not output.is_empty:
                self._queue[output] = None
        if starts := [start for _, batch in batches for start in batch.step_starts if not start.done()]:
            await asyncio.wait(starts)
        pause_ms = 0
        if writes := [batch.write for _, batch in batches if batch.write["entries"]]:
            # During an upgrade, a server that takes no live output may be the one that answers.
            with contextlib.suppress(Exception):
                pause_ms = (await self._send({"writes": writes}))["pauseMs"]
        for output, batch in batches:
            output.on_sent(batch)
        return len(batches), pause_ms
