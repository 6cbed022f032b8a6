"""A process pool belongs to the step that made it, and not to whichever step's work happens to start a worker."""

import threading
import weakref
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.pool import IMapIterator, Pool
from typing import Any

from .process_table import Process


class OwnedPool:
    """Neither kind of pool has a public way to list its workers or its open calls."""

    def __init__(self, pool: Any) -> None:
        self.is_shared = False
        """Whether another step has used the pool, in which case it outlives this step's abort."""
        self._pool = weakref.ref(pool)
        self._workers = pool._processes if isinstance(pool, ProcessPoolExecutor) else pool._pool

    def workers(self) -> list[Process]:
        return [process for worker in self._listed() if (process := vars(worker).get("_berthage_process"))]

    def pids(self) -> list[int]:
        """The pids of the pool's workers, including those that were started outside any run."""
        return [popen.pid for worker in self._listed() if (popen := vars(worker).get("_popen"))]

    def _listed(self) -> list[Any]:
        return list(self._workers.values() if isinstance(self._workers, dict) else self._workers or ())

    def terminate(self) -> bool:
        """Returns False for an executor, which is left to notice the end of its workers by itself."""
        pool = self._pool()
        if isinstance(pool, Pool):
            # terminate() gets a thread of its own, since it waits for workers that may ignore SIGTERM.
            threading.Thread(target=pool.terminate, daemon=True).start()
        return isinstance(pool, Pool)

    def fail_waiting_calls(self) -> None:
        """Even after terminate(), a Pool leaves its callers waiting for ever."""
        pool: Any = self._pool()
        if not isinstance(pool, Pool):
            return
        error = RuntimeError("The pool was terminated, because its step was aborted.")
        for job in list(vars(pool)["_cache"].values()):
            if isinstance(job, IMapIterator):
                vars(job)["_length"] = None
                job._set(vars(job)["_index"], (False, error))  # type: ignore[attr-defined]
            else:
                job._success, job._value = False, error
                job._event.set()
