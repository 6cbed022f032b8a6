"""A forked child is a copy of the worker, and must not act as the worker."""

import contextlib
import os
import signal
import sys
import threading
import traceback

from .._connection import drop_inherited_connections
from .._output import exit_now, flush_output
from .._ownership import current_owner
from .signals import HANDLED, reset_in_child

_forking = threading.local()


def install() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before, after_in_parent=_unblock_signals, after_in_child=_in_child)


def _before() -> None:
    _forking.is_for_run = current_owner() is not None
    if _forking.is_for_run:
        # Buffered output is written now, or the child would print it again.
        flush_output()
    # A pool may send SIGTERM to a child that has not yet dropped the worker's handlers.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    try:
        reset_in_child(_forking.is_for_run)
        drop_inherited_connections()
    finally:
        _unblock_signals()


def end_forked_child(worker_pid: int, error: BaseException | None) -> None:
    """Called wherever a run's code returns to the SDK. A child of os.fork() that gets there ends as a program would."""
    if os.getpid() == worker_pid:
        return
    code = error.code if isinstance(error, SystemExit) else None if error is None else 1
    with contextlib.suppress(Exception):
        if error is not None and not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif not isinstance(code, int | None):
            print(code, file=sys.stderr)
    exit_now(code if isinstance(code, int) else int(code is not None))
