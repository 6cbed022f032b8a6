"""Code that was written to have the event loop to itself, such as a library's shutdown routine."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from .._ownership import owner_of, running_now
from .wrapping import wrap


def install() -> None:
    wrap(asyncio, "all_tasks", _all_tasks)
    wrap(asyncio.BaseEventLoop, "stop", _stop)
    wrap(asyncio, "as_completed", _as_completed)


def _all_tasks(original: Callable[..., set["asyncio.Task[Any]"]], loop: Any = None) -> set["asyncio.Task[Any]"]:
    """Shows a step only its own tasks, since a caller usually goes on to cancel them or to wait for them."""
    tasks, owner = original(loop), running_now.get()
    if owner is None or (loop or asyncio.get_running_loop()) is not owner.run.loop:
        return tasks
    current = asyncio.current_task(owner.run.loop)
    return {task for task in tasks if task is current or owner_of(task) is owner}


def _as_completed(original: Callable[..., Any], fs: Any, **options: Any) -> Any:
    """asyncio starts the coroutines in the order of a set, so a replay would number their calls differently."""
    owner = running_now.get()
    if owner and owner.step is None and isinstance(fs, Iterable) and not asyncio.isfuture(fs):
        fs = [asyncio.ensure_future(one) for one in dict.fromkeys(fs)]
    return original(fs, **options)


def _stop(original: Callable[[Any], None], loop: asyncio.AbstractEventLoop) -> None:
    owner = running_now.get()
    if owner and loop is owner.run.loop:
        raise RuntimeError("A run cannot stop the event loop, because the worker and its other runs are using it.")
    original(loop)
