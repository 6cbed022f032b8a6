import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def wrap(holder: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function of a module or a class, if this platform has it. `wrapper` is given the original first."""
    original = getattr(holder, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(holder, name, wrapped)
    if isinstance(holder, ModuleType):
        # `from os import system` has made a copy of the name.
        for module in list(sys.modules.values()):
            if type(module) is ModuleType and vars(module).get(name) is original:
                setattr(module, name, wrapped)
