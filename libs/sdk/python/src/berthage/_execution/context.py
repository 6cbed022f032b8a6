import asyncio
import concurrent.futures
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from .._definitions import Retry, Tool, check_retry
from .._ownership import running_now
from .._values import Encoded, Json, Limits, check_name, encode_input, hash_of
from .deliveries import Deliveries
from .faults import Faults
from .step import Step, Work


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
    """This is the name in the warning, if the workflow forgets to await the call."""
    call.__qualname__ = name
    return call


class AttemptContext:
    """The `ctx` of one attempt. It numbers each call, gives it its key, and hands it to `on_call`."""

    def __init__(
        self, attempt: Json, limits: Limits, run: Faults, deliveries: Deliveries, on_call: Callable[[Step], None]
    ) -> None:
        self._run = run
        self.run_id: str = attempt["runId"]
        self._key_scope: str = attempt["keyScope"]
        self._limits = limits
        self._deliveries = deliveries
        self._on_call = on_call
        self._called = 0
        self._occurrences: Counter[str] = Counter()

    def step(self, name: str, run: Callable[..., Any], *, retry: Retry | None = None) -> Coroutine[Any, Any, Any]:
        _refuse_misuse(self._run)
        check_name("step", name)
        check_retry(name, retry)
        if not callable(run):
            raise TypeError(f"The step {name} needs a function, not its result: ctx.step({name!r}, lambda: ...).")
        return _named(f"The step {name}", self._make("step", name, None, None, Work(run, retry)))

    def call(self, tool: Tool[Any, Any], input: object) -> Coroutine[Any, Any, Any]:
        _refuse_misuse(self._run)
        if not isinstance(tool, Tool):
            name = getattr(tool, "name", None) or getattr(tool, "__name__", tool)
            raise TypeError(f"{name} is not a tool. Put @tool above its function.")
        encoded = encode_input(f"The input of {tool.name}", input, self._limits)
        work = Work(tool.run, tool.retry, tool.check)
        return _named(f"The tool {tool.name}", self._make("tool", tool.name, tool.recovery_policy, encoded, work))

    async def _make(self, kind: str, name: str, policy: str | None, input: Encoded | None, work: Work) -> Any:
        # A key says "the nth such call", not "step n", so that it is the same in a retry whose branches interleave
        # differently.
        input_hash = None if input is None else hash_of(input.text)
        likeness = hash_of(f"{name}\n{input_hash or ''}")[:16]
        self._occurrences[likeness] += 1
        key = self._deliveries.borrow_key(name, input_hash)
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
        return await asyncio.shield(step.result)


class ThreadContext:
    """The `ctx` of a workflow that is a plain function. It is made on the thread that runs that function."""

    def __init__(self, inner: AttemptContext, loop: asyncio.AbstractEventLoop) -> None:
        self.run_id = inner.run_id
        self._inner = inner
        self._loop = loop
        self._thread = threading.current_thread()

    def step(self, name: str, run: Callable[..., Any], *, retry: Retry | None = None) -> Any:
        return self._wait_for(self._inner.step(name, run, retry=retry))

    def call(self, tool: Tool[Any, Any], input: object) -> Any:
        return self._wait_for(self._inner.call(tool, input))

    def _wait_for(self, step: Coroutine[Any, Any, Any]) -> Any:
        if threading.current_thread() is not self._thread:
            step.close()
            raise RuntimeError(
                "ctx was used from another thread, whose order could not be replayed. "
                "To run steps side by side, write the workflow with async def and asyncio.gather."
            )
        try:
            return asyncio.run_coroutine_threadsafe(step, self._loop).result()
        except concurrent.futures.CancelledError:
            # The attempt is over. Unlike the one caught here, this passes through `except Exception`.
            raise asyncio.CancelledError from None
