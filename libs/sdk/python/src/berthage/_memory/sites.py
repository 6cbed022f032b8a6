"""Which of the user's functions an allocation is put down to."""

from __future__ import annotations

import os

from .kernel import to_mib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    Site = tuple[str, str, int]
    """A function, its file and a line."""

_SDK = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


def site_in(stack: Iterable[Site]) -> Site | None:
    """The innermost frame of the user's own, or else of an installed package, which the agent itself may be."""
    in_package = comprehension = None
    for site in stack:
        function, file, _ = site
        # Beyond the event loop lies the program that called `serve`, which is no part of a run.
        if function in ("_run_once", "run_metered") and file.startswith((_SDK, _STANDARD_LIBRARY)):
            break
        if file.startswith((_SDK, "<")):
            continue
        if "-packages/" in file:
            in_package = in_package or site
        elif file.startswith(_STANDARD_LIBRARY):
            continue
        elif function in _COMPREHENSIONS:
            comprehension = comprehension or site
        elif comprehension and comprehension[1] == file:
            return function, file, comprehension[2]
        else:
            return comprehension or site
    return comprehension or in_package


def largest_sites(amounts: Iterable[tuple[Site, int]], folder: str) -> list[dict[str, Any]]:
    """One entry for each function, with the line of it that holds the most."""
    functions: dict[tuple[str, str], dict[int, int]] = {}
    for (function, file, line), size in amounts:
        lines = functions.setdefault((function, file), {})
        lines[line] = lines.get(line, 0) + size
    largest = sorted(functions.items(), key=lambda entry: -sum(entry[1].values()))[:10]
    return [
        {
            "function": function[:100],
            "file": _shown_path(file, folder)[-250:],
            "line": max(lines, key=lines.__getitem__) or None,
            "memoryMib": mib,
        }
        for (function, file), lines in largest
        if (mib := to_mib(sum(lines.values())))
    ]


def _shown_path(file: str, folder: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    return os.path.normpath(file).removeprefix(folder.rstrip("/") + "/")
