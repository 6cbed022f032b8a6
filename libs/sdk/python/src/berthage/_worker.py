import asyncio
import contextlib
import sys
import traceback
from typing import TYPE_CHECKING, NoReturn

from ._cgroup import die_if_a_child_was_killed
from ._connection import TIMEOUT_S, Connection, RefusalError
from ._containment import contain_runs_on
from ._containment.processes import wait_for_reapers
from ._definitions import Workflow
from ._errors import is_out_of_memory
from ._execution.execution import Execution
from ._mark_output import finish_lines_of
from ._monitor import Monitor
from ._outbox import Outbox
from ._output import exit_now, flush_output, log
from ._output_sender import OutputSender
from ._threads import call_on, in_thread, spawn
from ._usage import UsageMeter, own_usage
from ._values import Json, Limits

if TYPE_CHECKING:
    from ._memory.gauge import Gauge

# The server answers a claim within 20 s.
_CLAIM_TIMEOUT_S = 25


class Worker:
    """Claims runs while it has room for them, until it is drained."""

    def __init__(
        self, connection: Connection, registered: Json, workflows: dict[str, Workflow], gauge: "Gauge | None"
    ) -> None:
        self.limits = Limits(
            registered["maxPayloadBytes"], registered["maxPayloadDepth"], registered.get("cancelGraceMs", 5000)
        )
        self.outbox = Outbox(self._record, self.on_fatal)
        self.output_sender = OutputSender(registered, connection.emit)
        self.can_wait = "waits" in registered.get("features", [])
        self.leaves_at_once = False
        self._connection = connection
        self._workflows = workflows
        self._gauge = gauge
        # No runtime watches a customer's worker, so it tells the server itself when it drains and when it ends.
        self.is_managed: bool = registered["hosting"] == "managed"
        self._features: list[str] = registered.get("features", [])
        self._executions: set[Execution] = set()
        self._directives: Json = {"drain": False, "concurrency": registered["concurrency"], "cancel": []}
        self._is_draining = False
        self._changed = asyncio.Event()
        self._claiming: asyncio.Task[None] | None = None
        self._announcing: asyncio.Task[None] | None = None
        self._exit_code: int | None = None
        loop = asyncio.get_running_loop()
        self._monitor = Monitor(
            connection, registered, gauge, lambda known: call_on(loop, self._obey, known), self.on_fatal
        )
        self._meter = UsageMeter(self._monitor)
        contain_runs_on(loop)

    async def work(self) -> None:
        self._claiming = spawn(self._claim_runs())
        try:
            while self._executions or not self._is_draining:
                await self._next_change()
            if self._exit_code is not None:
                await in_thread(wait_for_reapers)
                self._exit_as_crashed(self._exit_code)
            # An exit is planned only if the server has heard of the drain.
            if self._announcing and self.is_managed:
                await asyncio.wait([self._announcing], timeout=TIMEOUT_S)
        finally:
            self._claiming.cancel()
            self._monitor.stop()
        if not self.is_managed:
            await in_thread(self._connection.leave, "drained")

    def drain(self) -> None:
        if self._is_draining:
            return
        self._is_draining = True
        # After a hard exit, the server's short grace must not end first: that is a planned stop, which blames no run.
        if not self.is_managed and self._exit_code is None:
            self._announcing = spawn(self._announce_drain())
        # If this cuts off a claim that had been granted, the server takes those runs back when this worker exits.
        if self._claiming:
            self._claiming.cancel()
        for execution in list(self._executions):
            execution.notify("HAND_OVER")
        self._changed.set()

    def retire(self, reason: str) -> None:
        """Drains although nobody has asked for it, and has the server start a replacement meanwhile."""
        if self._is_draining:
            return
        log(f"the worker hands its runs over and exits, because {reason}")
        if self.is_managed and "drain" in self._features:
            self._announcing = spawn(self._announce_drain())
        self.drain()

    def exit_unless_shared(self, execution: Execution, code: int, is_stuck: bool) -> None:
        if is_stuck or all(one is execution for one in self._executions.copy()):
            self._exit_as_crashed(code)

    def on_crashed(self, execution: Execution, code: int) -> None:
        """The run stays on this worker in the server's eyes. Once it is the only one, the exit is blamed on it."""
        if self._exit_code is None:
            self._exit_code = code
        self.retire(f"{execution.attempt['runId']} tried to end the process")

    async def warn(self, token: str, warnings: list[str]) -> None:
        if "warn" in self._features:
            await self._connection.send("warn", {"token": token, "warnings": warnings})

    async def read_journal(self, token: str, after: int) -> Json:
        return await self._connection.send("journal", {"token": token, "after": after})

    async def await_outcomes(self, token: str, after: int) -> list[Json]:
        return await self._connection.await_outcomes(token, after)

    def usage_of(self, execution: Execution) -> Json:
        return {**self._meter.usage_of(execution), **own_usage(execution.account)}

    def on_ended(self, execution: Execution) -> None:
        self._executions.remove(execution)
        finish_lines_of(execution.attempt["runId"])
        self._meter.end(execution)
        if self._gauge and execution.account:
            self._gauge.close_run(execution.account)
        self._monitor.is_busy = bool(self._executions)
        self._changed.set()

    def on_fatal(self, error: Exception) -> NoReturn:
        """A worker that the server has given up on must not go on acting in the world. Any thread may call this."""
        grace_is_over = self._is_draining and isinstance(error, RefusalError) and error.code == "UNAUTHENTICATED"
        try:
            flush_output()
            if is_out_of_memory(error):
                if self._gauge:
                    self._gauge.report_refusal(error)
                traceback.print_exception(error)
                # The runtime reads this last line as it does that of an uncaught MemoryError.
                print("MemoryError: the worker ends, so that Berthage recovers its runs", file=sys.stderr, flush=True)
                if not self.is_managed:
                    self._connection.leave("out_of_memory")
            else:
                reason = "the time to drain is over; the open runs go on elsewhere" if grace_is_over else error
                log(str(reason))
        finally:
            exit_now(0 if grace_is_over else 1)

    def _exit_as_crashed(self, code: int) -> NoReturn:
        if not self.is_managed:
            self._connection.leave("crashed")
        # A draining worker's 0 would pass for a planned end, and the run would be repeated for ever.
        exit_now(code or int(self._is_draining))

    async def _record(self, writes: Json) -> Json:
        die_if_a_child_was_killed()
        return await self._connection.send("record", writes)

    async def _announce_drain(self) -> None:
        with contextlib.suppress(Exception):
            await self._connection.send("drain", {})

    async def _claim_runs(self) -> None:
        received = 0
        try:
            while not self._is_draining:
                slots = self._directives["concurrency"] - len(self._executions)
                if slots <= 0:
                    await self._next_change()
                    continue
                claim = await self._connection.send("claim", {"slots": slots, "received": received}, _CLAIM_TIMEOUT_S)
                received = claim["received"]
                self._begin(claim.pop("attempts"))
                if claim["drain"]:
                    self.drain()
        except Exception as error:
            self.on_fatal(error)

    def _begin(self, attempts: list[Json]) -> None:
        if not attempts:
            return
        self._monitor.is_busy = True
        gauge = self._gauge
        executions = [Execution(attempt, self, gauge.open_run(attempt) if gauge else None) for attempt in attempts]
        self._executions.update(executions)
        self._meter.begin(executions)
        for execution in executions:
            if execution.attempt["token"] in self._directives["cancel"]:
                execution.notify("HAND_OVER")
            else:
                execution.start(self._workflows.get(execution.attempt["workflow"]))

    def _obey(self, directives: Json) -> None:
        self._directives = directives
        for execution in list(self._executions):
            if execution.attempt["token"] in directives["cancel"]:
                execution.notify("CANCEL")
        if directives["drain"]:
            self.drain()
        self._changed.set()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
