"""Tasks inherit context variables and threads do not, so a thread is given its owner when it starts."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._ownership import Owner, current_owner, set_owner
from .wrapping import wrap

_Function = Callable[..., Any]


def install() -> None:
    wrap(threading.Thread, "start", _start)
    wrap(ThreadPoolExecutor, "submit", _submit)


def _start(original: _Function, thread: threading.Thread) -> None:
    set_owner(thread, current_owner())
    original(thread)


def _submit(original: _Function, pool: ThreadPoolExecutor, work: _Function, /, *args: Any, **kwargs: Any) -> Any:
    """A pool's threads serve many runs, so there it is each piece of work that has an owner."""
    # That pool's work is pickled, which an owner cannot be.
    if type(pool).__name__ != "InterpreterPoolExecutor":
        work = functools.partial(_work_for, current_owner(), work)
    return original(pool, work, *args, **kwargs)


def _work_for(owner: Owner | None, work: _Function, /, *args: Any, **kwargs: Any) -> Any:
    set_owner(threading.current_thread(), owner)
    try:
        return work(*args, **kwargs)
    finally:
        set_owner(threading.current_thread(), None)
