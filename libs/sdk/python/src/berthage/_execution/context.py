import asyncio
import concurrent.futures
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from .._definitions import Retry, Tool, check_retry
from .._durations import step_timeout_ms
from .._ownership import running_now
from .._values import Encoded, Json, Limits, check_name, encode, encode_input, hash_of
from .deliveries import Deliveries
from .faults import Faults
from .late_calls import LateCalls
from .step import Step, Work
from .wait_checks import child_options_of, deadline_of, workflow_name_of

_NO_INPUT = object()


def _refuse_misuse(run: Faults) -> None:
    if run.is_forked:
        raise RuntimeError("ctx was used in a forked process, which is not the worker.")
    owner = running_now.get()
    enclosing = owner and owner.step
    if enclosing and enclosing.run_id == run.run_id and enclosing.is_running:
        raise RuntimeError(
            f"ctx was used inside {enclosing.header['name']}. "
            "Steps and tools cannot be nested: call them from the workflow."
        )


def _named(name: str, call: Coroutine[Any, Any, Any]) -> Coroutine[Any, Any, Any]:
    """Names the coroutine, for the warning that appears if the workflow forgets to await it."""
    call.__qualname__ = name
    return call


class AttemptContext:
    """The `ctx` of one attempt. It numbers each call, gives it its key, and hands it to `on_call`."""

    def __init__(
        self,
        attempt: Json,
        limits: Limits,
        can_wait: bool,
        run: Faults,
        deliveries: Deliveries,
        on_call: Callable[[Step], None],
    ) -> None:
        self._run = run
        self.run_id: str = attempt["runId"]
        self._key_scope: str = attempt["keyScope"]
        self.late_calls = LateCalls(run)
        self._limits = limits
        self._can_wait = can_wait
        self._deliveries = deliveries
        self._on_call = on_call
        self._called = 0
        self._occurrences: Counter[str] = Counter()

    @property
    def has_ended(self) -> bool:
        return self._run.has_ended

    def step(
        self, name: str, run: Callable[..., Any], *, retry: Retry | None = None, timeout: object = None
    ) -> Coroutine[Any, Any, Any]:
        _refuse_misuse(self._run)
        check_name("step", name)
        check_retry(name, retry)
        if not callable(run):
            raise TypeError(f"The step {name} needs a function, not its result: ctx.step({name!r}, lambda: ...).")
        work = Work(run, retry, timeout_ms=step_timeout_ms(name, timeout))
        return _named(f"The step {name}", self._make("step", name, None, None, work))

    def call(self, tool: Tool[Any, Any], input: object) -> Coroutine[Any, Any, Any]:
        _refuse_misuse(self._run)
        if not isinstance(tool, Tool):
            name = getattr(tool, "name", None) or getattr(tool, "__name__", tool)
            raise TypeError(f"{name} is not a tool. Put @tool above its function.")
        encoded = encode_input(f"The input of {tool.name}", input, self._limits)
        work = Work(tool.run, tool.retry, tool.check, timeout_ms=step_timeout_ms(tool.name, tool.timeout))
        return _named(f"The tool {tool.name}", self._make("tool", tool.name, tool.recovery_policy, encoded, work))

    def sleep(self, name: str, time: object = None, *, seconds: object = None) -> Coroutine[Any, Any, Any]:
        self._check_wait("sleep", name)
        return self._wait("sleep", name, deadline_of(f"The time of the sleep {name}", time, seconds, "seconds"))

    def wait_for(
        self, name: str, *, timeout: object = None, timeout_seconds: object = None
    ) -> Coroutine[Any, Any, Any]:
        self._check_wait("signal", name)
        if timeout is None and timeout_seconds is None:
            return self._wait("signal", name, {})
        what = f"The timeout of the wait for {name}"
        return self._wait("signal", name, deadline_of(what, timeout, timeout_seconds, "timeout_seconds"))

    def run(
        self,
        workflow: object,
        input: object = _NO_INPUT,
        *,
        memory_mib: object = None,
        tags: object = None,
        concurrency_key: object = None,
        detached: object = False,
    ) -> Coroutine[Any, Any, Any]:
        name = workflow_name_of(workflow)
        self._check_wait("child", name)
        child = child_options_of(name, memory_mib, tags, concurrency_key, detached)
        text = "" if input is _NO_INPUT else encode(f"The input of the child run of {name}", input, self._limits)
        return self._wait("child", name, {"child": child}, Encoded(text, False, []))

    def _check_wait(self, kind: str, name: str) -> None:
        _refuse_misuse(self._run)
        check_name(kind, name)
        if not self._can_wait:
            raise RuntimeError(
                f"The {kind} {name} needs a server with waits. "
                "Upgrade every Berthage server, and then restart this worker."
            )

    def _wait(self, kind: str, name: str, request: Json, input: Encoded | None = None) -> Coroutine[Any, Any, Any]:
        """A wait's time is no part of its input, so that it may be worked out from the clock."""
        return _named(f"The {kind} {name}", self._make(kind, name, None, input, Work(lambda: None, wait=request)))

    async def _make(self, kind: str, name: str, policy: str | None, input: Encoded | None, work: Work) -> Any:
        if self.has_ended:
            await self.late_calls.refuse(self._called)
        # A key says "the nth such call", not "step n", so that it is the same in a retry whose branches interleave
        # differently.
        input_hash = None if input is None else hash_of(input.text)
        likeness = hash_of(f"{name}\n{input_hash or ''}")[:16]
        self._occurrences[likeness] += 1
        key = self._deliveries.borrow_key(name, input_hash) if work.wait is None else None
        header = {
            "index": self._called,
            "kind": kind,
            "name": name,
            "inputHash": input_hash,
            "key": key or f"{self._key_scope}-{likeness}-{self._occurrences[likeness]}",
            "policy": policy,
            "hasCheck": work.check is not None,
            "calledAfter": self._deliveries.last_position,
        }
        self._called += 1
        step = Step(self._run, header, input, work)
        for loss in input.losses if input else ():
            self._run.warnings.add(loss)
        self._on_call(step)
        # A branch that is cancelled stops waiting. Its step goes on, since the journal may already hold its start.
        step.awaited = asyncio.shield(step.result)
        return await step.awaited


class ThreadContext:
    """The `ctx` of a workflow that is a plain function. It is made on the thread that runs that function."""

    def __init__(self, inner: AttemptContext, loop: asyncio.AbstractEventLoop) -> None:
        self.run_id = inner.run_id
        self._inner = inner
        self._loop = loop
        self._thread = threading.current_thread()

    def step(self, name: str, run: Callable[..., Any], *, retry: Retry | None = None, timeout: object = None) -> Any:
        return self._block_on(self._inner.step(name, run, retry=retry, timeout=timeout))

    def call(self, tool: Tool[Any, Any], input: object) -> Any:
        return self._block_on(self._inner.call(tool, input))

    def sleep(self, *arguments: Any, **options: Any) -> Any:
        return self._block_on(self._inner.sleep(*arguments, **options))

    def wait_for(self, *arguments: Any, **options: Any) -> Any:
        return self._block_on(self._inner.wait_for(*arguments, **options))

    def run(self, *arguments: Any, **options: Any) -> Any:
        return self._block_on(self._inner.run(*arguments, **options))

    def _block_on(self, step: Coroutine[Any, Any, Any]) -> Any:
        if threading.current_thread() is not self._thread:
            step.close()
            raise RuntimeError(
                "ctx was used from another thread, whose order could not be replayed. "
                "To run steps side by side, write the workflow with async def and asyncio.gather."
            )
        if self._inner.has_ended:
            step.close()
            self._inner.late_calls.refuse_on_thread()
        try:
            return asyncio.run_coroutine_threadsafe(step, self._loop).result()
        except concurrent.futures.CancelledError:
            # The attempt is over. Unlike the error caught here, asyncio's passes through `except Exception`.
            raise asyncio.CancelledError from None
