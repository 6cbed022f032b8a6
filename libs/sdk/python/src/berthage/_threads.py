import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine, Sequence
from queue import SimpleQueue
from types import FunctionType
from typing import Any, TypeVar

from ._ownership import set_owner

Result = TypeVar("Result")

_MAX_SPARE_THREADS = 4

_tasks: set["asyncio.Task[Any]"] = set()


def spawn(work: Coroutine[Any, Any, Result]) -> "asyncio.Task[Result]":
    """Starts a task and keeps a reference to it, since the event loop holds a task only weakly."""
    task = asyncio.get_running_loop().create_task(work)
    # What becomes of the SDK's own tasks is never a run's stray error.
    set_owner(task, None)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: object) -> None:
    """Schedules a callback from another thread. It does nothing if the loop has closed."""
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *args)


def in_thread(work: Callable[..., Result], *args: object) -> "asyncio.Future[Result]":
    """Runs `work` on a new thread. The loop's executor has few threads, and a stuck one keeps the process alive."""
    future, run = _job(work, *args)
    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


class SpareThreads:
    """`in_thread` for the SDK's own requests. Starting a thread for each would take a tenth of a light run's time."""

    def __init__(self) -> None:
        self._spare: list[SimpleQueue[Callable[[], None] | None]] = []
        self._is_closed = False

    def run(self, work: Callable[..., Result], *args: object) -> "asyncio.Future[Result]":
        future, run = _job(work, *args)
        try:
            inbox = self._spare.pop()
        except IndexError:
            inbox = SimpleQueue()
            # It serves every run, so it must not belong to the one that happens to start it.
            contextvars.Context().run(threading.Thread(target=self._serve, args=(inbox,), daemon=True).start)
        inbox.put(run)
        return future

    def close(self) -> None:
        self._is_closed = True
        for inbox in self._spare.copy():
            inbox.put(None)

    def _serve(self, inbox: "SimpleQueue[Callable[[], None] | None]") -> None:
        while run := inbox.get():
            run()
            # Otherwise the request and its answer would stay in memory until the next one.
            del run
            if len(self._spare) >= _MAX_SPARE_THREADS:
                return
            self._spare.append(inbox)
            if self._is_closed:
                return


def _job(work: Callable[..., Result], *args: object) -> tuple["asyncio.Future[Result]", Callable[[], None]]:
    """A function for another thread to call, and the future that gets its outcome."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Result] = loop.create_future()

    def settle(how: Callable[[Any], None], value: object) -> None:
        if not future.done():
            how(value)

    def run() -> None:
        try:
            call_on(loop, settle, future.set_result, work(*args))
        except (StopIteration, asyncio.CancelledError) as error:
            # A future refuses to hold the first, and the second would cancel the task that waits for it.
            call_on(loop, settle, future.set_exception, RuntimeError(f"The function raised {type(error).__name__}."))
        except BaseException as error:
            call_on(loop, settle, future.set_exception, error)

    return future, run


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def arguments_for(function: Callable[..., Any], *offered: object) -> tuple[object, ...]:
    """Leaves off the last argument unless the function asks for it: by needing it, or by naming it call or ctx."""
    names, needed = _positional_parameters(function)
    # In `lambda page=page: fetch(page)` the parameter only captures a value.
    is_asked_for = len(offered) <= needed or (len(offered) <= len(names) and names[len(offered) - 1] in ("call", "ctx"))
    return offered if is_asked_for else offered[:-1]


def _positional_parameters(function: Callable[..., Any]) -> tuple[Sequence[str], int]:
    """The names of a function's positional parameters, and how many of them have no default."""
    # inspect.signature takes a tenth of a trivial step's time, and is needed only for decorators, methods and the like.
    if type(function) is FunctionType and not vars(function):
        code = function.__code__
        return code.co_varnames[: code.co_argcount], code.co_argcount - len(function.__defaults__ or ())
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return (), 0
    positional = [one for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return [one.name for one in positional], sum(one.default is one.empty for one in positional)
