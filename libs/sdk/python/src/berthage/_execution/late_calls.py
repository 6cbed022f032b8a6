import asyncio
import sys
import threading
from types import FrameType
from typing import Any, NoReturn

from .._output import log
from .._ownership import running_now
from .._threads import call_on
from .faults import Faults

_ALLOWED = 20


class LateCalls:
    """Refuses the calls that a workflow makes after its attempt has ended, as it does from a `finally` block.

    A loop around a bare `except:` would make them for ever, so past a number of them the workflow is stopped.
    """

    def __init__(self, run: Faults) -> None:
        self._run = run
        self._count = 0

    async def refuse(self, calls_made: int) -> NoReturn:
        # Each branch that was in a call may have its own `finally` blocks.
        if self._is_past(_ALLOWED + 2 * calls_made):
            loop, owner = self._run.loop, running_now.get()
            task = asyncio.current_task(loop)
            # The loop's last call comes when it is collected, which may be during another run's task.
            if task and owner and owner.run is self._run:
                # Unlike the task's own method, this ends it without asking its code.
                call_on(loop, asyncio.Future.cancel, task)
            await loop.create_future()
        raise asyncio.CancelledError

    def refuse_on_thread(self) -> NoReturn:
        if self._is_past(_ALLOWED):
            if self._count > 2 * _ALLOWED:
                # It has one such loop inside another. Python cannot end the thread, but it need not spin.
                threading.Event().wait()
            _raise_again_in_handler()
        raise asyncio.CancelledError

    def _is_past(self, allowed: int) -> bool:
        self._count += 1
        if self._count == allowed + 1:
            log(f"{self._run.run_id} has left the worker, but its code catches CancelledError. Catch only Exception.")
        return self._count > allowed


def _raise_again_in_handler() -> None:
    """An error that a trace function raises on the first line of an `except` block gets out of its `try`."""

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            raise asyncio.CancelledError
        return trace

    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__package__") != __package__:
            frame.f_trace = trace
        frame = frame.f_back
    sys.settrace(lambda *_: None)
