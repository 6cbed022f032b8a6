"""Prints the surface of the berthage package on the path, in the form of compare.ts."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import typing

import berthage

surface = {}
PUBLIC_SPECIALS = ("__init__", "__call__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def note(place, offers=(), demands=()):
    terms = surface.setdefault(place, {})
    for kind, items in (("offers", offers), ("demands", demands)):
        if items:
            terms[kind] = [*terms.get(kind, []), *items]


def note_function(place, function):
    note(place, ["is awaited" if inspect.iscoroutinefunction(function) else "is called plainly"])
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind, default = parameter.kind, parameter.default
        is_rest = kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        offers = [f"is {kind.name.lower()}"] if is_rest else []
        if kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            offers.append(f"is at position {at}")
        if kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            offers.append("can be given by name")
        if default is None or isinstance(default, str | int | float):
            offers.append(f"defaults to {default!r}")
        note(f"{place}({parameter.name})", offers)
        if default is parameter.empty and not is_rest:
            note(place, demands=[f"requires {parameter.name}"])


def note_class(place, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("berthage")]
    bases = [base for base in cls.__mro__[1:] if base not in (object, typing.Generic, typing.Protocol)]
    note(place, [f"extends {base.__name__}" for base in bases if not base.__name__.startswith("_")])
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    for name in sorted(name for name in names if not name.startswith("_") or name in PUBLIC_SPECIALS):
        member = getattr(cls, name, None)
        if not inspect.isfunction(member):
            note(f"{place}.{name}")
        elif member.__module__.startswith("berthage"):
            note_function(f"{place}.{name}", member)


def note_export(place, value):
    if typing.get_origin(value) is typing.Literal:
        note(place, [f"takes {choice!r}" for choice in typing.get_args(value)])
    elif inspect.isclass(value) and typing.get_origin(value) is None:
        note_class(place, value)
    elif inspect.isfunction(value):
        note_function(place, value)
    else:
        note(place)


submodules = [f"berthage.{name}" for _, name, _ in pkgutil.iter_modules(berthage.__path__) if name[0] != "_"]
for module in map(importlib.import_module, ["berthage", *submodules]):
    for export in module.__all__:
        note_export(f"{module.__name__} {export}", getattr(module, export))
print(json.dumps(surface))
