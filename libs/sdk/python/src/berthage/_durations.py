import math
import re
from datetime import timedelta

_MILLISECOND = timedelta(milliseconds=1)
_MAX_TIMEOUT_MS = 24 * 86_400_000
_MS_PER_UNIT = {"ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|min|m|h|d)", re.ASCII | re.IGNORECASE)


def duration_ms(what: str, time: object, seconds: object, keyword: str) -> float:
    if seconds is not None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float):
            raise TypeError(f"{what} must be a number when it is given as {keyword}, not {seconds!r:.60}.")
        if math.isnan(seconds):
            raise ValueError(f"{what} must be a number of seconds, not {seconds}.")
        # Without the rounding, 1.1 seconds would become 1101 ms.
        return max(0, round(seconds * 1000, 6))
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


def step_timeout_ms(name: str, timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, str | timedelta):
        raise TypeError(f"The timeout of {name} must be a duration such as '90s', or a timedelta, not {timeout!r:.60}.")
    ms = duration_ms(f"The timeout of {name}", timeout, None, "")
    if not 1 <= ms <= _MAX_TIMEOUT_MS:
        raise ValueError(f"The timeout of {name} must be from 1 ms to 24 days.")
    return ms
