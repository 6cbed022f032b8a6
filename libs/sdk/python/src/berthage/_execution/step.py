import asyncio
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .._definitions import Call, Confirmed, Retry
from .._errors import is_out_of_memory
from .._threads import arguments_for, in_thread, is_async, spawn
from .._values import Json, decode

_MAX_RETRY_DELAY_MS = 60_000

running_now: ContextVar[object] = ContextVar("berthage_running_now", default=None)
"""The Step whose function is running, or else the Deliveries of the workflow whose own code is."""


@dataclass(frozen=True)
class Work:
    run: Callable[..., Any]
    retry: Retry | None = None
    check: Callable[..., Any] | None = None


class StepAbortedError(Exception):
    pass


class Step:
    """One call of `ctx.step` or `ctx.call`, from when the workflow makes it until its result reaches the workflow."""

    def __init__(self, run_id: str, header: Json, input: str | None, work: Work) -> None:
        self.run_id = run_id
        self.header = header
        self.input = input
        self.result: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.is_running = False
        self.is_settled = False
        self._work = work
        self._aborted = threading.Event()
        self._cancellable: asyncio.Future[Any] | None = None

    @property
    def is_unsafe(self) -> bool:
        return self.header["policy"] in ("unknown_outcome", "hold")

    @property
    def was_aborted(self) -> bool:
        return self._aborted.is_set()

    def abort(self) -> None:
        if self.is_settled or self.was_aborted:
            return
        self._aborted.set()
        if self._cancellable:
            self._cancellable.cancel()

    async def run(self) -> Any:
        retry = self._work.retry or Retry(max_attempts=1)
        try_number = 1
        while True:
            try:
                return await self._inside(self._work.run, try_number)
            except Exception as error:
                if try_number >= retry.max_attempts or self.was_aborted or is_out_of_memory(error):
                    raise
            delay_ms = min(_MAX_RETRY_DELAY_MS, retry.delay_ms * 2 ** min(try_number - 1, 30))
            await self._until_aborted(asyncio.sleep(delay_ms / 1000))
            try_number += 1

    async def check(self) -> Confirmed[Any] | None:
        """A check can only confirm. One that raises has confirmed nothing."""
        try:
            answer = self._work.check and await self._inside(self._work.check, 1)
            if answer is None or isinstance(answer, Confirmed):
                return answer
            raise TypeError(f"A check returns Confirmed(result) or None, not {answer!r:.60}.")
        except Exception as error:
            if is_out_of_memory(error):
                raise
            name = self.header["name"]
            print(f"berthage: the check of {name} failed, so its recovery policy applies:", file=sys.stderr)
            traceback.print_exception(error)
            return None

    async def _inside(self, function: Callable[..., Any], try_number: int) -> Any:
        if self.was_aborted:
            raise StepAbortedError
        call = Call(self.header["key"], self.run_id, try_number, self._aborted)
        # A tool gets what was journaled, not the caller's object, which may change before the tool starts.
        offered = (call,) if self.input is None else (decode(self.input), call)
        arguments = arguments_for(function, *offered)
        self.is_running = True
        try:
            # A thread cannot be cancelled, so a plain function is waited for even after an abort.
            value = function(*arguments) if is_async(function) else await in_thread(function, *arguments)
            return await self._until_aborted(value) if inspect.isawaitable(value) else value
        finally:
            self.is_running = False

    async def _until_aborted(self, work: Any) -> Any:
        task = self._cancellable = spawn(work) if inspect.iscoroutine(work) else asyncio.ensure_future(work)
        if self.was_aborted:
            task.cancel()
        # Waiting apart tells the function's own cancellation, which is its error, from that of the whole loop.
        await asyncio.wait([task])
        if task.cancelled():
            raise StepAbortedError("The function was cancelled.")
        return task.result()
