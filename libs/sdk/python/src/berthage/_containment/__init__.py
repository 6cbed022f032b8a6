"""Keeps what one run does to the process from reaching the others.

Python has no hook for most of this, so functions of the standard library are wrapped. Each wrapper leaves alone the
code that belongs to no run.
"""

import asyncio
import functools

from . import exits, forks, shared_loop, signals, spawning, strays, threads


def contain_runs_on(loop: asyncio.AbstractEventLoop) -> None:
    _wrap_standard_library()
    strays.watch_loop(loop)


@functools.cache
def _wrap_standard_library() -> None:
    threads.install()
    strays.install()
    shared_loop.install()
    signals.install()
    exits.install()
    forks.install()
    spawning.install()
