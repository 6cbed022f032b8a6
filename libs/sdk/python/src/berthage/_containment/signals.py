"""Who handles which signal: the worker, a run, or a forked child."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .._ownership import Owner, current_owner
from .._threads import call_on
from .wrapping import wrap

# Berthage sends none of these, so on a managed worker they come from a run: a forgotten alarm, or a child's `kill`.
_FROM_RUNS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2")
    if hasattr(signal, name)
]
HANDLED = [signal.SIGTERM, *_FROM_RUNS]


def install() -> None:
    wrap(signal, "signal", _set_handler)


@contextlib.contextmanager
def draining_on_signals(drain: Callable[[], None], retire: Callable[[str], None], is_managed: bool) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    before: dict[int, Any] = {number: signal.getsignal(number) for number in HANDLED}

    def on_signal(number: int, frame: FrameType | None) -> None:
        if is_managed:
            call_on(loop, retire, f"it got {signal.Signals(number).name}")
            return
        try:
            before[number](number, frame)
        except KeyboardInterrupt as error:
            vars(error)["_berthage_ctrl_c"] = True
            raise

    def on_sigterm() -> None:
        # If a run sent it, the server does not know that this worker needs a replacement.
        if is_managed:
            retire("it got SIGTERM")
        drain()

    try:
        loop.add_signal_handler(signal.SIGTERM, on_sigterm)
    except (NotImplementedError, RuntimeError):
        # Neither Windows nor a loop outside the main thread can take signals.
        taken = []
    else:
        taken = [signal.SIGTERM]
        for number in _FROM_RUNS:
            if interrupts(before[number]) or (is_managed and before[number] == signal.SIG_DFL):
                signal.signal(number, on_signal)
                taken.append(number)
    try:
        yield
    finally:
        if is_managed:
            # A drained worker is sent SIGTERM, which must not cut short what the program does after serve().
            before[signal.SIGTERM] = _carry_on
        if taken:
            loop.remove_signal_handler(signal.SIGTERM)
        for number in taken:
            signal.signal(number, before[number] or signal.SIG_DFL)


def _carry_on(number: int, frame: FrameType | None) -> None:
    """Ignores a signal. Unlike SIG_IGN, a handler is not inherited by the programs that this one starts."""


def is_ctrl_c(error: BaseException) -> bool:
    """Tells the terminal's KeyboardInterrupt, which lands in whatever code is running, from one that a run raised."""
    return "_berthage_ctrl_c" in vars(error)


def interrupts(handler: object) -> bool:
    """Whether this is a handler of SIGINT that the program did not choose itself."""
    return handler is signal.default_int_handler or _package_of(handler) in ("asyncio", "berthage")


def _package_of(handler: object) -> str:
    # Both a functools.partial and a _RunsHandler have the real handler as `func`.
    return str(getattr(getattr(handler, "func", handler), "__module__", "")).partition(".")[0]


def reset_in_child(was_forked_by_run: bool) -> None:
    """A child with the worker's handlers would outlive SIGTERM, and pass it on to the worker through the wake-up fd."""
    was_serving = False
    for number in HANDLED:
        handler = signal.getsignal(number)
        # Under a serverless handler, it is the web server that has taken SIGTERM.
        is_hosts = was_forked_by_run and number == signal.SIGTERM and not isinstance(handler, _RunsHandler)
        if callable(handler) and (is_hosts or _package_of(handler) in ("asyncio", "uvloop", "berthage")):
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
            was_serving = True
    if was_serving or was_forked_by_run:
        signal.set_wakeup_fd(-1)


def _set_handler(original: Callable[[int, Any], Any], signalnum: int, handler: Any) -> Any:
    owner = current_owner()
    if owner and callable(handler) and signalnum != signal.SIGINT and not isinstance(handler, _RunsHandler):
        handler = _RunsHandler(handler, owner)
    return original(signalnum, handler)


class _RunsHandler:
    """A handler raises into whatever the main thread is doing, which may be another run's step or the loop itself."""

    def __init__(self, func: Callable[[int, FrameType | None], object], owner: Owner) -> None:
        self.func = func
        self._owner = owner

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.func(number, frame)
        except BaseException as error:
            interrupted, run = current_owner(), self._owner.run
            # A handler that outlives its run, as one that a library sets once, raises for whichever run uses it next.
            if run.is_forked or (interrupted and (interrupted.run is run or run.has_ended)):
                raise
            run.on_stray(self._owner, error, "a signal handler", is_fatal=True)
