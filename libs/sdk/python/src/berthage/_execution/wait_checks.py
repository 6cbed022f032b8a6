"""These checks repeat the server's. A write that it refuses ends the worker, but an error here fails one run."""

import math
from datetime import datetime, timedelta, timezone

from .._definitions import Workflow, check_count
from .._durations import duration_ms
from .._values import Json, check_text

MAX_WAIT_MS = 366 * 86_400_000

_MAX_TAGS = 10
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)


def deadline_of(what: str, time: object, seconds: object, keyword: str) -> Json:
    """`what` names the value, such as "The time of the sleep nap", and `keyword` the parameter that takes `seconds`."""
    if time is not None and seconds is not None:
        raise TypeError(f"{what} is given twice: as {time!r:.60}, and as {keyword}={seconds!r:.60}.")
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise ValueError(f"{what} is {time}, which has no time zone. Give it one, such as tzinfo=timezone.utc.")
        _check_length(what, time, (time - datetime.now(timezone.utc)) / _MILLISECOND)
        return {"waitUntilMs": max(0, -((_EPOCH - time) // _MILLISECOND))}
    ms = duration_ms(what, time, seconds, keyword)
    _check_length(what, f"{seconds} seconds" if time is None else time, ms)
    return {"waitMs": math.ceil(ms)}


def _check_length(what: str, time: object, ms: float) -> None:
    if ms > MAX_WAIT_MS:
        raise ValueError(f"{what} is {time!s:.60}, and a wait may last at most 366 days.")


def workflow_name_of(workflow: object) -> str:
    if not isinstance(workflow, Workflow | str):
        shown = getattr(workflow, "name", None) or getattr(workflow, "__name__", None) or f"{workflow!r:.60}"
        raise TypeError(f"{shown} is not a workflow. ctx.run takes a function with @workflow above it, or its name.")
    return workflow if isinstance(workflow, str) else workflow.name


def child_options_of(name: str, memory_mib: object, tags: object, concurrency_key: object, detached: object) -> Json:
    child = f"the child run of {name}"
    check_count(f"The memory_mib of {child}", memory_mib)
    if tags is not None:
        if not isinstance(tags, list | tuple | set | frozenset) or len(tags) > _MAX_TAGS:
            raise TypeError(f"The tags of {child} must be a list of at most {_MAX_TAGS} strings, not {tags!r:.60}.")
        for tag in tags:
            check_text(f"Each of the tags of {child}", tag)
        # The caller cannot change the copy before it is sent.
        tags = list(tags)
    if concurrency_key is not None:
        check_text(f"The concurrency_key of {child}", concurrency_key)
    if not isinstance(detached, bool):
        raise TypeError(f"The option detached of {child} must be True or False, not {detached!r:.60}.")
    options = {"memoryMib": memory_mib, "tags": tags, "concurrencyKey": concurrency_key, "detached": detached or None}
    return {option: value for option, value in options.items() if value is not None}
