import inspect
from typing import Any

from .._definitions import Workflow
from .._error_records import summarize
from .._errors import is_out_of_memory
from .._threads import in_thread
from .user_code import await_user_code, call_user_code

_MAX_FIELDS_SHOWN = 20
_MAX_FIELD_LENGTH = 300


class InvalidInputError(Exception):
    pass


async def validate_input(workflow: Workflow, input: object, worker_pid: int) -> Any:
    """Gives what the validator returns. One that returns None only checks, and the input stays as it is."""
    validate: Any = getattr(workflow.input, "model_validate", workflow.input)
    try:
        value = await in_thread(call_user_code, worker_pid, validate, input)
        if inspect.isawaitable(value):
            value = await await_user_code(worker_pid, value)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InvalidInputError(f"The input of {workflow.name} is not valid: {_fields_of(error)}") from None
    return input if value is None else value


def _fields_of(error: Any) -> str:
    """Pydantic's errors list their fields. The text of such an error would also quote the input."""
    try:
        issues = [(".".join(map(str, one["loc"])), one["msg"]) for one in error.errors()]
    except (AttributeError, KeyError, TypeError):
        return summarize(error)
    fields = [(f"{at}: {why}" if at else str(why))[:_MAX_FIELD_LENGTH] for at, why in issues[:_MAX_FIELDS_SHOWN]]
    if len(issues) > len(fields):
        fields.append(f"and {len(issues) - len(fields)} more")
    return "; ".join(fields)
