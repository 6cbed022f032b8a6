"""Code that was written to have the event loop to itself, such as a library's shutdown routine."""

import asyncio
from collections.abc import Callable
from typing import Any

from .._ownership import owner_of, running_now
from .wrapping import wrap


def install() -> None:
    wrap(asyncio, "all_tasks", _all_tasks)
    wrap(asyncio.BaseEventLoop, "stop", _stop)


def _all_tasks(original: Callable[..., set["asyncio.Task[Any]"]], loop: Any = None) -> set["asyncio.Task[Any]"]:
    """Whoever asks usually goes on to cancel them or to wait for them, so a step is shown only its own."""
    tasks, owner = original(loop), running_now.get()
    if owner is None or (loop or asyncio.get_running_loop()) is not owner.run.loop:
        return tasks
    current = asyncio.current_task(owner.run.loop)
    return {task for task in tasks if task is current or owner_of(task) is owner}


def _stop(original: Callable[[Any], None], loop: asyncio.AbstractEventLoop) -> None:
    owner = running_now.get()
    if owner and loop is owner.run.loop:
        raise RuntimeError("A run cannot stop the event loop, because the worker and its other runs are using it.")
    original(loop)
