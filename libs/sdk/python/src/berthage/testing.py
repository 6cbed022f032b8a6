"""Runs a workflow in a unit test, with no server, on the same engine that a worker uses."""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ._containment import contain_runs_on
from ._definitions import Tool, Workflow
from ._execution.execution import Execution
from ._outbox import Outbox
from ._threads import arguments_for, is_async
from ._values import Json, Limits, decode, encode, encode_result, remember_modules

__all__ = ["KillMoment", "RecordedStep", "RunFailedError", "RunHeldError", "TestRun"]

KillMoment = Literal["before_effect", "after_effect", "after_result"]
"""The step's start is recorded and its function has not run; it has run and its result is lost; that is recorded."""

_LIMITS = Limits(max_payload_bytes=4 * 1024 * 1024, max_payload_depth=200)
_RUN_ID = "run_test"


class RunFailedError(Exception):
    def __init__(self, code: str, message: str, stack: str | None) -> None:
        super().__init__(f"{message}\n{stack}" if stack else message)
        self.code = code
        self.message = message


class RunHeldError(Exception):
    """The run waits for `resolve`."""


@dataclass(frozen=True)
class RecordedStep:
    name: str
    kind: str
    status: str
    idempotency_key: str
    input: Any
    result: Any


class TestRun:
    """One run. `kill_at` and `finish` each start a new worker, which replays what the earlier ones recorded.

    `stubs` has functions to run instead of the steps and tools of those names.
    """

    __test__ = False  # pytest would take it for a class of tests.

    def __init__(
        self, workflow: Workflow, input: object = None, *, stubs: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        self._workflow = _with_stubs(workflow, stubs or {})
        self._input = encode("The input of the run", input, _LIMITS)
        self._journal: dict[int, Json] = {}
        self._end: Json | None = None
        self._warnings: dict[str, None] = {}

    @property
    def warnings(self) -> list[str]:
        """What a server would show as the run's warnings."""
        return list(self._warnings)

    @property
    def steps(self) -> list[RecordedStep]:
        """In the order in which they were called."""
        return [
            RecordedStep(
                one["name"],
                one["kind"],
                one["status"],
                one["key"],
                decode(one.get("input"), is_tagged=True),
                decode(one.get("result"), is_tagged=True),
            )
            for _, one in sorted(self._journal.items())
        ]

    def kill_at(self, name: str, moment: KillMoment = "after_effect", *, occurrence: int = 1) -> None:
        """Runs until that step or tool, and kills the worker there. `occurrence` counts the run's calls of it."""
        asyncio.run(self.kill_at_async(name, moment, occurrence=occurrence))

    def finish(self) -> Any:
        """Returns the run's output, or raises RunFailedError or RunHeldError."""
        return asyncio.run(self.finish_async())

    async def kill_at_async(self, name: str, moment: KillMoment = "after_effect", *, occurrence: int = 1) -> None:
        if moment not in get_args(KillMoment):
            raise ValueError(f"The moment must be one of {', '.join(get_args(KillMoment))}, not {moment!r}.")
        if not await self._attempt(_Kill(name, moment, occurrence)):
            self._output()
            called = ", ".join(step.name for step in self.steps) or "none"
            raise AssertionError(f"The run ended before call {occurrence} of {name}. Its steps were: {called}.")
        for _, step in sorted(self._journal.items()):
            if step["status"] != "running":
                continue
            if step["hasCheck"]:
                step["status"] = "awaiting_check"
            elif step["policy"] == "unknown_outcome":
                self._settle(step, "unknown_outcome", None)
            else:
                step["status"] = "held" if step["policy"] == "hold" else "interrupted"

    async def finish_async(self) -> Any:
        await self._attempt(None)
        return self._output()

    def resolve(self, name: str, outcome: Literal["succeeded", "not_applied", "failed"], result: object = None) -> None:
        """Says what became of a held call, as `berthage runs resolve` does."""
        step = next((one for one in self._held() if one["name"] == name), None)
        if step is None:
            raise ValueError(f"No call of {name} is held.")
        if outcome == "not_applied":
            step["status"] = "interrupted"
        elif outcome == "succeeded":
            self._settle(step, "completed", encode_result("The result", result, _LIMITS).text)
        elif outcome == "failed":
            message = result if isinstance(result, str) else f"The call to {name} was resolved as failed."
            self._settle(step, "failed", encode("The error", {"name": "Error", "message": message}, _LIMITS))
        else:
            raise ValueError(f"The outcome must be succeeded, not_applied or failed, not {outcome!r}.")

    def _held(self) -> list[Json]:
        return [step for step in self._journal.values() if step["status"] == "held"]

    def _settle(self, step: Json, status: str, result: str | None) -> None:
        position = max(one.get("position", 0) for one in self._journal.values()) + 1
        step.update(status=status, result=result, position=position)

    def _output(self) -> Any:
        if self._end is None:
            raise RunHeldError(f"The run is held at {', '.join(step['name'] for step in self._held())}.")
        if self._end["outcome"] == "failed":
            raise RunFailedError(self._end["code"], self._end["message"], self._end.get("stack"))
        return decode(self._end.get("output"))

    async def _attempt(self, kill: "_Kill | None") -> bool:
        """Says whether the worker was killed."""
        if self._end or self._held():
            return False
        remember_modules()
        contain_runs_on(asyncio.get_running_loop())
        worker = _TestWorker(self._journal, self._warnings, kill)
        attempt = {
            "token": f"{_RUN_ID}.1",
            "runId": _RUN_ID,
            "keyScope": _RUN_ID,
            "input": self._input,
            "hasJournal": bool(self._journal),
            "recordStarts": True,
        }
        Execution(attempt, worker).start(self._workflow)
        await worker.ended
        self._end = worker.end
        return worker.was_killed


@dataclass(frozen=True)
class _Kill:
    name: str
    moment: KillMoment
    occurrence: int


class _TestWorker:
    """Stands in for the worker and the server during one attempt."""

    limits = _LIMITS

    def __init__(self, journal: dict[int, Json], warnings: dict[str, None], kill: _Kill | None) -> None:
        self.outbox = Outbox(self._record, self.on_fatal)
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.end: Json | None = None
        self.was_killed = False
        self._journal = journal
        self._warnings = warnings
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
        if self.was_killed:
            return {"notices": [{"token": write["token"], "code": "STALE_ATTEMPT", "declined": []}]}
        if write.get("end", {}).get("outcome") in ("completed", "failed"):
            self.end = write["end"]
        return {"notices": []}

    def _kill_moment_of(self, step: Json) -> KillMoment | None:
        kill = self._kill
        if kill is None or step["name"] != kill.name:
            return None
        earlier = sum(one["name"] == kill.name and index < step["index"] for index, one in self._journal.items())
        statuses = ("running",) if kill.moment == "before_effect" else ("completed", "failed")
        return kill.moment if earlier + 1 == kill.occurrence and step["status"] in statuses else None


class _StubbingContext:
    def __init__(self, inner: Any, stubs: Mapping[str, Callable[..., Any]]) -> None:
        self.run_id = inner.run_id
        self._inner = inner
        self._stubs = stubs

    def step(self, name: str, run: Callable[..., Any], **options: Any) -> Any:
        return self._inner.step(name, self._stubs.get(name, run), **options)

    def call(self, tool: Tool[Any, Any], input: object) -> Any:
        if isinstance(tool, Tool) and tool.name in self._stubs:
            tool = dataclasses.replace(tool, run=self._stubs[tool.name])
        return self._inner.call(tool, input)


def _with_stubs(workflow: Workflow, stubs: Mapping[str, Callable[..., Any]]) -> Workflow:
    def run(input: object, ctx: Any) -> Any:
        return workflow.run(*arguments_for(workflow.run, input, _StubbingContext(ctx, stubs)))

    async def run_async(input: object, ctx: Any) -> Any:
        return await run(input, ctx)

    return dataclasses.replace(workflow, run=run_async if is_async(workflow.run) else run)
