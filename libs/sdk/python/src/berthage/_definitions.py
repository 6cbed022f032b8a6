import threading
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, Protocol, TypeVar, get_args, overload

from ._durations import step_timeout_ms
from ._values import check_name

RecoveryPolicy = Literal["idempotent_retry", "unknown_outcome", "hold"]
"""What becomes of a call that a kill, a crash or a resize cuts off."""

Duration = str | timedelta
"""A length of time, such as "500ms", "90s" or "5m"."""

WaitTime = str | timedelta | datetime
"""A duration such as "500ms", "90s", "5m", "2h" or "3d", or a datetime with a time zone. At most 366 days off."""

_MAX_COUNT = 2**31 - 1

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True)
class Call:
    """What a step's or a tool's function is given, if it has a parameter for it."""

    idempotency_key: str
    """The same each time that this step runs. Pass it to services that honour such keys."""
    run_id: str
    try_number: int
    """Counts the tries that the step's own `retry` setting makes, from 1. A new worker goes on from a long delay."""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set at the step's timeout, and when the run ends without this step. An async function is cancelled too."""
    emit: Callable[[object], None] = field(default=lambda value: None, repr=False, compare=False)
    """Sends a JSON value to whoever follows the run. It returns at once, so an async function does not await it."""


@dataclass(frozen=True)
class Retry:
    """Tries again when the function raises. The delay doubles each time, up to a minute. Above 1 s, it is a wait."""

    max_attempts: int
    delay_ms: float = 1000


@dataclass(frozen=True, kw_only=True)
class Concurrency:
    """The most runs of a workflow that are on a worker at once, across all workers: for each key, and in all."""

    per_key: int | None = None
    total: int | None = None

    def __post_init__(self) -> None:
        if self.per_key is None and self.total is None:
            raise TypeError("Concurrency needs per_key, total or both, as in Concurrency(per_key=2, total=20).")
        check_count("The per_key of a Concurrency", self.per_key)
        check_count("The total of a Concurrency", self.total)


@dataclass(frozen=True)
class Confirmed(Generic[Out]):
    """What a tool's check returns when the call is known to have taken effect."""

    result: Out


Check = Callable[..., Confirmed[Any] | Awaitable[Confirmed[Any] | None] | None]


@dataclass(frozen=True)
class Tool(Generic[In, Out]):
    name: str
    run: Callable[..., Any]
    recovery_policy: RecoveryPolicy = "unknown_outcome"
    check: Check | None = None
    retry: Retry | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        check_name("tool", self.name)
        if self.recovery_policy not in get_args(RecoveryPolicy):
            choices = ", ".join(get_args(RecoveryPolicy))
            raise ValueError(
                f"The recovery_policy of {self.name} must be one of {choices}, not {self.recovery_policy!r}."
            )
        check_retry(self.name, self.retry)
        step_timeout_ms(self.name, self.timeout)


@dataclass(frozen=True)
class Workflow:
    name: str
    run: Callable[..., Any]
    memory_mib: int | None = None
    max_open_steps: int | None = None
    concurrency: Concurrency | None = None
    input: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        check_name("workflow", self.name)
        if self.input is not None and not callable(getattr(self.input, "model_validate", self.input)):
            wanted = "a function, or a class with model_validate"
            raise TypeError(f"The input of {self.name} must be {wanted}, not {self.input!r:.60}.")
        check_count(f"The memory_mib of {self.name}", self.memory_mib)
        check_count(f"The max_open_steps of {self.name}", self.max_open_steps)
        if self.concurrency is not None and not isinstance(self.concurrency, Concurrency):
            example = "Concurrency(per_key=2, total=20)"
            raise TypeError(f"The concurrency of {self.name} must be like {example}, not {self.concurrency!r:.60}.")


class Context(Protocol):
    """The `ctx` of an async workflow. Results and tools' inputs are stored as JSON: a tuple comes back as a list."""

    @property
    def run_id(self) -> str: ...

    @overload
    async def step(
        self,
        name: str,
        run: Callable[[], Awaitable[Out]] | Callable[[Call], Awaitable[Out]],
        *,
        retry: Retry | None = None,
        timeout: Duration | None = None,
    ) -> Out: ...
    @overload
    async def step(
        self,
        name: str,
        run: Callable[[], Out] | Callable[[Call], Out],
        *,
        retry: Retry | None = None,
        timeout: Duration | None = None,
    ) -> Out: ...

    async def call(self, tool: Tool[In, Out], input: In) -> Out: ...

    async def sleep(self, name: str, time: WaitTime | None = None, *, seconds: float | None = None) -> None:
        """A run with nothing open but waits, such as this and the next two, holds no worker."""

    async def wait_for(
        self, name: str, *, timeout: WaitTime | None = None, timeout_seconds: float | None = None
    ) -> Any:
        """Takes the oldest signal of that name, and gives its value, or raises WaitTimeoutError."""

    async def run(
        self,
        workflow: Workflow | str,
        input: object = ...,
        *,
        memory_mib: int | None = None,
        tags: Collection[str] | None = None,
        concurrency_key: str | None = None,
        detached: bool = False,
    ) -> Any:
        """Starts a child run, and gives its output or raises ChildRunError. For a detached child, it gives the id."""


class BlockingContext(Protocol):
    """The `ctx` of a workflow that is a plain function. Its steps run one after another."""

    @property
    def run_id(self) -> str: ...

    @overload
    def step(
        self,
        name: str,
        run: Callable[[], Awaitable[Out]] | Callable[[Call], Awaitable[Out]],
        *,
        retry: Retry | None = None,
        timeout: Duration | None = None,
    ) -> Out: ...
    @overload
    def step(
        self,
        name: str,
        run: Callable[[], Out] | Callable[[Call], Out],
        *,
        retry: Retry | None = None,
        timeout: Duration | None = None,
    ) -> Out: ...

    def call(self, tool: Tool[In, Out], input: In) -> Out: ...

    def sleep(self, name: str, time: WaitTime | None = None, *, seconds: float | None = None) -> None:
        """A run with nothing open but waits, such as this and the next two, holds no worker."""

    def wait_for(self, name: str, *, timeout: WaitTime | None = None, timeout_seconds: float | None = None) -> Any:
        """Takes the oldest signal of that name, and gives its value, or raises WaitTimeoutError."""

    def run(
        self,
        workflow: Workflow | str,
        input: object = ...,
        *,
        memory_mib: int | None = None,
        tags: Collection[str] | None = None,
        concurrency_key: str | None = None,
        detached: bool = False,
    ) -> Any:
        """Starts a child run, and gives its output or raises ChildRunError. For a detached child, it gives the id."""


class _MakesTool(Protocol):
    @overload
    def __call__(
        self, run: Callable[[In], Awaitable[Out]] | Callable[[In, Call], Awaitable[Out]], /
    ) -> Tool[In, Out]: ...
    @overload
    def __call__(self, run: Callable[[In], Out] | Callable[[In, Call], Out], /) -> Tool[In, Out]: ...


@overload
def tool(name: Callable[[In], Awaitable[Out]] | Callable[[In, Call], Awaitable[Out]], /) -> Tool[In, Out]: ...
@overload
def tool(name: Callable[[In], Out] | Callable[[In, Call], Out], /) -> Tool[In, Out]: ...
@overload
def tool(
    name: str | None = None,
    *,
    recovery_policy: RecoveryPolicy = "unknown_outcome",
    check: Check | None = None,
    retry: Retry | None = None,
    timeout: Duration | None = None,
) -> _MakesTool: ...
def tool(
    name: Any = None,
    *,
    recovery_policy: RecoveryPolicy = "unknown_outcome",
    check: Check | None = None,
    retry: Retry | None = None,
    timeout: Duration | None = None,
) -> Any:
    """Makes a tool of a function `(input)` or `(input, call)`. By default a call that is cut off is not made again.

    `check(input, call)` asks the outside system about such a call, and returns `Confirmed(result)` or None.
    """
    return _decorator(name, lambda name, run: Tool(name, run, recovery_policy, check, retry, timeout))


@overload
def workflow(name: Callable[..., Any], /) -> Workflow: ...
@overload
def workflow(
    name: str | None = None,
    *,
    memory_mib: int | None = None,
    max_open_steps: int | None = None,
    concurrency: Concurrency | None = None,
    input: Callable[..., Any] | None = None,
) -> Callable[[Callable[..., Any]], Workflow]: ...
def workflow(
    name: Any = None,
    *,
    memory_mib: int | None = None,
    max_open_steps: int | None = None,
    concurrency: Concurrency | None = None,
    input: Callable[..., Any] | None = None,
) -> Any:
    """Makes a workflow of a function `(input, ctx)`.

    It runs again from its start on each new worker, so all that it does outside steps must be repeatable.
    `memory_mib` is what one run needs. With `max_open_steps`, further steps wait until one of those open has ended.
    `input` is a function, or a class with `model_validate`. If it raises, the run fails with INVALID_INPUT.
    """
    return _decorator(name, lambda name, run: Workflow(name, run, memory_mib, max_open_steps, concurrency, input))


def _decorator(name: Any, make: Callable[[str, Callable[..., Any]], object]) -> object:
    """Works bare and with arguments. With no name given, the function's own is used."""
    if callable(name):
        return make(name.__name__, name)
    return lambda run: make(run.__name__ if name is None else name, run)


def check_count(what: str, count: object) -> None:
    if count is not None and (isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= _MAX_COUNT):
        kind = ValueError if type(count) is int else TypeError
        raise kind(f"{what} must be a whole number from 1 to {_MAX_COUNT}, not {count!r:.60}.")


def check_retry(name: str, retry: object) -> None:
    if retry is not None and not isinstance(retry, Retry):
        raise TypeError(f"The retry of {name} must be like Retry(max_attempts=3), not {retry!r}.")


def by_name(workflows: Iterable[Workflow]) -> dict[str, Workflow]:
    named: dict[str, Workflow] = {}
    for one in workflows:
        if not isinstance(one, Workflow):
            raise TypeError(f"{getattr(one, '__name__', one)} is not a workflow. Put @workflow above it.")
        if named.setdefault(one.name, one) is not one:
            raise ValueError(f"Two workflows are named {one.name}.")
    if not named:
        raise ValueError("At least one workflow is needed.")
    return named
