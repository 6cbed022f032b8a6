"""Tasks inherit context variables and threads do not, so a thread is given its owner when it starts."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .._ownership import Owner, current_owner, set_owner
from .metering import meter_thread_for
from .wrapping import wrap

_Function = Callable[..., Any]


def install() -> None:
    wrap(threading.Thread, "start", _start)
    wrap(ThreadPoolExecutor, "submit", _submit)
    for name in ("result", "exception"):
        wrap(Future, name, _read_outcome)


def _start(original: _Function, thread: threading.Thread) -> None:
    owner = current_owner()
    set_owner(thread, owner)
    if owner and owner.run.account and thread.ident is None:
        vars(thread)["_bootstrap_inner"] = functools.partial(_live, thread, owner)
    original(thread)


def _live(thread: Any, owner: Owner) -> None:
    """Goes around the whole life of a thread. Its `run` is left alone, since programs call and replace that."""
    del thread._bootstrap_inner
    meter_thread_for(thread, owner, is_new=True)
    try:
        thread._bootstrap_inner()
    finally:
        meter_thread_for(thread, None)


def _submit(original: _Function, pool: ThreadPoolExecutor, work: _Function, /, *args: Any, **kwargs: Any) -> Any:
    """A pool's threads serve many runs, so there it is each piece of work that has an owner."""
    # An InterpreterPoolExecutor pickles its work, and an owner cannot be pickled.
    if type(pool).__name__ == "InterpreterPoolExecutor":
        return original(pool, work, *args, **kwargs)
    owner, job = current_owner(), object()
    future = original(pool, functools.partial(_work_for, owner, job, work), *args, **kwargs)
    if owner:
        future._berthage_on_read = functools.partial(owner.run.on_job_read, job)
    return future


def _work_for(owner: Owner | None, job: object, work: _Function, /, *args: Any, **kwargs: Any) -> Any:
    thread = threading.current_thread()
    set_owner(thread, owner)
    meter_thread_for(thread, owner)
    try:
        return work(*args, **kwargs)
    except BaseException as error:
        if owner:
            owner.run.on_job_failed(job, owner, error)
        raise
    finally:
        meter_thread_for(thread, None)
        set_owner(thread, None)


def _read_outcome(original: _Function, future: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Python itself says nothing of a job's error if nobody asks for it."""
    try:
        return original(future, *args, **kwargs)
    finally:
        if hasattr(future, "_berthage_on_read") and future.done():
            future._berthage_on_read()
