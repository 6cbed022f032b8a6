import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Iterable

from ._connection import Connection, RefusalError
from ._definitions import Workflow, by_name
from ._values import Json
from ._worker import Worker


def serve(
    workflows: Iterable[Workflow], *, url: str | None = None, token: str | None = None, environment: str | None = None
) -> None:
    """Runs these workflows until Berthage drains the worker, or it gets SIGTERM, and every run has been handed over.

    Only a customer-hosted worker needs the other arguments. They default to BERTHAGE_URL, BERTHAGE_TOKEN (a service
    token with the scope `worker`) and BERTHAGE_ENVIRONMENT (unless the token is for one environment).
    """
    try:
        asyncio.run(serve_async(workflows, url=url, token=token, environment=environment))
    except RefusalError as error:
        raise SystemExit(f"berthage: {error}") from None


async def serve_async(
    workflows: Iterable[Workflow], *, url: str | None = None, token: str | None = None, environment: str | None = None
) -> None:
    """`serve`, on an event loop that is already running."""
    named = by_name(workflows)
    connection = await _connect(url, token, environment)
    worker = Worker(connection, await connection.send("register", registration_of(named)), named)
    loop = asyncio.get_running_loop()
    # Neither Windows nor a loop outside the main thread can take signals.
    with contextlib.suppress(NotImplementedError, RuntimeError):
        loop.add_signal_handler(signal.SIGTERM, worker.drain)
    try:
        await worker.work()
    finally:
        with contextlib.suppress(NotImplementedError, RuntimeError):
            loop.remove_signal_handler(signal.SIGTERM)
        connection.close()


def registration_of(workflows: dict[str, Workflow]) -> Json:
    from . import __version__

    return {"protocol": 1, "sdk": f"python/{__version__}", "workflows": list(workflows)}


async def _connect(url: str | None, token: str | None, environment: str | None) -> Connection:
    # A worker that Berthage started is that worker, whatever its code or its secrets say.
    own_url, own_token = os.environ.get("BERTHAGE_URL"), os.environ.get("BERTHAGE_WORKER_TOKEN")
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
