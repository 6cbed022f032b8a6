import asyncio
import contextlib
import multiprocessing
import os
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from ._connection import Connection, RefusalError
from ._containment.processes import MARK_VARIABLE
from ._containment.signals import draining_on_signals
from ._definitions import Workflow, by_name
from ._description import IS_MEASURING, describe, registration_of, start_gauge
from ._mark_output import mark_output
from ._memory.native import share_one_arena
from ._output import write_lines_at_once
from ._values import remember_modules
from ._worker import Worker


def serve(
    workflows: Iterable[Workflow], *, url: str | None = None, token: str | None = None, environment: str | None = None
) -> None:
    """Runs these workflows until Berthage drains the worker, or it gets SIGTERM, and every run has been handed over.

    Only a customer-hosted worker needs the other arguments. They default to BERTHAGE_URL, BERTHAGE_TOKEN (a service
    token with the scope `worker`) and BERTHAGE_ENVIRONMENT (unless the token is for one environment).
    """

    async def main() -> None:
        await serve_async(workflows, url=url, token=token, environment=environment)
        # asyncio.run waits for the default executor, where a step that timed out may have left work that never ends.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())

    try:
        asyncio.run(main())
    except RefusalError as error:
        raise SystemExit(f"berthage: {error}") from None


async def serve_async(
    workflows: Iterable[Workflow], *, url: str | None = None, token: str | None = None, environment: str | None = None
) -> None:
    """`serve`, on an event loop that is already running."""
    named = by_name(workflows)
    # The start methods spawn and forkserver import the main module again, only to find its functions.
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        return
    write_lines_at_once()
    mark_output()
    remember_modules()
    # A customer's own host may have many cores for native threads, which would contend for one arena.
    if IS_MEASURING and "BERTHAGE_WORKER_TOKEN" in os.environ:
        share_one_arena()
    with contextlib.closing(await _connect(url, token, environment)) as connection:
        registered = await connection.send("register", registration_of(named))
        gauge = await start_gauge(connection, registered, owns_process=True)
        await describe(connection, registered, named, can_grow=gauge is not None)
        worker = Worker(connection, registered, named, gauge)
        with draining_on_signals(worker.drain, worker.retire, worker.is_managed):
            await worker.work()


async def _connect(url: str | None, token: str | None, environment: str | None) -> Connection:
    # A worker that Berthage started is that worker, whatever its code or its secrets say.
    own_url, own_token = os.environ.get("BERTHAGE_URL"), os.environ.get("BERTHAGE_WORKER_TOKEN")
    if MARK_VARIABLE in os.environ and (own_token or not token):
        raise RuntimeError(
            "serve() was called in a process that a step started, which must not act as the worker. "
            'Put the call under `if __name__ == "__main__":`, or move the code that the step runs to a file of its own.'
        )
    if own_url and own_token:
        return Connection(own_url, own_token)

    url, token = url or own_url, token or os.environ.get("BERTHAGE_TOKEN")
    if not url or not token:
        raise RuntimeError(
            'This program is a Berthage worker. Run "berthage dev" or "berthage deploy" in its folder, '
            "or set BERTHAGE_URL and BERTHAGE_TOKEN to host it yourself."
        )
    environment = environment or os.environ.get("BERTHAGE_ENVIRONMENT")
    body = {"name": socket.gethostname()[:200] or "unnamed", **({"environment": environment} if environment else {})}
    with contextlib.closing(Connection(url, token)) as joining:
        return Connection(url, (await joining.send("join", body))["token"])
