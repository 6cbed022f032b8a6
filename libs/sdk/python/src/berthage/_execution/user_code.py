"""Runs the function of a workflow, a step or a check, and lets out only a result or an Exception."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from .._containment.forks import end_forked_child
from .._containment.metering import meter_thread_for
from .._containment.signals import is_ctrl_c
from .._errors import EscapedError


def call_user_code(worker_pid: int, function: Callable[..., Any], *args: object) -> Any:
    """Calls a plain function. This must be the last thing that the calling thread does."""
    try:
        value = function(*args)
    except BaseException as error:
        _contain(worker_pid, error)
        raise
    finally:
        # What it allocated must be counted before the event loop hears that it has ended.
        meter_thread_for(threading.current_thread(), None)
    end_forked_child(worker_pid, None)
    return value


async def await_user_code(worker_pid: int, work: Awaitable[Any]) -> Any:
    try:
        value = await work
    except BaseException as error:
        _contain(worker_pid, error)
        raise
    end_forked_child(worker_pid, None)
    return value


def _contain(worker_pid: int, error: BaseException) -> None:
    end_forked_child(worker_pid, error)
    if not isinstance(error, Exception | asyncio.CancelledError) and not is_ctrl_c(error):
        raise EscapedError(error) from None
