"""The part of the test kit that a run takes for its worker and its server."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ._execution.execution import Execution
from ._outbox import Outbox
from ._output_sender import OutputSender
from ._simulated_waits import SimulatedWaits
from ._values import Json, Limits, decode

KillMoment = Literal["before_effect", "after_effect", "after_result"]
"""The step's start is recorded and its function has not run; it has run and its result is lost; that is recorded."""

LIMITS = Limits(max_payload_bytes=4 * 1024 * 1024, max_payload_depth=200)
_POLL_S = 0.002


@dataclass(frozen=True)
class OutputEvent:
    type: Literal["chunk", "reset"]
    step_id: str
    value: Any = None


@dataclass(frozen=True)
class Kill:
    name: str
    moment: KillMoment
    occurrence: int


class SimulatedWorker:
    """Stands in for the worker and the server during one attempt."""

    limits = LIMITS
    can_wait = True
    leaves_at_once = True

    def __init__(
        self,
        journal: dict[int, Json],
        waits: SimulatedWaits,
        start_child: Callable[[Json], None],
        warnings: dict[str, None],
        live_output: list[OutputEvent],
        kill: Kill | None,
    ) -> None:
        self.outbox = Outbox(self._record, self.on_fatal)
        self.output_sender = OutputSender({"features": ["emit"]}, self._emit)
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.end: Json | None = None
        self.was_killed = False
        self.is_waiting = False
        self._journal = journal
        self._waits = waits
        self._start_child = start_child
        self._warnings = warnings
        self._live_output = live_output
        self._kill = kill

    def exit_unless_shared(self, execution: Execution, code: int, is_stuck: bool) -> None:
        """The process always is shared, with the other tests."""

    def on_crashed(self, execution: Execution, code: int) -> None:
        self.end = {"outcome": "failed", "code": "WORKER_CRASHED", "message": f"The run exited with code {code}."}

    async def warn(self, token: str, warnings: list[str]) -> None:
        self._warnings |= dict.fromkeys(warnings)

    async def read_journal(self, token: str, after: int) -> Json:
        steps = [{"result": None, **step} for step in self._journal.values()]
        settled = sorted((step for step in steps if "position" in step), key=lambda step: step["position"])
        unsettled = [
            {**step, "status": "interrupted"} if step["status"] == "running" else step
            for step in steps
            if "position" not in step
        ]
        return {"settled": settled, "unsettled": unsettled, "carried": [], "more": False}

    async def await_outcomes(self, token: str, after: int) -> list[Json]:
        """The run is still at work. So no time is skipped, but a wait that is shorter than that work does end."""
        waits, asked_at = self._waits, time.monotonic()
        while not waits.decided[after:]:
            await asyncio.sleep(_POLL_S)
            deadline = min(waits.deadlines(), default=None)
            if deadline is not None and deadline <= waits.clock.now_ms + (time.monotonic() - asked_at) * 1000:
                waits.clock.now_ms = max(waits.clock.now_ms, deadline)
            waits.decide()
        return waits.decided[after:]

    def usage_of(self, execution: Execution) -> Json:
        return {}

    def on_ended(self, execution: Execution) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    def on_fatal(self, error: Exception) -> None:
        if not self.ended.done():
            self.ended.set_exception(error)

    async def _record(self, request: Json) -> Json:
        (write,) = request["writes"]
        for step in write["steps"]:
            if self.was_killed:
                break
            moment = self._kill_moment_of(step)
            self.was_killed = moment is not None
            if moment != "after_effect":
                self._journal.setdefault(step["index"], {}).update(step)
            if step["status"] == "waiting":
                self._waits.begin(step)
                if step["kind"] == "child":
                    self._start_child(step)
        if self.was_killed:
            return {"notices": [{"token": write["token"], "code": "STALE_ATTEMPT", "declined": []}]}
        outcome = write.get("end", {}).get("outcome")
        self.is_waiting = outcome == "waiting"
        if outcome in ("completed", "failed"):
            self.end = write["end"]
        return {"notices": []}

    async def _emit(self, request: Json) -> Json:
        (write,) = request["writes"]
        for entry in [] if self.was_killed else write["entries"]:
            self._journal[entry["index"]]["hasEmitted"] = True
            kind: Literal["chunk", "reset"] = "chunk" if "value" in entry else "reset"
            self._live_output.append(OutputEvent(kind, str(entry["index"]), decode(entry.get("value"))))
        return {"pauseMs": 0}

    def _kill_moment_of(self, step: Json) -> KillMoment | None:
        kill = self._kill
        if kill is None or step["name"] != kill.name:
            return None
        earlier = sum(one["name"] == kill.name and index < step["index"] for index, one in self._journal.items())
        statuses = ("running",) if kill.moment == "before_effect" else ("completed", "failed")
        return kill.moment if earlier + 1 == kill.occurrence and step["status"] in statuses else None
