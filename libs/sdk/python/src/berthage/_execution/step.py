import asyncio
import contextlib
import functools
import inspect
import math
import threading
import time
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._containment.processes import StepProcesses
from .._definitions import Call, Confirmed, Retry
from .._errors import EscapedError, HardExit, is_out_of_memory
from .._output import log
from .._ownership import Owner, running_now
from .._threads import arguments_for, in_thread, is_async, spawn
from .._values import Encoded, Json, decode, encode
from .faults import Faults
from .live_output import LiveOutput
from .user_code import await_user_code, call_user_code

if TYPE_CHECKING:
    from .._memory.accounts import Account

_MAX_RETRY_DELAY_MS = 60_000
# A longer delay between two tries becomes a wait, for which the run can leave its worker.
_MAX_PAUSE_MS = 1000
# After a timeout's grace, the event loop has this long to give up on a safe step itself.
_LOOP_FIRST_S = 1


@dataclass(frozen=True)
class Work:
    run: Callable[..., Any]
    retry: Retry | None = None
    check: Callable[..., Any] | None = None
    wait: Json | None = None
    """For a wait, which runs no code: the fields with which it begins."""
    timeout_ms: float | None = None


class StepAbortedError(Exception):
    pass


class StepTimeoutError(TimeoutError):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = "STEP_TIMED_OUT"


class RetryLaterError(Exception):
    """A try has failed, and the next is so far off that the step waits for it."""

    def __init__(self, delay_ms: int) -> None:
        super().__init__()
        self.delay_ms = delay_ms


class Step:
    """One call of a method of `ctx`, from when the workflow makes it until its result reaches the workflow."""

    def __init__(self, run: Faults, header: Json, input: Encoded | None, work: Work) -> None:
        self.run_id = run.run_id
        self.header = header
        # A child that is given no input has the empty text.
        self.input = (input.text or None) if input else None
        self.processes = StepProcesses()
        self.account: Account | None = None
        self.result: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        # What the caller awaits. It is cancelled when the caller is, while `result` is not.
        self.awaited: asyncio.Future[Any] | None = None
        self.wait = work.wait
        self.is_running = False
        self.is_settled = False
        # An unsafe call was cut off by its timeout, and its code has stopped.
        self.has_timed_out = False
        # Whether followers have chunks of this step, which a reset has to take back before it runs again.
        self.has_emitted = False
        # The try that is running: its number, where it emits to, and the commit of the step's start.
        self._emitting: tuple[int, LiveOutput, asyncio.Future[Any]] | None = None
        self._must_flush = False
        self._run = run
        # The step sees what the workflow had set when it made the call, however much later it starts.
        self._context = copy_context()
        self._is_input_tagged = bool(input and input.is_tagged)
        self._work = work
        self._aborted = threading.Event()
        # What `call.cancelled` is. A try that has a timeout has its own.
        self._cancelled = self._aborted
        self._cancellable: asyncio.Future[Any] | None = None

    @property
    def is_unsafe(self) -> bool:
        return self.header["policy"] in ("unknown_outcome", "hold")

    @property
    def is_owed(self) -> bool:
        """Whether the workflow may not end without this call's result, even if it does not await it."""
        return self.is_unsafe or bool(self.wait and self.wait.get("child", {}).get("detached"))

    @property
    def is_awaited(self) -> bool:
        return self.awaited is not None and not self.awaited.done()

    @property
    def was_aborted(self) -> bool:
        return self._aborted.is_set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """The task, and all that it starts, belongs to this step."""
        context = self._context.copy()
        context.run(running_now.set, Owner(self._run, self))
        context.run(spawn, work)

    def abort(self) -> None:
        if self.is_settled or self.was_aborted:
            return
        self._aborted.set()
        self._cancel_try()

    def _cancel_try(self) -> None:
        self._cancelled.set()
        self.processes.end()
        if self._cancellable:
            self._cancellable.cancel()

    async def run(self, can_wait: bool, grace_ms: int, output: LiveOutput, start: "asyncio.Future[Any]") -> Any:
        """Returns or raises only when the server has what the step emitted, so that its chunks precede its end."""
        try:
            value = await self._run_tries(can_wait, grace_ms, output, start)
        except Exception as error:
            if self._must_flush and not is_out_of_memory(error):
                await output.flush()
            raise
        if self._must_flush:
            await output.flush()
        return value

    async def _run_tries(self, can_wait: bool, grace_ms: int, output: LiveOutput, start: "asyncio.Future[Any]") -> Any:
        retry = self._work.retry or Retry(max_attempts=1)
        try_number = self.header.get("tries", 0) + 1
        while True:
            if self.has_emitted:
                self.has_emitted = False
                self._must_flush |= output.add(self.header["index"], None, start)
            self._emitting = (try_number, output, start)
            try:
                if self._work.timeout_ms is None:
                    return await self._inside(self._work.run, try_number)
                return await self._try_within(self._work.timeout_ms, grace_ms, try_number)
            except Exception as error:
                is_final = self.was_aborted or self.has_timed_out or is_out_of_memory(error)
                if is_final or try_number >= retry.max_attempts:
                    raise
            finally:
                self._emitting = None
            delay_ms = min(_MAX_RETRY_DELAY_MS, retry.delay_ms * 2 ** min(try_number - 1, 30))
            if can_wait and delay_ms > _MAX_PAUSE_MS:
                self.header["tries"] = try_number
                raise RetryLaterError(math.ceil(delay_ms))
            await self._until_aborted(asyncio.sleep(delay_ms / 1000))
            try_number += 1

    async def check(self) -> Confirmed[Any] | None:
        """Runs the tool's check, and gives the result if it confirms the call. One that raises confirms nothing."""
        try:
            answer = self._work.check and await self._inside(self._work.check, 1)
            if answer is None or isinstance(answer, Confirmed):
                return answer
            raise TypeError(f"A check returns Confirmed(result) or None, not {answer!r:.60}.")
        except Exception as error:
            if is_out_of_memory(error):
                raise
            name, shown = self.header["name"], error.error if isinstance(error, EscapedError) else error
            log(f"{self.run_id}: the check of {name} failed, so its recovery policy applies:", shown)
            return None

    async def _try_within(self, timeout_ms: float, grace_ms: int, try_number: int) -> Any:
        kind, name, retire = self.header["kind"], self.header["name"], self._run.retire
        self._cancelled = threading.Event()
        # The watchdog is a thread, since the step may never let the event loop run. It does not belong to the step.
        watchdog = threading.Timer((timeout_ms + grace_ms) / 1000 + _LOOP_FIRST_S, self._crash)
        watchdog.daemon = True
        if retire:
            Context().run(watchdog.start)
        started_at = time.monotonic()
        task = spawn(self._inside(self._work.run, try_number))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        try:
            await asyncio.wait([task], timeout=timeout_ms / 1000)
            is_cut_off = not task.done()
            if is_cut_off:
                self._cancel_try()
                await asyncio.wait([task], timeout=None if self.is_unsafe else grace_ms / 1000)
                self.processes = StepProcesses()
        finally:
            watchdog.cancel()
            self._cancelled = self._aborted
        if task.done():
            error = task.exception()
            if isinstance(error, Exception) and (not is_cut_off or is_out_of_memory(error)):
                raise error
            # A late answer still says what became of an unsafe call. Code that blocks can be late without a cut.
            is_in_time = not is_cut_off and time.monotonic() - started_at <= timeout_ms / 1000
            if error is None and (self.is_unsafe or is_in_time):
                return task.result()
        elif retire:
            retire(f"{name} of {self.run_id} did not stop at its timeout")
        self.has_timed_out = self.is_unsafe
        raise StepTimeoutError(f"The {kind} {name} timed out after {timeout_ms:.0f} ms.")

    def _emit(self, try_number: int, value: object) -> None:
        """Sends a chunk. A thread or a task that outlives its try may still call this, and is then ignored."""
        emitting = self._emitting
        if emitting is None or emitting[0] != try_number or self.was_aborted:
            return
        _, output, start = emitting
        if output.add(self.header["index"], encode(f"A chunk of {self.header['name']}", value, output.limits), start):
            self.has_emitted = self._must_flush = True

    def _crash(self) -> None:
        """Ends the process, which is the only way to stop code that has ignored its timeout."""
        with contextlib.suppress(HardExit):
            self._run.on_hard_exit(f"{self.header['name']}, which did not stop at its timeout", 1)

    async def _inside(self, function: Callable[..., Any], try_number: int) -> Any:
        if self.was_aborted:
            raise StepAbortedError
        emit = functools.partial(self._emit, try_number)
        call = Call(self.header["key"], self.run_id, try_number, self._cancelled, emit)
        # A tool gets what was journaled, not the caller's object, which may change before the tool starts.
        offered = (call,) if self.input is None else (decode(self.input, self._is_input_tagged), call)
        arguments = arguments_for(function, *offered)
        self.is_running = True
        account = None
        if run := self._run.account:
            account = self.account = run.ledger.open_step(run, self.header["index"], self.header["name"])
        try:
            # A thread cannot be cancelled, so a plain function is waited for even after an abort.
            if is_async(function):
                value = function(*arguments)
            else:
                value = await in_thread(call_user_code, self._run.pid, function, *arguments)
            if inspect.isawaitable(value):
                value = await self._until_aborted(value)
            # What a function makes of a killed command, such as empty output, is not the call's real result.
            if self.processes.were_cut_short:
                raise StepAbortedError
            return value
        finally:
            self.is_running = False
            if account:
                account.ledger.close_step(account)

    async def _until_aborted(self, work: Any) -> Any:
        task = self._cancellable = spawn(await_user_code(self._run.pid, work))
        if self.was_aborted:
            task.cancel()
        # Waiting apart tells the function's own cancellation, which is its error, from that of the whole loop.
        await asyncio.wait([task])
        if task.cancelled():
            # A task that is cancelled before its first turn never gets as far as `work`.
            if inspect.iscoroutine(work):
                work.close()
            elif asyncio.isfuture(work):
                work.cancel()
            raise StepAbortedError("The function was cancelled.")
        return task.result()
