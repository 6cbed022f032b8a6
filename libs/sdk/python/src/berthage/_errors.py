from collections.abc import Mapping
from typing import Any


class UnknownOutcomeError(Exception):
    """A call was cut off and not repeated. It may or may not have taken effect."""

    def __init__(self, tool: str, idempotency_key: str) -> None:
        super().__init__(f"The call to {tool} was cut off, and may or may not have taken effect.")
        self.tool = tool
        self.idempotency_key = idempotency_key


class StepError(Exception):
    """What a step or a tool raised, as the journal holds it.

    The workflow gets this on the first run too, so that it cannot tell a replay from it. `name` is the name of the
    original class, and `fields` has its plain attributes, such as `status_code`. `cause` is the error that led to it,
    and `errors` are the members of an ExceptionGroup, each as a StepError.
    """

    def __init__(self, recorded: Mapping[str, Any]) -> None:
        self.name: str = recorded.get("name", "Error")
        self.message: str = recorded.get("message", "")
        self.stack: str | None = recorded.get("stack")
        self.fields = {key: value for key, value in recorded.items() if key not in ("name", "message", "stack")}
        self.cause: StepError | None = None
        self.errors: list[StepError] = []
        if isinstance(recorded.get("cause"), dict):
            self.__cause__ = self.cause = StepError(self.fields.pop("cause"))
        if isinstance(recorded.get("errors"), list):
            self.errors = [StepError(one) for one in self.fields.pop("errors") if isinstance(one, dict)]
        super().__init__(self.message)


class WaitTimeoutError(Exception):
    """The signal that `ctx.wait_for` waited for did not come in time."""

    def __init__(self, signal: str) -> None:
        super().__init__(f"The signal {signal} did not come in time.")
        self.signal = signal


class ChildRunError(Exception):
    """A child run failed, was cancelled, or could not be started.

    `code` is that of the child's error, `CANCELLED`, or why it was not started, in which case `run_id` is None.
    """

    def __init__(self, message: str, code: str, run_id: str | None) -> None:
        super().__init__(message)
        self.code = code
        self.run_id = run_id


class EscapedError(Exception):
    """Carries a SystemExit, or another error that is no Exception, past the parts of asyncio that it would stop."""

    def __init__(self, error: BaseException) -> None:
        super().__init__()
        self.error = error


class HardExit(BaseException):
    """Unwinds the code that called os._exit, while the process lives on for the other runs."""


def attribute_of(error: BaseException, name: str) -> Any:
    """Some errors look their attributes up in a response, and raise KeyError for any other."""
    try:
        return getattr(error, name, None)
    except Exception:
        return None


def members_of(error: BaseException) -> list[BaseException]:
    """The members of an ExceptionGroup, or of the backport that libraries use on Python 3.10."""
    members = attribute_of(error, "exceptions")
    return [one for one in members if isinstance(one, BaseException)] if isinstance(members, tuple) else []


def is_out_of_memory(error: BaseException) -> bool:
    """Also true of a group that holds a MemoryError, as a TaskGroup raises."""
    return isinstance(error, MemoryError) or any(map(is_out_of_memory, members_of(error)))
