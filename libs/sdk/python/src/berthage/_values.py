"""Values and errors as the journal holds them."""

import hashlib
import json
import math
import re
import traceback
from dataclasses import dataclass
from typing import Any

from ._errors import StepError

Json = dict[str, Any]
"""A message of the worker protocol, with the protocol's own field names."""

_MAX_NAME_LENGTH = 200
_MAX_TEXT_LENGTH = 8000
_MAX_ERROR_FIELDS = 20
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Limits:
    max_payload_bytes: int
    max_payload_depth: int


def check_name(what: str, name: object) -> None:
    # The server counts UTF-16 units.
    is_text = isinstance(name, str) and "\0" not in name and not _SURROGATE.search(name)
    if not (is_text and 0 < len(str(name).encode("utf-16-le")) // 2 <= _MAX_NAME_LENGTH):
        raise TypeError(
            f"A {what}'s name must be 1 to {_MAX_NAME_LENGTH} characters, with no NUL or lone surrogate, "
            f"not {name!r:.60}."
        )


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _to_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # UTF-8 has no form for a lone surrogate, and this handler writes it just as JSON escapes it.
    return text.encode(errors="backslashreplace")


def encode(what: str, value: object, limits: Limits) -> str:
    """`what` names the value in the error, such as "The result of plan"."""
    too_deep = f"{what} is nested deeper than the limit of {limits.max_payload_depth}."
    try:
        encoded = _to_json(value)
    except RecursionError:
        raise ValueError(too_deep) from None
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} cannot be stored as JSON: {error}") from error
    if len(encoded) > limits.max_payload_bytes:
        raise ValueError(
            f"{what} is {_format_bytes(len(encoded))}, "
            f"which is above the limit of {_format_bytes(limits.max_payload_bytes)}."
        )
    if len(encoded) > 2 * limits.max_payload_depth and _is_deeper(value, limits.max_payload_depth):
        raise ValueError(too_deep)
    return encoded.decode()


def decode(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _is_deeper(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            member
            for one in level
            if isinstance(one, dict | list | tuple)
            for member in (one.values() if isinstance(one, dict) else one)
        ]
        if not level:
            return False
    return any(isinstance(one, dict | list | tuple) for one in level)


def _format_bytes(count: int) -> str:
    return f"{count / 2**20:.4g} MiB" if count >= 2**20 else f"{count / 2**10:.4g} KiB"


def _shorten(text: str, length: int = _MAX_TEXT_LENGTH) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def describe(error: BaseException) -> Json:
    if isinstance(error, StepError):
        # The reason given for a held call can be as long as any payload.
        return {"name": error.name, "message": _shorten(error.message), "stack": error.stack or ""}
    try:
        message = str(error)
    except Exception:
        message = "(its message could not be read)"
    # A traceback ends with what matters most.
    stack = "".join(traceback.format_exception(error))[-_MAX_TEXT_LENGTH:]
    return {"name": _shorten(type(error).__name__, 200), "message": _shorten(message), "stack": stack}


def _is_plain(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) or (isinstance(value, str) and len(value) <= 1000)


def encode_error(error: BaseException, limits: Limits, **marks: bool) -> str:
    # An OSError keeps its errno outside its __dict__.
    attributes = {"errno": getattr(error, "errno", None), **vars(error)}
    plain = [(key, value) for key, value in attributes.items() if not key.startswith("_") and _is_plain(value)]
    described = describe(error)
    encoded = _to_json({**marks, **dict(plain[:_MAX_ERROR_FIELDS]), **described})
    if len(encoded) > limits.max_payload_bytes:
        brief = {"name": _shorten(described["name"], 40), "message": _shorten(described["message"], 100)}
        encoded = _to_json({**marks, **brief})
    return encoded.decode()
