import asyncio
import contextlib
import os
import sys
import traceback
from typing import NoReturn

from ._cgroup import die_if_a_child_was_killed
from ._connection import Connection, RefusalError
from ._definitions import Workflow
from ._errors import is_out_of_memory
from ._execution.execution import Execution
from ._monitor import Monitor
from ._outbox import Outbox
from ._threads import call_on, in_thread, spawn
from ._usage import UsageMeter
from ._values import Json, Limits

# The server answers a claim within 20 s.
_CLAIM_TIMEOUT_S = 25


class Worker:
    """Claims runs while it has room for them, until it is drained."""

    def __init__(self, connection: Connection, registered: Json, workflows: dict[str, Workflow]) -> None:
        self.limits = Limits(registered["maxPayloadBytes"], registered["maxPayloadDepth"])
        self.outbox = Outbox(self._record, self.on_fatal)
        self._connection = connection
        self._workflows = workflows
        # No runtime watches a customer's worker, so it tells the server itself when it drains and when it ends.
        self._is_unwatched = registered["hosting"] != "managed"
        self._executions: set[Execution] = set()
        self._directives: Json = {"drain": False, "concurrency": registered["concurrency"], "cancel": []}
        self._is_draining = False
        self._changed = asyncio.Event()
        self._claiming: asyncio.Task[None] | None = None
        loop = asyncio.get_running_loop()
        self._monitor = Monitor(connection, registered, lambda known: call_on(loop, self._obey, known), self.on_fatal)
        self._meter = UsageMeter(self._monitor)

    async def work(self) -> None:
        self._claiming = spawn(self._claim_runs())
        try:
            while self._executions or not self._is_draining:
                await self._next_change()
        finally:
            self._claiming.cancel()
            self._monitor.stop()
        if self._is_unwatched:
            await in_thread(self._connection.leave, "drained")

    def drain(self) -> None:
        if self._is_draining:
            return
        self._is_draining = True
        if self._is_unwatched:
            spawn(self._announce_drain())
        # If this cuts off a claim that had been granted, the server takes those runs back when this worker exits.
        if self._claiming:
            self._claiming.cancel()
        for execution in list(self._executions):
            execution.notify("HAND_OVER")
        self._changed.set()

    async def read_journal(self, token: str, after: int) -> Json:
        return await self._connection.send("journal", {"token": token, "after": after})

    def usage_of(self, execution: Execution) -> Json:
        return self._meter.usage_of(execution)

    def on_ended(self, execution: Execution) -> None:
        self._executions.remove(execution)
        self._meter.end(execution)
        self._monitor.is_busy = bool(self._executions)
        self._changed.set()

    def on_fatal(self, error: Exception) -> NoReturn:
        """A worker that the server has given up on must not go on acting in the world. Any thread may call this."""
        grace_is_over = self._is_draining and isinstance(error, RefusalError) and error.code == "UNAUTHENTICATED"
        try:
            sys.stdout.flush()
            if is_out_of_memory(error):
                traceback.print_exception(error)
                # The runtime reads this last line as it does that of an uncaught MemoryError.
                print("MemoryError: the worker ends, so that Berthage recovers its runs", file=sys.stderr, flush=True)
                if self._is_unwatched:
                    self._connection.leave("out_of_memory")
            else:
                reason = "the time to drain is over; the open runs go on elsewhere" if grace_is_over else error
                print(f"berthage: {reason}", file=sys.stderr, flush=True)
        finally:
            os._exit(0 if grace_is_over else 1)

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
        executions = [Execution(attempt, self) for attempt in attempts]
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
