import asyncio
import contextvars
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from .._threads import spawn
from .._values import Json
from .deliveries import Deliveries
from .step import Step
from .workflow_tasks import is_at_work, is_stuck

# A wait that ends within this time keeps its run on the worker.
_SHORT_WAIT_MS = 500
# A run stays on its worker for this long after a short wait's deadline, for the outcome to arrive.
_LATE_OUTCOME_S = 1.0
# One outcome is often followed by more, as when children end.
_NEXT_OUTCOME_S = 0.5
# However many outcomes arrive, a run that makes no new call leaves after this time.
_MAX_STAY_S = 1.5
# For a shorter stay it is not worth asking the server for outcomes.
_MIN_STAY_S = 0.02
_LOOK_AGAIN_S = 0.1


@dataclass(frozen=True)
class WaitsSetup:
    deliveries: Deliveries
    leaves_at_once: bool
    await_outcomes: Callable[[int], Awaitable[list[Json]]]
    is_idle: Callable[[], bool]
    """Whether no step is open, and no result is on its way to the workflow."""
    other_tasks: Callable[[], list["asyncio.Task[object]"]]
    """The tasks that the workflow has started, and that have not ended."""
    on_outcome: Callable[[Step, Json], None]
    on_leave: Callable[[int], None]
    on_error: Callable[[Exception], None]


class Waits:
    """An attempt's open waits. The server decides how each ends. This takes those outcomes, and says when to leave."""

    def __init__(self, setup: WaitsSetup) -> None:
        # How long this attempt's replay took, which is about what leaving will cost.
        self.replay_s = 0.0
        # None for a plain workflow, whose thread can only be inside its one open call.
        self.main_task: asyncio.Task[object] | None = None
        self._setup = setup
        self._open: dict[int, Step] = {}
        # For each short wait, until when the run stays for it.
        self._short: dict[int, float] = {}
        # An outcome stays here until the workflow has made its call, and so do those that came after it.
        self._received: deque[Json] = deque()
        self._last_number = 0
        self._newest_called_after = 0
        self._is_newest_new = False
        self._last_call_at = self._last_result_at = 0.0
        self._listening: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_review_due = False

    def add(self, step: Step, due_in_ms: float | None, is_new: bool) -> None:
        """`is_new` is False for a wait that an earlier attempt began."""
        index = step.header["index"]
        self._open[index] = step
        self._newest_called_after, self._is_newest_new = step.header["calledAfter"], is_new
        self._last_call_at = self._last_result_at = time.monotonic()
        if due_in_ms is not None and due_in_ms <= _SHORT_WAIT_MS:
            self._short[index] = self._last_call_at + max(0, due_in_ms) / 1000 + _LATE_OUTCOME_S
        self.review_soon()

    def after_step(self, step: Step) -> None:
        if self._open:
            self._last_result_at = time.monotonic()
            if step.wait is None:
                self._last_call_at = self._last_result_at
            self.review_soon()

    def close(self) -> None:
        self._open.clear()
        self._received.clear()
        self.main_task = None
        for pending in (self._timer, self._listening):
            if pending:
                pending.cancel()

    def review_soon(self) -> None:
        if self._open and not self._is_review_due:
            self._is_review_due = True
            # The review gets an empty context. It waits for the workflow's code to come to rest, so must not count as
            # that.
            contextvars.Context().run(spawn, self._review())

    async def _review(self) -> None:
        await self._setup.deliveries.workflow_at_rest()
        self._is_review_due = False
        if self._timer:
            self._timer.cancel()
        self._hand_over()
        if not self._open:
            return
        if self._setup.is_idle():
            stay_s = 0 if self._setup.leaves_at_once else self._worth_staying_until() - time.monotonic()
            if stay_s < _MIN_STAY_S and not self._may_go_on():
                self._setup.on_leave(round(self.replay_s * 1000))
                return
            delay_s = _LOOK_AGAIN_S if stay_s < _MIN_STAY_S else stay_s
            self._timer = asyncio.get_running_loop().call_later(delay_s, self.review_soon)
        self._listening = self._listening or spawn(self._listen())

    def _worth_staying_until(self) -> float:
        if self._newest_called_after != self._setup.deliveries.last_position:
            stay_s = _NEXT_OUTCOME_S
        else:
            # Staying for as long as a replay takes keeps a long loop of quick waits from being replayed once for each.
            stay_s = self.replay_s if self._is_newest_new else 0
        until = min(self._last_result_at + stay_s, self._last_call_at + _MAX_STAY_S)
        return max(until, max(self._short.values(), default=-math.inf))

    def _may_go_on(self) -> bool:
        """Whether the workflow is busy in code of its own, and so may yet call the step that asks for the signal."""
        if not any(step.is_awaited or step.is_owed for step in self._open.values()):
            return True
        main = self.main_task
        if main is None or main.done():
            return False
        if is_at_work(main):
            return True
        if time.monotonic() > self._last_call_at + _MAX_STAY_S:
            return False
        waits = {step.awaited for step in self._open.values()}
        return not all(is_stuck(task, waits) for task in (main, *self._setup.other_tasks()))

    async def _listen(self) -> None:
        try:
            while self._open:
                for outcome in await self._setup.await_outcomes(self._last_number):
                    self._last_number = outcome["number"]
                    self._received.append(outcome)
                self._hand_over()
            self._listening = None
        except Exception as error:
            self._setup.on_error(error)

    def _hand_over(self) -> None:
        while self._received and (step := self._open.pop(self._received[0]["index"], None)):
            self._short.pop(step.header["index"], None)
            self._setup.on_outcome(step, self._received.popleft())
