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
    original class, and `fields` has its plain attributes, such as `status_code`.
    """

    def __init__(self, recorded: Mapping[str, Any]) -> None:
        self.name: str = recorded.get("name", "Error")
        self.message: str = recorded.get("message", "")
        self.stack: str | None = recorded.get("stack")
        self.fields = {key: value for key, value in recorded.items() if key not in ("name", "message", "stack")}
        super().__init__(self.message)


def is_out_of_memory(error: BaseException) -> bool:
    """Also true of a group that holds a MemoryError, as a TaskGroup raises."""
    members = getattr(error, "exceptions", None)
    return isinstance(error, MemoryError) or (
        isinstance(members, tuple) and any(isinstance(one, BaseException) and is_out_of_memory(one) for one in members)
    )
