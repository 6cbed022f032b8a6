"""Runs a workflow in a unit test, with no server, on the same engine that a worker uses."""

import asyncio
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, get_args

from ._containment import contain_runs_on
from ._definitions import Tool, Workflow
from ._durations import duration_ms
from ._execution.execution import Execution
from ._simulated_waits import Clock, SimulatedWaits
from ._simulated_worker import LIMITS, Kill, KillMoment, OutputEvent, SimulatedWorker
from ._threads import arguments_for, is_async
from ._values import Json, check_name, decode, encode, encode_result, remember_modules

__all__ = ["KillMoment", "OutputEvent", "RecordedStep", "RunFailedError", "RunHeldError", "RunWaitingError", "TestRun"]

_RUN_ID = "run_test"


class RunFailedError(Exception):
    def __init__(self, code: str, message: str, stack: str | None) -> None:
        super().__init__(f"{message}\n{stack}" if stack else message)
        self.code = code
        self.message = message


class RunHeldError(Exception):
    """The run waits for `resolve`."""


class RunWaitingError(Exception):
    """The run waits for a `signal`, with no timeout to skip to."""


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

    `stubs` has functions to run instead of the steps, tools and child runs of those names. `workflows` has those that
    are started as children by name.
    """

    __test__ = False  # pytest would take it for a class of tests.

    def __init__(
        self,
        workflow: Workflow,
        input: object = None,
        *,
        stubs: Mapping[str, Callable[..., Any]] | None = None,
        workflows: Iterable[Workflow] = (),
    ) -> None:
        self.run_id = _RUN_ID
        # The child runs that it has started, oldest first.
        self.children: list[TestRun] = []
        # The chunks and resets that a follower would have had, oldest first.
        self.live_output: list[OutputEvent] = []
        self._name = workflow.name
        self._stubs = stubs or {}
        self._workflows = {one.name: one for one in (workflow, *workflows)}
        self._workflow: Workflow | None = _with_stubs(workflow, self._stubs, self._workflows)
        self._input = encode("The input of the run", input, LIMITS)
        self._journal: dict[int, Json] = {}
        self._waits = SimulatedWaits(self._journal, Clock())
        self._root = self
        # For a child that is not detached: its parent, and the index of the call that waits for it.
        self._caller: tuple[TestRun, int] | None = None
        self._is_waiting = False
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
                decode(one.get("input"), is_tagged=one["kind"] == "tool"),
                decode(one.get("result"), is_tagged=one["kind"] in ("step", "tool")),
            )
            for _, one in sorted(self._journal.items())
        ]

    @property
    def waiting_for(self) -> Literal["signal", "children", "time"] | None:
        """None unless the run is waiting."""
        kinds = {self._journal[index]["kind"] for index in self._waits.open}
        if not self._is_waiting or not kinds:
            return None
        return "signal" if "signal" in kinds else "children" if "child" in kinds else "time"

    def signal(self, name: str, value: object = None) -> None:
        """Stores a signal until a wait of that name takes it."""
        check_name("signal", name)
        if self._end:
            raise ValueError(f"The run has ended, so it cannot take the signal {name}.")
        self._waits.signals.append((name, encode(f"The value of the signal {name}", value, LIMITS)))

    def skip_time(self, time: str | timedelta) -> None:
        """Runs as far as the run gets in that time, which passes at once. With "0s", that is up to its next wait."""
        asyncio.run(self.skip_time_async(time))

    def kill_at(self, name: str, moment: KillMoment = "after_effect", *, occurrence: int = 1) -> None:
        """Runs until that step or tool, and kills the worker there. `occurrence` counts the run's calls of it."""
        asyncio.run(self.kill_at_async(name, moment, occurrence=occurrence))

    def finish(self) -> Any:
        """Skips time, and returns the run's output, or raises RunFailedError, RunHeldError or RunWaitingError."""
        return asyncio.run(self.finish_async())

    async def skip_time_async(self, time: str | timedelta) -> None:
        if not isinstance(time, str | timedelta):
            raise TypeError(f"The time to skip must be a duration such as '90s', or a timedelta, not {time!r:.60}.")
        clock = self._waits.clock
        until_ms = clock.now_ms + math.ceil(duration_ms("The time to skip", time, None, ""))
        await self._run_ready(None)
        while clock.now_ms < until_ms:
            clock.now_ms = min([until_ms, *(at for run in self._root._family() for at in run._waits.deadlines())])
            await self._run_ready(None)

    async def kill_at_async(self, name: str, moment: KillMoment = "after_effect", *, occurrence: int = 1) -> None:
        if moment not in get_args(KillMoment):
            raise ValueError(f"The moment must be one of {', '.join(get_args(KillMoment))}, not {moment!r}.")
        if not await self._run_to_end(Kill(name, moment, occurrence)):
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
        await self._run_to_end(None)
        return self._output()

    def resolve(self, name: str, outcome: Literal["succeeded", "not_applied", "failed"], result: object = None) -> None:
        """Says what became of a held call, as `berthage runs resolve` does."""
        step = next((one for one in self._held() if one["name"] == name), None)
        if step is None:
            raise ValueError(f"No call of {name} is held.")
        if outcome == "not_applied":
            step["status"] = "interrupted"
        elif outcome == "succeeded":
            self._settle(step, "completed", encode_result("The result", result, LIMITS).text)
        elif outcome == "failed":
            message = result if isinstance(result, str) else f"The call to {name} was resolved as failed."
            self._settle(step, "failed", encode("The error", {"name": "Error", "message": message}, LIMITS))
        else:
            raise ValueError(f"The outcome must be succeeded, not_applied or failed, not {outcome!r}.")

    def _held(self) -> list[Json]:
        return [step for step in self._journal.values() if step["status"] == "held"]

    def _settle(self, step: Json, status: str, result: str | None) -> None:
        position = max(one.get("position", 0) for one in self._journal.values()) + 1
        step.update(status=status, result=result, position=position)

    def _output(self) -> Any:
        if self._end is None:
            runs = [run for run in self._family() if run._end is None]
            if held := [step["name"] for run in runs for step in run._held()]:
                raise RunHeldError(f"The run is held at {', '.join(held)}.")
            waits = [run._journal[index] for run in runs for index in run._waits.open]
            names = dict.fromkeys(step["name"] for step in waits if step["kind"] == "signal")
            raise RunWaitingError(f"The run waits for the signal {', '.join(names)}.")
        if self._end["outcome"] == "failed":
            raise RunFailedError(self._end["code"], self._end["message"], self._end.get("stack"))
        return decode(self._end.get("output"))

    def _family(self) -> Iterator["TestRun"]:
        yield self
        for child in self.children:
            yield from child._family()

    async def _run_to_end(self, kill: "Kill | None") -> bool:
        """Says whether the worker was killed, as do the next two."""
        while not await self._run_ready(kill):
            # A held call waits for the test, and a timeout must not pass meanwhile.
            if self._end or any(run._held() for run in self._family() if not run._end):
                return False
            if not any(run._waits.deadlines(only_stated=True) for run in self._family()):
                return False
            self._waits.clock.now_ms = min(at for run in self._root._family() for at in run._waits.deadlines())
        return True

    async def _run_ready(self, kill: "Kill | None") -> bool:
        """Gives the runs their turns, until each of them has ended, is held or waits."""
        has_moved = True
        while has_moved:
            has_moved = False
            for run in self._root._family():
                if run._end is None and (run._waits.settle_decided() or not run._is_waiting) and not run._held():
                    has_moved = True
                    if await run._attempt(kill if run is self else None):
                        return True
        return False

    async def _attempt(self, kill: "Kill | None") -> bool:
        self._is_waiting = False
        remember_modules()
        contain_runs_on(asyncio.get_running_loop())
        worker = SimulatedWorker(self._journal, self._waits, self._start_child, self._warnings, self.live_output, kill)
        attempt = {
            "token": f"{self.run_id}.1",
            "runId": self.run_id,
            "workflow": self._name,
            "keyScope": self.run_id,
            "input": self._input,
            "hasJournal": bool(self._journal),
            "recordStarts": True,
        }
        Execution(attempt, worker).start(self._workflow)
        await worker.ended
        self._is_waiting = worker.is_waiting
        if worker.end:
            self._conclude(worker.end)
        return worker.was_killed

    def _start_child(self, step: Json) -> None:
        name, index = step["name"], step["index"]
        workflow = _stub_of_child(name, self._stubs[name]) if name in self._stubs else self._workflows.get(name)
        child = TestRun(
            workflow or Workflow(name, lambda: None),
            decode(step.get("input")),
            stubs=self._stubs,
            workflows=self._workflows.values(),
        )
        if workflow is None:
            child._workflow = None
        self.children.append(child)
        child.run_id = f"{self.run_id}_{len(self.children)}"
        child._root, child._waits.clock = self._root, self._waits.clock
        if step["child"].get("detached"):
            self._waits.end(index, "completed", encode("The id", child.run_id, LIMITS))
        else:
            child._caller = (self, index)

    def _conclude(self, end: Json) -> None:
        self._end = end
        self._waits.open.clear()
        for child in self.children:
            if child._caller and not child._end:
                child._conclude({"outcome": "failed", "code": "CANCELLED", "message": "Its parent has ended."})
        if self._caller:
            parent, index = self._caller
            if end["outcome"] == "completed":
                parent._waits.end(index, "completed", end.get("output"))
            else:
                message = f"The child run {self.run_id} ({self._name}) failed: {end['message']}"
                error = {"name": "ChildRunError", "message": message, "code": end["code"], "runId": self.run_id}
                parent._waits.end(index, "failed", encode("The error", error, LIMITS))


class _StubbingContext:
    def __init__(self, inner: Any, stubs: Mapping[str, Callable[..., Any]], workflows: dict[str, Workflow]) -> None:
        self.run_id, self.sleep, self.wait_for = inner.run_id, inner.sleep, inner.wait_for
        self._workflows = workflows
        self._inner = inner
        self._stubs = stubs

    def step(self, name: str, run: Callable[..., Any], **options: Any) -> Any:
        return self._inner.step(name, self._stubs.get(name, run), **options)

    def call(self, tool: Tool[Any, Any], input: object) -> Any:
        if isinstance(tool, Tool) and tool.name in self._stubs:
            tool = dataclasses.replace(tool, run=self._stubs[tool.name])
        return self._inner.call(tool, input)

    def run(self, workflow: object, *arguments: object, **options: object) -> Any:
        if isinstance(workflow, Workflow):
            self._workflows[workflow.name] = workflow
        return self._inner.run(workflow, *arguments, **options)


def _stub_of_child(name: str, stub: Callable[..., Any]) -> Workflow:
    return Workflow(name, lambda input, ctx: ctx.call(Tool(name, stub), input))


def _with_stubs(
    workflow: Workflow, stubs: Mapping[str, Callable[..., Any]], workflows: dict[str, Workflow]
) -> Workflow:
    def run(input: object, ctx: Any) -> Any:
        return workflow.run(*arguments_for(workflow.run, input, _StubbingContext(ctx, stubs, workflows)))

    async def run_async(input: object, ctx: Any) -> Any:
        return await run(input, ctx)

    return dataclasses.replace(workflow, run=run_async if is_async(workflow.run) else run)
