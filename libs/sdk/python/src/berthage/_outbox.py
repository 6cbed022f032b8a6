import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ._connection import TooLargeError
from ._threads import spawn
from ._values import Json

_MAX_BATCH_CHARACTERS = 1024 * 1024
_CHARACTERS_PER_ENTRY = 500


@dataclass(eq=False)
class Entry:
    token: str
    committed: Callable[[Json | None], None]
    """Called with the attempt's notice after the commit, in the order in which the entries were added."""
    shrink: Callable[["Entry", str], bool]
    """Called when a proxy has refused this entry alone as too large. It makes the entry smaller, or answers False."""
    step: Json | None = None
    end: Json | None = None


class Outbox:
    """Keeps one request in flight, and lets what all the runs report meanwhile form the next."""

    def __init__(self, record: Callable[[Json], Awaitable[Json]], on_fatal: Callable[[Exception], None]) -> None:
        self._record = record
        self._on_fatal = on_fatal
        self._unsent: dict[Entry, None] = {}
        self._is_busy = False

    def add(self, entry: Entry) -> None:
        self._unsent[entry] = None
        if not self._is_busy:
            self._is_busy = True
            # It serves every run, so it must not belong to the one that happens to start it.
            contextvars.Context().run(spawn, self._flush())

    def withdraw(self, entry: Entry) -> bool:
        """True if the entry had not left yet, and now never will."""
        return self._unsent.pop(entry, True) is None

    async def _flush(self) -> None:
        try:
            while self._unsent:
                await self._commit(self._take_batch())
                await asyncio.sleep(0)
            self._is_busy = False
        except Exception as error:
            self._on_fatal(error)

    async def _commit(self, batch: list[Entry]) -> None:
        """One run's large entry must not hold up the others, so a batch that a proxy refuses is sent in halves."""
        try:
            answer = await self._record({"writes": _writes_of(batch)})
        except TooLargeError as error:
            if len(batch) == 1 and not batch[0].shrink(batch[0], str(error)):
                raise
            middle = len(batch) // 2
            for half in filter(None, (batch[:middle], batch[middle:])):
                await self._commit(half)
        else:
            notices = {notice["token"]: notice for notice in answer["notices"]}
            for entry in batch:
                entry.committed(notices.get(entry.token))

    def _take_batch(self) -> list[Entry]:
        batch: list[Entry] = []
        characters = 0
        for entry in self._unsent:
            if characters > _MAX_BATCH_CHARACTERS:
                break
            fields = (entry.step or entry.end or {}).values()
            characters += _CHARACTERS_PER_ENTRY + sum(len(value) for value in fields if isinstance(value, str))
            batch.append(entry)
        for entry in batch:
            del self._unsent[entry]
        return batch


def _writes_of(batch: list[Entry]) -> list[Json]:
    writes: dict[str, Json] = {}
    for entry in batch:
        write = writes.setdefault(entry.token, {"token": entry.token, "steps": []})
        if entry.step:
            write["steps"].append(entry.step)
        if entry.end:
            write["end"] = entry.end
    return list(writes.values())
