"""Errors that nothing waits for: those of forgotten tasks, callbacks and threads."""

import asyncio
import threading
import warnings
from collections.abc import Callable, Coroutine
from typing import Any

from .._errors import EscapedError, HardExit
from .._ownership import Owner, current_owner, owner_of, running_now
from .forks import end_forked_child
from .metering import run_metered
from .signals import is_ctrl_c
from .wrapping import wrap


def install() -> None:
    _contain_exits_from_callbacks()
    wrap(threading, "excepthook", _on_thread_error)
    wrap(warnings, "_warn_unawaited_coroutine", _on_never_awaited)
    wrap(asyncio, "gather", _watch_future)
    wrap(asyncio.BaseEventLoop, "run_in_executor", _watch_future)


def _watch_future(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """These futures are forgotten as easily as tasks, and no task factory sees them."""
    future, owner = original(*args, **options), running_now.get()
    if owner:
        owner.run.watch_task(future, owner)
    return future


def _on_never_awaited(original: Callable[[Any], None], coroutine: Any) -> None:
    """Python's own warning is printed once for each line of code, and does not say in which run."""
    owner = current_owner()
    if owner:
        owner.run.on_never_awaited(owner, coroutine.__qualname__)
    original(coroutine)


def _on_thread_error(previous: Callable[[Any], object], ended: Any) -> None:
    owner, error = current_owner(), ended.exc_value
    if isinstance(error, HardExit):
        return
    # sys.exit() is a usual way to end a thread.
    if owner and error is not None and not (isinstance(error, SystemExit) and not error.code):
        owner.run.on_stray(owner, error, "a thread", is_fatal=False)
    previous(ended)


def _contain_exits_from_callbacks() -> None:
    """asyncio lets SystemExit and KeyboardInterrupt out of any task or callback, and that ends the whole loop."""
    run = asyncio.Handle._run

    def run_contained(handle: Any) -> None:
        owner = handle._context.get(running_now)
        # A plain step may run a loop of its own, whose end is only that step's.
        if owner is None or handle._loop is not owner.run.loop:
            return run(handle)
        task = getattr(handle._callback, "__self__", None)
        account = owner.account
        if account:
            account.ledger.loop_meter.enter(account)
        try:
            run(handle)
        except (SystemExit, KeyboardInterrupt) as error:
            end_forked_child(owner.run.pid, error)
            if is_ctrl_c(error):
                raise
            if isinstance(task, asyncio.Task) and task.done():
                # The task holds the error for whoever awaits it.
                owner.run.on_task_exited(task, owner)
            else:
                owner.run.on_stray(owner, error, "a callback", is_fatal=not owner.has_outlived_step)
        if owner.run.is_forked:
            end_forked_child(owner.run.pid, getattr(task, "_exception", None))
        if account:
            account.ledger.loop_meter.leave()
        return None

    asyncio.Handle._run = run_contained  # type: ignore[method-assign, assignment]


def watch_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Whatever task factory and exception handler the loop has go on working."""
    factory, handler = loop.get_task_factory(), loop.get_exception_handler()
    if not isinstance(factory, _OwningFactory):
        loop.set_task_factory(_OwningFactory(factory))
    if not isinstance(handler, _OwningHandler):
        loop.set_exception_handler(_OwningHandler(handler))


class _OwningFactory:
    def __init__(self, inner: Callable[..., Any] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> Any:
        owner = running_now.get()
        if owner is None:
            return self._make_task(loop, work, options)
        if isinstance(loop, asyncio.BaseEventLoop):
            task = self._make_task(loop, work, options)
        else:
            # The callbacks of another loop, such as uvloop, cannot be wrapped, so an exit must not leave the task.
            task = self._make_task(loop, _without_exits(work, owner), options)
            task.add_done_callback(lambda _: work.close())
        owner.run.watch_task(task, owner)
        return task

    def _make_task(self, loop: asyncio.AbstractEventLoop, work: Any, options: dict[str, Any]) -> Any:
        return self._inner(loop, work, **options) if self._inner else asyncio.Task(work, loop=loop, **options)


async def _without_exits(work: Coroutine[Any, Any, Any], owner: Owner) -> Any:
    try:
        return await run_metered(work, owner)
    except (SystemExit, KeyboardInterrupt) as error:
        if is_ctrl_c(error):
            raise
        raise EscapedError(error) from None


class _OwningHandler:
    def __init__(self, inner: Callable[..., object] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, report: dict[str, Any]) -> None:
        error, task = report.get("exception"), report.get("future")
        context = getattr(report.get("handle"), "_context", None)
        owner: Owner | None = context.get(running_now) if context else owner_of(task)
        if owner and error is not None:
            if task is None:
                owner.run.on_stray(owner, error, "a callback", is_fatal=False)
            else:
                owner.run.on_task_forgotten(task)
        if self._inner:
            self._inner(loop, report)
        elif not owner:
            loop.default_exception_handler(report)
