"""Which run, and which step, the code that is running belongs to."""

import contextlib
import os
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._execution.faults import Faults
    from ._execution.step import Step
    from ._memory.accounts import Account


@dataclass(frozen=True, eq=False)
class Owner:
    run: "Faults"
    step: "Step | None" = None
    """None for the workflow's own code."""

    @property
    def account(self) -> "Account | None":
        """Where the memory that this code allocates is counted. None where memory is not measured."""
        step = self.step and self.step.account
        return step if step and step.is_open else self.run.account

    @property
    def has_outlived_step(self) -> bool:
        """A finished step may have started a consumer that all the runs use, so its faults need not be this run's."""
        return self.step is not None and self.step.is_settled


running_now: ContextVar[Owner | None] = ContextVar("berthage_running_now", default=None)


def current_owner() -> Owner | None:
    """None in the SDK's own code, in code that no run started, and in a forked child."""
    owner = running_now.get() or owner_of(threading.current_thread())
    return owner if owner and owner.run.pid == os.getpid() else None


def owner_of(task_or_thread: object) -> Owner | None:
    return getattr(task_or_thread, "_berthage_owner", None)


def set_owner(task_or_thread: Any, owner: Owner | None) -> None:
    task_or_thread._berthage_owner = owner


@contextlib.contextmanager
def owned_by(owner: Owner) -> Iterator[None]:
    mark = running_now.set(owner)
    try:
        yield
    finally:
        running_now.reset(mark)
