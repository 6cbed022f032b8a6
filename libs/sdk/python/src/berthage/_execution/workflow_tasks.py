"""Whether a workflow's task can go on by itself. asyncio has no public way to ask what a task waits for."""

import asyncio
from collections.abc import Container
from typing import Any

_BETWEEN_TASKS = ("asyncio.locks", "asyncio.queues", "asyncio.taskgroups", "asyncio.tasks")


def is_stuck(task: Any, waits: Container[object]) -> bool:
    """True if it surely awaits only one of `waits`, or other tasks."""
    awaited = task._fut_waiter
    # The future of a gather has children.
    if awaited in waits or isinstance(awaited, asyncio.Task) or hasattr(awaited, "_children"):
        return True
    module, function = _place_of(task)
    return awaited is not None and module in _BETWEEN_TASKS and function != "sleep"


def is_at_work(task: Any) -> bool:
    """True if it surely awaits a timer, a thread, a socket or a process."""
    module, function = _place_of(task)
    return module.startswith("asyncio.") and (module not in _BETWEEN_TASKS or function == "sleep")


def _place_of(task: Any) -> tuple[str, str]:
    """The module and the name of the innermost coroutine."""
    coroutine, place = task.get_coro(), ("", "")
    while frame := getattr(coroutine, "cr_frame", None):
        coroutine, place = coroutine.cr_await, (frame.f_globals.get("__name__", ""), frame.f_code.co_name)
    return place
