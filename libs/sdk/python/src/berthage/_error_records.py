"""Errors as the journal holds them, and as a run's error shows them."""

import contextlib
import errno
import math
import traceback
from typing import Any

from ._errors import EscapedError, StepError, attribute_of, members_of
from ._values import Json, Limits, to_json

_MAX_TEXT_LENGTH = 8000
_MAX_CAUSE_LENGTH = 500
_MAX_SHOWN_CAUSES_LENGTH = 1500
_MAX_ERROR_FIELDS = 20
_MAX_FIELD_LENGTH = 1000
_MAX_CAUSE_DEPTH = 8
_MAX_CAUSES = 20


def _shorten(text: str, length: int = _MAX_TEXT_LENGTH) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _unwrap(error: BaseException) -> BaseException:
    return error.error if isinstance(error, EscapedError) else error


def _name_and_message(error: BaseException, length: int) -> Json:
    if isinstance(error, StepError):
        # The reason given for a held call can be as long as any payload.
        return {"name": _shorten(str(error.name), 200), "message": _shorten(str(error.message), length)}
    try:
        message = str(error)
    except Exception:
        message = "(its message could not be read)"
    return {"name": _shorten(type(error).__name__, 200), "message": _shorten(message, length)}


def stack_of(error: BaseException) -> str:
    error = _unwrap(error)
    if isinstance(error, StepError):
        return error.stack or ""
    try:
        lines = traceback.format_exception(error)
    except Exception:
        # The class has a __getattr__ that raises something other than AttributeError.
        lines = traceback.format_tb(error.__traceback__)
    # A long traceback is cut at its start, since its end matters most.
    return "".join(lines)[-_MAX_TEXT_LENGTH:]


def _is_plain(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return value.bit_length() < 3000
    return isinstance(value, str) and len(value) <= _MAX_FIELD_LENGTH


def _fields_of(error: BaseException) -> Json:
    attributes = error.fields if isinstance(error, StepError) else {**_hidden_fields_of(error), **vars(error)}
    # What a failed command printed is often the only sign of the cause, and comes at the end.
    if isinstance(stderr := attributes.get("stderr"), bytes | str):
        end = stderr[-_MAX_FIELD_LENGTH:]
        attributes = {**attributes, "stderr": end.decode(errors="replace") if isinstance(end, bytes) else end}
    plain = [(key, value) for key, value in attributes.items() if not str(key).startswith("_") and _is_plain(value)]
    return dict(plain[:_MAX_ERROR_FIELDS])


def _hidden_fields_of(error: BaseException) -> Json:
    """The attributes that the built-in errors keep outside their __dict__."""
    fields: Json = {"errno": attribute_of(error, "errno")}
    if isinstance(error, SystemExit):
        fields["code"] = error.code
    # The errno of an error from OpenSSL or the resolver is not the system's, although the numbers overlap.
    if isinstance(error, OSError) and type(error).__module__ == "builtins" and isinstance(error.errno, int):
        fields |= {"code": errno.errorcode.get(error.errno), **_address_of(error)}
    return fields


def _address_of(error: OSError) -> Json:
    """A socket's error does not say where it was connecting, but the function that was connecting knows."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "create_connection":
            with contextlib.suppress(KeyError, TypeError, ValueError):
                address, port = frame.f_locals["address"]
                return {"address": address, "port": port}
    return {}


def _cause_of(error: BaseException) -> BaseException | None:
    # HTTP clients often pass the cause as an argument or a `reason`, and some then hide it with `from None`.
    context = None if error.__suppress_context__ else error.__context__
    candidates = (error.__cause__, attribute_of(error, "reason"), *error.args, context)
    return next((_unwrap(one) for one in candidates if isinstance(one, BaseException)), None)


def _record(error: BaseException, seen: list[BaseException], depth: int = 0) -> Json:
    seen.append(error)
    record = {**_fields_of(error), **_name_and_message(error, _MAX_CAUSE_LENGTH if depth else _MAX_TEXT_LENGTH)}

    def is_wanted(one: BaseException) -> bool:
        return depth < _MAX_CAUSE_DEPTH and len(seen) <= _MAX_CAUSES and all(one is not other for other in seen)

    members = error.errors if isinstance(error, StepError) else members_of(error)
    recorded = [_record(one, seen, depth + 1) for one in members if is_wanted(one)]
    # A field of the error's own that has one of these names is kept instead.
    if recorded:
        record.setdefault("errors", recorded)
    cause = _cause_of(error)
    if cause is not None and is_wanted(cause):
        record.setdefault("cause", _record(cause, seen, depth + 1))
    return record


def encode_error(error: BaseException, limits: Limits, **marks: bool) -> str:
    whole: Json = {**marks, **_record(_unwrap(error), []), "stack": stack_of(error)}
    encoded = to_json(whole)
    # Each group adds two levels.
    if len(encoded) > limits.max_payload_bytes or _depth_of(whole) > limits.max_payload_depth:
        encoded = to_json({key: value for key, value in whole.items() if not isinstance(value, dict | list)})
    if len(encoded) > limits.max_payload_bytes:
        encoded = to_json({**marks, "name": _shorten(whole["name"], 40), "message": _shorten(whole["message"], 100)})
    return encoded.decode()


def _depth_of(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth_of, value.values() if isinstance(value, dict) else value), default=0)


def summarize(error: BaseException) -> str:
    """An error's name and message, and those of its causes."""
    record = _record(_unwrap(error), [])
    headline = _headline(record)
    # Libraries wrap an error in another that says the same.
    causes = dict.fromkeys(line for line in _cause_lines(record) if line != headline)
    return headline + _shorten("".join(f"; caused by {line}" for line in causes), _MAX_SHOWN_CAUSES_LENGTH)


def _headline(record: Json) -> str:
    name, message = record["name"], record["message"]
    headline = message if name in ("Error", "Exception") else f"{name}: {message}"
    if (stderr := str(record.get("stderr", "")).strip()) not in headline:
        return f"{headline} It printed: {stderr}"
    if "errno" not in record or "code" not in record:
        return str(headline)
    place = f" {record['address']}:{record['port']}" if "address" in record and "port" in record else ""
    return f"{headline} ({record['code']}{place})"


def _cause_lines(record: Json) -> list[str]:
    members = record.get("errors")
    causes = [*(members if isinstance(members, list) else []), record.get("cause")]
    return [line for one in causes if isinstance(one, dict) for line in (_headline(one), *_cause_lines(one))]
