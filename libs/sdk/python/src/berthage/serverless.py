"""Runs attempts inside requests from Berthage, for a serverless environment."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import json
import os
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from typing import Any

from ._connection import Abort, Connection, RefusalError
from ._containment import contain_runs_on
from ._definitions import Workflow, by_name
from ._description import describe, registration_of, start_gauge
from ._errors import is_out_of_memory
from ._execution.execution import Execution
from ._monitor import Monitor
from ._outbox import Outbox
from ._output import flush_output
from ._output_sender import OutputSender
from ._threads import call_on, in_thread, spawn
from ._usage import own_usage
from ._values import Json, Limits, modules_at_start, remember_modules

__all__ = ["Handler"]

_TOLERANCE_S = 300
_MAX_BODY_BYTES = 64 * 1024
# An invocation soon gives up on reaching the server. The usual cause is a wrong address, and the platform bills for the
# wait.
_REACH_SERVER_WITHIN_S = 5
_SLOW_SERVER_S = 55

_Message = MutableMapping[str, Any]


class Handler:
    """An ASGI application. For any other framework, call `handle`.

    `signing_secret` defaults to BERTHAGE_SIGNING_SECRET. `url` is where Berthage is reached, and defaults to
    BERTHAGE_URL, or else to the address in the signed request.
    """

    def __init__(
        self, workflows: Iterable[Workflow], *, signing_secret: str | None = None, url: str | None = None
    ) -> None:
        self._workflows = by_name(workflows)
        self._secret = signing_secret
        self._url = url

    async def handle(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
        """Returns the status and the text to answer with, once the attempt has ended."""
        secret = self._secret or os.environ.get("BERTHAGE_SIGNING_SECRET")
        if not secret:
            return 500, "BERTHAGE_SIGNING_SECRET is not set."
        if not _is_signed(secret, body, {name.lower(): value for name, value in headers.items()}):
            return 401, "The signature is wrong, or more than 5 minutes old."
        if not modules_at_start:
            remember_modules()
        contain_runs_on(asyncio.get_running_loop())
        data = json.loads(body)["data"]
        url = self._url or os.environ.get("BERTHAGE_URL") or data["url"]
        try:
            with contextlib.closing(Connection(url, data["token"])) as connection:
                # A proxy may deliver the request twice, and only one of the two may run the attempt.
                registration = {**registration_of(self._workflows), "instance": uuid.uuid4().hex}
                await _Invocation(connection, await _register(connection, registration)).run(self._workflows)
        except asyncio.TimeoutError:
            return 502, f"The handler cannot reach Berthage at {url}. Set BERTHAGE_URL."
        except RefusalError as error:
            return 409, str(error)
        finally:
            # The platform may freeze the process as soon as it has the answer.
            flush_output()
        return 200, "Done."

    async def __call__(
        self, scope: _Message, receive: Callable[[], Awaitable[_Message]], send: Callable[[_Message], Awaitable[None]]
    ) -> None:
        if scope["type"] != "http":
            return
        body, more = b"", True
        while more and len(body) <= _MAX_BODY_BYTES:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        status, text = await self.handle(body, headers)
        await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"text/plain")]})
        await send({"type": "http.response.body", "body": text.encode()})


async def _register(connection: Connection, registration: Json) -> Json:
    request = Abort()
    answer = spawn(connection.send("register", registration, abort=request))
    try:
        await asyncio.wait([answer], timeout=_REACH_SERVER_WITHIN_S)
        # A server that has taken the request is only slow.
        return await asyncio.wait_for(answer, _SLOW_SERVER_S if request.socket else 0)
    finally:
        answer.cancel()


def _is_signed(secret: str, body: bytes, headers: Mapping[str, str]) -> bool:
    """Verifies the signature by the rules of Standard Webhooks."""
    timestamp = headers.get("webhook-timestamp", "")
    try:
        is_fresh = abs(time.time() - int(timestamp)) <= _TOLERANCE_S
        key = base64.b64decode(secret.strip().removeprefix("whsec_"))
    except (ValueError, OverflowError):
        return False
    signed = f"{headers.get('webhook-id', '')}.{timestamp}.".encode() + body
    wanted = b"v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256))
    given = headers.get("webhook-signature", "").encode().split()
    return bool(key) and is_fresh and any(hmac.compare_digest(wanted, one) for one in given)


class _Invocation:
    """A worker for one attempt. The process is not its own, so whatever goes wrong, it only drops the attempt."""

    def __init__(self, connection: Connection, registered: Json) -> None:
        self.limits = Limits(registered["maxPayloadBytes"], registered["maxPayloadDepth"])
        self.outbox = Outbox(lambda writes: connection.send("record", writes), self.on_fatal)
        self.output_sender = OutputSender(registered, connection.emit)
        self.can_wait = "waits" in registered.get("features", [])
        self.leaves_at_once = False
        self._connection = connection
        self._registered = registered
        self._ended = asyncio.Event()
        self._error: Exception | None = None
        self._has_crashed = False

    async def run(self, workflows: dict[str, Workflow]) -> None:
        await describe(self._connection, self._registered, workflows, can_grow=False)
        for attempt in (await self._connection.send("claim", {"slots": 1, "received": 0}))["attempts"]:
            await self._execute(attempt, workflows.get(attempt["workflow"]))
        if self._error and not is_out_of_memory(self._error):
            raise self._error
        reason = "out_of_memory" if self._error else "crashed" if self._has_crashed else "drained"
        await in_thread(self._connection.leave, reason)

    def exit_unless_shared(self, execution: Execution, code: int, is_stuck: bool) -> None:
        """Never exits, because the process is always shared with the web server."""

    def on_crashed(self, execution: Execution, code: int) -> None:
        self._has_crashed = True

    async def warn(self, token: str, warnings: list[str]) -> None:
        if "warn" in self._registered.get("features", []):
            await self._connection.send("warn", {"token": token, "warnings": warnings})

    async def read_journal(self, token: str, after: int) -> Json:
        return await self._connection.send("journal", {"token": token, "after": after})

    async def await_outcomes(self, token: str, after: int) -> list[Json]:
        return await self._connection.await_outcomes(token, after)

    def usage_of(self, execution: Execution) -> Json:
        return {"runsOnWorker": 1, **own_usage(execution.account)}

    def on_ended(self, execution: Execution) -> None:
        self._ended.set()

    def on_fatal(self, error: Exception) -> None:
        self._error = self._error or error
        self._ended.set()

    async def _execute(self, attempt: Json, workflow: Workflow | None) -> None:
        gauge = await start_gauge(self._connection, self._registered, owns_process=False)
        execution = Execution(attempt, self, gauge.open_run(attempt) if gauge else None)

        def obey(directives: Json) -> None:
            if directives["cancel"] or directives["drain"]:
                execution.notify("CANCEL" if directives["cancel"] else "HAND_OVER")

        loop = asyncio.get_running_loop()
        monitor = Monitor(
            self._connection,
            self._registered,
            gauge,
            lambda directives: call_on(loop, obey, directives),
            lambda error: call_on(loop, self.on_fatal, error),
        )
        try:
            execution.start(workflow)
            await self._ended.wait()
            if gauge and self._error and is_out_of_memory(self._error):
                await in_thread(gauge.report_refusal, self._error)
        finally:
            monitor.stop()
            execution.notify("STALE_ATTEMPT")
