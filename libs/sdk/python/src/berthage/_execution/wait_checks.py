"""The server refuses a bad write, and that ends the worker. So all that it would refuse is refused here, to one run."""

import math
import re
from datetime import datetime, timedelta, timezone

from .._definitions import Workflow, check_count
from .._values import Json, check_text

MAX_WAIT_MS = 366 * 86_400_000

_MAX_TAGS = 10
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)
_MS_PER_UNIT = {"ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|min|m|h|d)", re.ASCII | re.IGNORECASE)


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


def duration_ms(what: str, time: object, seconds: object, keyword: str) -> float:
    if seconds is not None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float):
            raise TypeError(f"{what} must be a number when it is given as {keyword}, not {seconds!r:.60}.")
        if not seconds >= 0:
            raise ValueError(f"{what} must be 0 seconds or more, not {seconds}. For a point in time, give a datetime.")
        # Or 1.1 seconds would be rounded up to 1101 ms.
        return round(seconds * 1000, 6)
    if isinstance(time, timedelta):
        # `deadline - now` is negative when the workflow is replayed after the deadline.
        return max(0, time / _MILLISECOND)
    if isinstance(time, str):
        if match := _DURATION.fullmatch(time.strip()):
            return round(float(match[1]) * _MS_PER_UNIT[match[2].lower()], 0)
        if time.strip() == "0":
            return 0
    elif isinstance(time, int | float) and not isinstance(time, bool):
        raise TypeError(f"{what} is {time}, which has no unit. Write {keyword}={time}, or a duration such as '90s'.")
    raise (ValueError if isinstance(time, str) else TypeError)(
        f"{what} must be a number with one of the units ms, s, m, h and d, such as '90s', "
        f"or a timedelta, or a datetime, not {time!r:.60}."
    )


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
