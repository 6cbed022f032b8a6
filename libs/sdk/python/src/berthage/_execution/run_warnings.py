import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable

from .._output import log
from .._threads import spawn

_MAX_WARNINGS = 20
# The server counts UTF-16 units.
_MAX_BYTES = 2 * 1000
_GIVE_UP_AFTER_S = 30


class RunWarnings:
    """Prints an attempt's warnings, and sends each at once: a replay would not come upon it again."""

    def __init__(self, run_id: str, send: Callable[[list[str]], Awaitable[None]]) -> None:
        self.sending: asyncio.Task[None] | None = None
        self._run_id = run_id
        self._send = send
        self._seen: set[str] = set()
        self._unsent: list[str] = []

    def add(self, text: str, error: BaseException | None = None) -> None:
        text = text.replace("\0", "").encode("utf-16-le", "replace")[:_MAX_BYTES].decode("utf-16-le", "ignore")
        if text in self._seen:
            return
        log(f"{self._run_id}: {text}", error)
        if len(self._seen) < _MAX_WARNINGS:
            self._seen.add(text)
            self._unsent.append(text)
            self.sending = self.sending or contextvars.Context().run(spawn, self._flush())

    async def _flush(self) -> None:
        while self._unsent:
            texts, self._unsent = self._unsent, []
            # During an upgrade, a server that takes no warnings may be the one that answers.
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._send(texts), _GIVE_UP_AFTER_S)
        self.sending = None
