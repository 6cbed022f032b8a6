"""Values as the journal holds them."""

import enum
import hashlib
import json
import math
import re
import sys
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

Json = dict[str, Any]
"""A message of the worker protocol, with the protocol's own field names."""

TAG = "$berthage"

_MAX_NAME_LENGTH = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_TYPES = {str, int, float, bool, type(None), list, tuple, dict}
_CONTAINERS = (dict, list, tuple)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))

modules_at_start: set[str] = set()
"""The modules that the next worker is sure to have too, so that it can restore instances of their classes."""


class MissingClassError(Exception):
    pass


class Encoded(NamedTuple):
    text: str
    is_tagged: bool
    losses: list[str]
    """What will come back as something else, in words."""


def remember_modules() -> None:
    modules_at_start.update(sys.modules.copy())


@dataclass(frozen=True)
class Limits:
    max_payload_bytes: int
    max_payload_depth: int
    cancel_grace_ms: int = 5000


def check_name(what: str, name: object) -> None:
    check_text(f"A {what}'s name", name)


def check_text(what: str, text: object) -> None:
    # The server counts UTF-16 units.
    is_text = isinstance(text, str) and "\0" not in text and not _SURROGATE.search(text)
    if not (is_text and 0 < len(str(text).encode("utf-16-le")) // 2 <= _MAX_NAME_LENGTH):
        raise TypeError(
            f"{what} must be 1 to {_MAX_NAME_LENGTH} characters, with no NUL or lone surrogate, not {text!r:.60}."
        )


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def to_json(value: object) -> bytes:
    # UTF-8 has no form for a lone surrogate, and this handler writes it just as JSON escapes it.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def encode(what: str, value: object, limits: Limits) -> str:
    """Encodes a value as plain JSON. `what` names the value in the error, such as "The output of the run"."""
    return _encode(what, value, limits, lambda _: False).text


def encode_input(what: str, value: object, limits: Limits) -> Encoded:
    """What JSON can hold stays plain even if it looks tagged, because a call's key is made from this text."""
    return _encode(what, value, limits, lambda plain: plain is None)


def encode_result(what: str, value: object, limits: Limits) -> Encoded:
    return _encode(what, value, limits, lambda plain: plain is None or f'"{TAG}":'.encode() in plain)


def _encode(what: str, value: object, limits: Limits, needs_tags: Callable[[bytes | None], bool]) -> Encoded:
    too_deep = f"{what} is nested deeper than the limit of {limits.max_payload_depth}."
    losses: dict[str, None] = {}
    try:
        try:
            encoded = to_json(value)
            is_tagged = needs_tags(encoded)
        except (TypeError, ValueError):
            if not needs_tags(None):
                raise
            is_tagged = True
        if is_tagged:
            from ._tagged import Tagger

            value = Tagger(losses).tag(value)
            encoded = to_json(value)
    except RecursionError:
        raise ValueError(too_deep) from None
    except MemoryError:
        raise
    except Exception as error:
        raise TypeError(f"{what} cannot be stored as JSON: {error}") from None
    if len(encoded) > limits.max_payload_bytes:
        raise ValueError(
            f"{what} is {format_bytes(len(encoded))}, "
            f"which is above the limit of {format_bytes(limits.max_payload_bytes)}."
        )
    if _survey(value, losses) > limits.max_payload_depth:
        raise ValueError(too_deep)
    return Encoded(encoded.decode(), is_tagged, [f"{what} holds {loss}." for loss in losses])


def decode(text: str | None, is_tagged: bool = False) -> Any:
    if text is None:
        return None
    if not is_tagged or f'"{TAG}"' not in text:
        return json.loads(text)
    from ._tagged import restore

    return json.loads(text, object_hook=restore)


def is_json_key(key: object) -> bool:
    return isinstance(key, str | int | None) or (isinstance(key, float) and math.isfinite(key))


def note_loss(kind: type, losses: dict[str, None], is_key: bool = False) -> None:
    """For a class that `json` accepts. A tuple is expected to become a list, and a subclass of str loses no data."""
    if is_key and (not issubclass(kind, str) or issubclass(kind, enum.Enum)):
        losses[f"a dict with {kind.__name__} keys, which come back as strings"] = None
    elif kind not in _JSON_TYPES and kind is not OrderedDict and issubclass(kind, enum.Enum | list | tuple | dict):
        base = next((one for one in (str, int, float, dict) if issubclass(kind, one)), list)
        losses[f"a value of type {kind.__name__}, which comes back as a plain {base.__name__}"] = None


def _survey(value: object, losses: dict[str, None]) -> int:
    """Notes what JSON changes in the value, and returns its depth. A level at a time leaves most of the work to C."""
    depth, level = 0, [value]
    while True:
        for kind in set(map(type, level)) - _JSON_TYPES:
            note_loss(kind, losses)
        containers = [one for one in level if isinstance(one, _CONTAINERS)]
        if not containers:
            return depth
        depth, level = depth + 1, []
        keys: list[object] = []
        for one in containers:
            if isinstance(one, dict):
                keys += one
                level += one.values()
            else:
                level += one
        for kind in set(map(type, keys)) - {str}:
            note_loss(kind, losses, is_key=True)


def format_bytes(count: int) -> str:
    return f"{count / 2**20:.4g} MiB" if count >= 2**20 else f"{count / 2**10:.4g} KiB"
