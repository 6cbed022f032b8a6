"""Calls with which a run would end the whole process at once."""

import operator
import os
import signal
from collections.abc import Callable

from .._ownership import current_owner
from .signals import interrupts
from .wrapping import wrap

# These signals are sent at once, because they end no process. SIGKILL does, but is left alone so that anyone can try a
# real kill.
_NOT_PUT_OFF = {0} | {
    getattr(signal, f"SIG{name}", 0)
    for name in ("KILL", "CHLD", "CONT", "URG", "WINCH", "STOP", "TSTP", "TTIN", "TTOU")
}


def install() -> None:
    wrap(os, "_exit", _exit)
    wrap(os, "abort", _abort)
    if os.name == "posix":
        wrap(os, "kill", _kill)
        wrap(os, "killpg", _kill_group)
        wrap(signal, "raise_signal", _raise_signal)


def _crash_run(call: str, code: int) -> None:
    """Returns only if the caller belongs to no run."""
    owner = current_owner()
    if owner:
        owner.run.on_hard_exit(call, code)


def _exit(original: Callable[[int], None], status: int) -> None:
    _crash_run(f"os._exit({status})", operator.index(status) & 255)
    original(status)


def _abort(original: Callable[[], None]) -> None:
    _crash_run("os.abort()", 128 + signal.SIGABRT)
    original()


def _kill(original: Callable[[int, int], None], pid: int, number: int) -> None:
    if pid == os.getpid():
        _before_own_signal(f"os.kill({pid}, {int(number)})", number)
    elif pid in (0, -os.getpgrp()) and number not in _NOT_PUT_OFF:
        _crash_run(f"os.kill({pid}, {int(number)})", 128 + number)
    original(pid, number)


def _kill_group(original: Callable[[int, int], None], group: int, number: int) -> None:
    # The worker's group also holds its supervisor, and perhaps other runs' processes.
    if group in (0, os.getpgrp()) and number not in _NOT_PUT_OFF:
        _crash_run(f"os.killpg({group}, {int(number)})", 128 + number)
    original(group, number)


def _raise_signal(original: Callable[[int], None], number: int) -> None:
    _before_own_signal(f"signal.raise_signal({int(number)})", number)
    original(number)


def _before_own_signal(call: str, number: int) -> None:
    if number in _NOT_PUT_OFF or not current_owner():
        return
    handler = signal.getsignal(number)
    if number == signal.SIGINT and interrupts(handler):
        raise KeyboardInterrupt
    if handler == signal.SIG_DFL:
        _crash_run(call, 128 + number)
