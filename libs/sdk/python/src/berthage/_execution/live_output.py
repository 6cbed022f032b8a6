import asyncio
import contextvars
import threading
from collections import deque
from typing import Any, NamedTuple

from .._output_sender import OutputSender
from .._threads import call_on
from .._values import Json, Limits

# The server counts at least this much for a chunk, beside its value.
_BYTES_PER_ENTRY = 30


class OutputBatch(NamedTuple):
    write: Json
    size: int
    step_starts: "set[asyncio.Future[Any]]"
    """The commits of the steps' starts. The server can note that a step has emitted only if it has that step."""


class LiveOutput:
    """What the steps of one attempt have emitted and the server does not have yet."""

    def __init__(self, token: str, limits: Limits, sender: OutputSender) -> None:
        self.limits = limits
        self._token = token
        self._sender = sender
        self._loop = asyncio.get_running_loop()
        # A plain function emits from a thread of its own.
        self._lock = threading.RLock()
        self._entries: deque[tuple[int, str | None]] = deque()
        self._step_starts: set[asyncio.Future[Any]] = set()
        self._sequence = self._emitted_bytes = self._added_count = self._sent_count = 0
        self._waiters: dict[asyncio.Future[None], int] = {}
        self._is_open = sender.is_offered

    @property
    def is_empty(self) -> bool:
        return not self._entries

    @property
    def is_awaited(self) -> bool:
        return bool(self._waiters)

    def add(self, index: int, value: str | None, step_start: "asyncio.Future[Any]") -> bool:
        """Adds a chunk, or with no value a reset, and says whether it will be sent. Any thread may call this."""
        with self._lock:
            # The server is sure to have truncated the output by then.
            if not self._is_open or (value is not None and self._emitted_bytes > self._sender.max_bytes_per_run):
                return False
            self._emitted_bytes += _BYTES_PER_ENTRY + len(value or "")
            self._added_count += 1
            self._step_starts.add(step_start)
            self._entries.append((index, value))
            if len(self._entries) == 1:
                contextvars.Context().run(call_on, self._loop, self._sender.add, self)
            return True

    async def flush(self) -> None:
        """Returns when the server has all that was added so far."""
        if not self._is_open or self._sent_count == self._added_count:
            return
        sent = self._loop.create_future()
        self._waiters[sent] = self._added_count
        if self._entries:
            self._sender.add(self)
        await sent

    def take(self, max_bytes: int) -> OutputBatch:
        """The oldest entries, up to the one that passes `max_bytes`."""
        entries: list[Json] = []
        size = 0
        with self._lock:
            while self._entries and size < max_bytes:
                index, value = self._entries.popleft()
                entries.append({"index": index} if value is None else {"index": index, "value": value})
                size += _BYTES_PER_ENTRY + len(value or "")
            starts, self._step_starts = self._step_starts, set()
        self._sequence += 1
        return OutputBatch({"token": self._token, "sequence": self._sequence, "entries": entries}, size, starts)

    def on_sent(self, batch: OutputBatch) -> None:
        self._sent_count += len(batch.write["entries"])
        self._release(self._sent_count)

    def close(self) -> None:
        """Drops what is unsent, since the server takes nothing more for an attempt that has ended."""
        with self._lock:
            self._is_open = False
            self._entries.clear()
            self._step_starts.clear()
        self._release(self._added_count)

    def _release(self, sent_count: int) -> None:
        for sent in [sent for sent, count in self._waiters.items() if count <= sent_count]:
            del self._waiters[sent]
            if not sent.done():
                sent.set_result(None)
