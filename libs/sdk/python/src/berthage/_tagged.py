"""Values that JSON has no form for, stored as {"$berthage": kind, "value": ...}.

Nothing is unpickled, and no module is imported because a journal names it. This file is loaded on first use.
"""

import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import json
import math
import pathlib
import sys
import uuid
import zoneinfo
from collections.abc import Callable, Iterable
from typing import Any

from ._values import TAG, MissingClassError, is_json_key, modules_at_start, note_loss


def _base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


def _store_time(value: datetime.datetime | datetime.time) -> Any:
    if isinstance(value.tzinfo, zoneinfo.ZoneInfo) and value.tzinfo.key:
        return [value.isoformat(), value.tzinfo.key, value.fold]
    return value.isoformat()


def _restore_time(kind: Any, stored: Any) -> Any:
    if isinstance(stored, str):
        return kind.fromisoformat(stored)
    text, zone, fold = stored
    return kind.fromisoformat(text).replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=fold)


# For each class: its kind, how it is stored, and how it is restored.
_SIMPLE: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: ("bytes", _base64, base64.b64decode),
    bytearray: ("bytearray", _base64, lambda text: bytearray(base64.b64decode(text))),
    complex: ("complex", repr, complex),
    range: ("range", lambda one: [one.start, one.stop, one.step], lambda parts: range(*parts)),
    decimal.Decimal: ("Decimal", str, decimal.Decimal),
    uuid.UUID: ("UUID", str, uuid.UUID),
    type(pathlib.Path()): ("Path", str, pathlib.Path),
    datetime.date: ("date", datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.datetime: ("datetime", _store_time, lambda stored: _restore_time(datetime.datetime, stored)),
    datetime.time: ("time", _store_time, lambda stored: _restore_time(datetime.time, stored)),
    datetime.timedelta: (
        "timedelta",
        lambda one: [one.days, one.seconds, one.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
}


def _tagged(kind: str, value: object) -> dict[str, object]:
    return {TAG: kind, "value": value}


class Tagger:
    """Turns a value into one that JSON can hold, and notes in `losses` what will come back as something else.

    Plain lists and dicts follow JSON's rules wherever they are, so a tuple in one becomes a list. What is inside a
    tagged value is kept `exactly`: a set could not hold that list, and a dataclass would no longer equal itself.
    """

    def __init__(self, losses: dict[str, None]) -> None:
        self._losses = losses
        self._path: set[int] = set()

    def tag(self, value: Any, exactly: bool = False) -> Any:
        if value is None or type(value) in (str, int, bool):
            return value
        if id(value) in self._path:
            raise ValueError("Circular reference detected")
        self._path.add(id(value))
        tagged = self._tag(value, exactly)
        self._path.remove(id(value))
        return tagged

    def _tag(self, value: Any, exactly: bool) -> Any:
        kind = type(value)
        if kind in _SIMPLE:
            name, store, _ = _SIMPLE[kind]
            return _tagged(name, store(value))
        if isinstance(value, float) and not math.isfinite(value):
            return _tagged("float", repr(float(value)))
        if isinstance(value, enum.Enum) and (exactly or not isinstance(value, str | int | float)):
            return _tagged("Enum", [_name_of(kind), self.tag(value.value, True)])
        if exactly and isinstance(value, tuple) and hasattr(kind, "_fields"):
            return _tagged("namedtuple", [_name_of(kind), self._each(value)])
        if isinstance(value, str | int | float | list | tuple | dict):
            note_loss(kind, self._losses)
            return self._tag_json(value, exactly)
        if kind in (set, frozenset):
            # A set's order differs between processes, and a tool's input must be the same text on each.
            return _tagged(kind.__name__, sorted(self._each(value), key=json.dumps))
        if kind is collections.deque:
            return _tagged("deque", [self._each(value), value.maxlen])
        return self._tag_object(value)

    def _tag_json(self, value: Any, exactly: bool) -> Any:
        if isinstance(value, list | tuple):
            members = [self.tag(one, exactly) for one in value]
            return _tagged("tuple", members) if exactly and isinstance(value, tuple) else members
        if not isinstance(value, dict):
            return value
        if not all(type(key) is str if exactly else is_json_key(key) for key in value):
            return _tagged("dict", [self._each(pair) for pair in value.items()])
        for key in value:
            note_loss(type(key), self._losses, is_key=True)
        members_by_key = {key: self.tag(one, exactly) for key, one in value.items()}
        if TAG not in value:
            return members_by_key
        # The program's own dict must not be taken for a tagged value.
        keys = json.loads(json.dumps(dict.fromkeys(value, 0)), object_pairs_hook=list)
        return _tagged("dict", [[key, one] for (key, _), one in zip(keys, members_by_key.values(), strict=True)])

    def _tag_object(self, value: Any) -> Any:
        kind, numpy = type(value), sys.modules.get("numpy")
        if dataclasses.is_dataclass(kind):
            names = [field.name for field in dataclasses.fields(kind) if hasattr(value, field.name)]
            state = {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in names}}
            # Box[int](1) leaves this behind, and it is only of use to typing.
            state.pop("__orig_class__", None)
            return _tagged("dataclass", [_name_of(kind), self.tag(state, True)])
        if _is_model(kind):
            # Unlike model_dump, this keeps subclasses, aliases and unset fields, and needs no validation to come back.
            return _tagged("pydantic", [_name_of(kind), self.tag(value.__getstate__(), True)])
        is_numpy = numpy is not None and (kind is numpy.ndarray or isinstance(value, numpy.generic))
        if is_numpy and value.dtype.kind in "biufcmMSU":
            shape = list(value.shape) if hasattr(kind, "__len__") else None
            return _tagged("numpy", [value.dtype.str, shape, _base64(value.tobytes())])
        raise TypeError(f"Object of type {kind.__name__} is not JSON serializable")

    def _each(self, values: Iterable[object]) -> list[Any]:
        return [self.tag(one, True) for one in values]


def _is_model(kind: type) -> bool:
    return any(base.__name__ == "BaseModel" and base.__module__.startswith("pydantic.") for base in kind.__mro__)


def _find_class(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _name_of(kind: type) -> str:
    """The next worker replays the step without running it, and must find the class all the same."""
    name = f"{kind.__module__}:{kind.__qualname__}"
    if _find_class(name) is not kind or not kind.__qualname__.replace(".", "_").isidentifier():
        raise TypeError(f"the class {kind.__name__} must be defined at the top level of a module")
    if kind.__module__ not in modules_at_start:
        raise TypeError(f"{kind.__module__}, which defines {kind.__name__}, must be imported before the worker starts")
    return name


def _class_named(name: str, is_right_kind: Callable[[type], bool]) -> Any:
    found = _find_class(name)
    if not isinstance(found, type) or not is_right_kind(found):
        raise MissingClassError(f"its result holds a {name.replace(':', '.')}, which the code no longer has")
    return found


def _restore_enum(name: str, value: object) -> Any:
    kind = _class_named(name, lambda found: issubclass(found, enum.Enum))
    try:
        return kind(value)
    except ValueError:
        raise MissingClassError(
            f"its result holds the {kind.__name__} {value!r}, which the code no longer has"
        ) from None


def _restore_namedtuple(name: str, members: list[Any]) -> Any:
    kind = _class_named(name, lambda found: issubclass(found, tuple) and hasattr(found, "_fields"))
    return tuple.__new__(kind, members)


def _restore_dataclass(name: str, state: dict[str, Any]) -> Any:
    instance = object.__new__(_class_named(name, dataclasses.is_dataclass))
    for field, value in state.items():
        object.__setattr__(instance, field, value)
    return instance


def _restore_model(name: str, state: dict[str, Any]) -> Any:
    instance = object.__new__(_class_named(name, _is_model))
    instance.__setstate__(state)
    return instance


def _restore_numpy(dtype: str, shape: list[int] | None, data: str) -> Any:
    numpy: Any = __import__("numpy")
    # frombuffer refuses arrays of objects, whose bytes would be pointers.
    array = numpy.frombuffer(bytearray(base64.b64decode(data)), dtype)
    return array[0] if shape is None else array.reshape(shape)


_RESTORE: dict[str, Callable[[Any], Any]] = {
    **{name: restore for name, _, restore in _SIMPLE.values()},
    **{kind.__name__: kind for kind in (float, tuple, set, frozenset, dict)},
    "deque": lambda parts: collections.deque(*parts),
    "Enum": lambda parts: _restore_enum(*parts),
    "namedtuple": lambda parts: _restore_namedtuple(*parts),
    "dataclass": lambda parts: _restore_dataclass(*parts),
    "pydantic": lambda parts: _restore_model(*parts),
    "numpy": lambda parts: _restore_numpy(*parts),
}


def restore(stored: dict[str, Any]) -> Any:
    """Given each JSON object, innermost first. One that only resembles a tagged value is the program's own."""
    if len(stored) != 2 or TAG not in stored:
        return stored
    try:
        return _RESTORE[stored[TAG]](stored["value"])
    except (KeyError, TypeError, ValueError, ArithmeticError, AttributeError):
        return stored
