"""Tells each step of the processes that it starts, by any of the standard library's means."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.pool import Pool, ThreadPool
from multiprocessing.process import BaseProcess
from typing import Any

from .._cgroup import HAS_OWN_CGROUP
from .._ownership import Owner, current_owner, owned_by
from .pools import OwnedPool
from .process_table import find_process
from .processes import MARK_VARIABLE, Family, StepProcesses
from .wrapping import wrap

_Original = Callable[..., Any]

# Popen's parameters before preexec_fn. A caller that gives more of them by position is left its own options.
_LEADING_POPEN_PARAMETERS = 6
_GROUP_OPTIONS = ("start_new_session", "preexec_fn")


def install() -> None:
    if sys.platform != "linux":
        return
    wrap(subprocess.Popen, "__init__", _popen)
    for name in ("create_subprocess_exec", "create_subprocess_shell"):
        wrap(asyncio, name, _create_subprocess)
    wrap(os, "system", _system)
    for name in ("fork", "forkpty"):
        wrap(os, name, _fork)
    for name in ("posix_spawn", "posix_spawnp"):
        wrap(os, name, _posix_spawn)
    wrap(BaseProcess, "start", _start_process)
    for pool, use in ((Pool, "_check_running"), (ProcessPoolExecutor, "submit")):
        wrap(pool, "__init__", _make_pool)
        wrap(pool, use, _use_pool)


def _running_step() -> StepProcesses | None:
    """A thread that outlives its step may be serving other runs by now, so what it starts is not that step's."""
    owner = current_owner()
    return owner.step.processes if owner and owner.step and owner.step.is_running else None


def _family() -> Family | None:
    step = _running_step()
    return step.family() if step else None


def _popen(original: _Original, popen: "subprocess.Popen[Any]", /, *args: Any, **options: Any) -> None:
    family = _family()
    if family and len(args) <= _LEADING_POPEN_PARAMETERS:
        options["env"] = family.marked(options.get("env"))
        if _needs_own_group(args[0] if args else options.get("args"), options):
            options |= {"process_group": 0} if sys.version_info >= (3, 11) else {"start_new_session": True}
    original(popen, *args, **options)
    if family:
        family.add(popen.pid)


def _needs_own_group(command: object, options: dict[str, Any]) -> bool:
    """In the worker's process group, a script's `kill 0` would end the worker and every other run's processes.

    Without a cgroup, though, that group is how a runtime or a terminal finds the worker's processes. And the leader of
    a group cannot call setsid.
    """
    has_chosen = any(map(options.get, _GROUP_OPTIONS)) or options.get("process_group") is not None
    return HAS_OWN_CGROUP and not has_chosen and "setsid" not in str(command)


async def _create_subprocess(original: _Original, /, *args: Any, **options: Any) -> Any:
    """asyncio's own loop uses Popen, but uvloop does not."""
    family = None if isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop) else _family()
    if not family:
        return await original(*args, **options)
    process = await original(*args, **{**options, "env": family.marked(options.get("env"))})
    family.add(process.pid)
    return process


def _system(original: _Original, command: Any) -> Any:
    if not _running_step():
        return original(command)
    # The original os.system does not say which process it started, so this replaces it, and returns the same status.
    code = subprocess.call(os.fspath(command), shell=True, close_fds=False)
    return code << 8 if code >= 0 else -code


def _fork(original: _Original) -> Any:
    family = _family()
    result = original()
    pid = result[0] if isinstance(result, tuple) else result
    if family and pid:
        family.add(pid)
    elif family:
        os.environ[MARK_VARIABLE] = family.mark
    return result


def _posix_spawn(original: _Original, path: Any, argv: Any, env: Any, /, **options: Any) -> Any:
    family = _family()
    if not family:
        return original(path, argv, env, **options)
    pid = original(path, argv, family.marked(env), **options)
    family.add(pid)
    return pid


def _start_process(original: _Original, process: BaseProcess) -> None:
    """The forkserver and the resource tracker, which all runs share, do not come this way."""
    owner = current_owner()
    target = vars(process).get("_target")
    module, name = getattr(target, "__module__", None), getattr(target, "__name__", None)
    # The second is the worker of a ProcessPoolExecutor, and of the one that joblib shares among all its callers.
    if owner and ((module, name) == ("multiprocessing.pool", "worker") or name == "_process_worker"):
        with owned_by(Owner(owner.run)):
            original(process)
        vars(process)["_berthage_process"] = process.pid and find_process(process.pid)
        return
    family = _family()
    original(process)
    if family and process.pid:
        family.add(process.pid)


def _make_pool(original: _Original, pool: object, /, *args: Any, **options: Any) -> None:
    original(pool, *args, **options)
    step = _running_step()
    if step and not isinstance(pool, ThreadPool):
        owned = OwnedPool(pool)
        vars(pool)["_berthage_made_by"] = (step, owned)
        step.family().add_pool(owned)


def _use_pool(original: _Original, pool: object, /, *args: Any, **options: Any) -> Any:
    maker, owned = vars(pool).get("_berthage_made_by", (None, None))
    step = _running_step()
    if owned and step not in (maker, None):
        owned.is_shared = True
    if step and id(pool) not in step.borrowed_pools and not isinstance(pool, ThreadPool):
        step.borrowed_pools[id(pool)] = OwnedPool(pool)
        step.note_start()
    return original(pool, *args, **options)
