"""Starts, follows and answers runs from an application. Runs and steps are dicts, with the fields of the REST API."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ._definitions import Workflow
from ._transport import BerthageError, Retries, TransientError, Transport, fields, segment
from ._values import Json

__all__ = ["Berthage", "BerthageError", "Event", "RunFailedError", "RunHandle"]

# Each request of a wait lasts this long, which is within the timeouts of most proxies.
_WAIT_S = 20
_RUNS_PER_PAGE = 100


class RunFailedError(Exception):
    """The run has failed, with the `code` of its error, or was cancelled, with "CANCELLED"."""

    def __init__(self, run: Json) -> None:
        super().__init__(run)
        self.run = run
        self.code: str = run["error"]["code"] if run["error"] else "CANCELLED"

    def __str__(self) -> str:
        run = self.run
        return f"{run['id']} failed: {run['error']['message']}" if run["error"] else f"{run['id']} was {run['status']}."


@dataclass(frozen=True)
class Event:
    """After a "reset", what that step has emitted so far no longer counts. After "truncated", no more chunks come."""

    type: Literal["chunk", "reset", "truncated", "step", "run"]
    id: str
    step_id: str | None = None
    value: Any = None
    step: Json | None = None
    run: Json | None = None


class RunHandle:
    """One run. It holds nothing but the id, so any process can make one with `berthage.run(id)`."""

    def __init__(self, transport: Transport, id: str) -> None:
        self.id = id
        self._transport = transport
        self._path = f"/runs/{segment(id)}"

    def get(self) -> Json:
        return self._transport.get(self._path)

    def wait(self, *, timeout: float | None = None) -> Json:
        """Returns the run once it has ended, however it ended. After `timeout` seconds it raises TimeoutError."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            wait_s = round(max(0, min(_WAIT_S, deadline - time.monotonic())), 3)
            retries = Retries(self._transport, is_wait=True, deadline=deadline)
            run = self._transport.get(self._path, {"wait": wait_s}, retries=retries)
            if run["endedAt"] is not None:
                return run
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{self.id} is still {run['status']} after {timeout} s.")

    def result(self, *, timeout: float | None = None) -> Any:
        """Waits for the run's output, or raises RunFailedError."""
        run = self.wait(timeout=timeout)
        if run["status"] != "completed":
            raise RunFailedError(run)
        return run["output"]

    def follow(self, *, last_event_id: str | None = None, steps: bool = True) -> Iterator[Event]:
        """The run's events until its end. After a broken connection it goes on with no gap and no repeat."""
        retries = Retries(self._transport, is_wait=True)
        while True:
            request = self._transport.request(f"{self._path}/events", {"steps": None if steps else "false"})
            if last_event_id:
                request.add_header("last-event-id", last_event_id)
            try:
                with self._transport.open(request, "text/event-stream") as response:
                    # The run has ended, and nothing follows that id.
                    if response.status == 204:
                        return
                    retries = Retries(self._transport, is_wait=True)
                    for event in _parse_events(response):
                        last_event_id = event.id
                        yield event
                        if event.run and event.run["endedAt"] is not None:
                            return
                raise self._transport.unreachable("the answer ended early")
            except TransientError as failure:
                retries.wait_or_raise(failure)

    def step(self, step_id: str) -> Json:
        """A step with its input and result."""
        return self._transport.get(f"{self._path}/steps/{segment(step_id)}")

    def signal(
        self, name: str, value: object = None, *, step_id: str | None = None, idempotency_key: str | None = None
    ) -> None:
        """With `step_id`, it answers that wait alone, and is refused if the wait has ended."""
        body = {"name": name, "value": value, **fields(stepId=step_id)}
        self._transport.post(f"{self._path}/signals", body, idempotency_key)

    def cancel(self) -> Json:
        return self._transport.post(f"{self._path}/cancel", {})

    def create_token(
        self, *, scopes: Sequence[Literal["read", "signal"]] = ("read",), expires_at: datetime | None = None
    ) -> Json:
        """A token for this run alone, which a browser may hold. It lasts an hour by default, and 24 at most."""
        return self._transport.post(f"{self._path}/tokens", fields(scopes=scopes, expiresAt=expires_at))


class Berthage:
    """Starts and finds the runs of one environment. Its calls block, and threads may share it.

    `project` is `org/slug`, a slug or an id. It and `environment` default to those of the service token, and the
    environment otherwise to "production".
    """

    def __init__(self, url: str, token: str, *, project: str | None = None, environment: str | None = None) -> None:
        self._transport = Transport(url, token)
        self._project = project
        self._environment = environment
        self._target: tuple[str, str] | None = None

    def start(
        self,
        workflow: str | Workflow,
        input: object = None,
        *,
        tags: Sequence[str] | None = None,
        concurrency_key: str | None = None,
        start_at: datetime | None = None,
        timeout_ms: int | None = None,
        memory_mib: int | None = None,
        idempotency_key: str | None = None,
    ) -> RunHandle:
        """`idempotency_key` makes your own repeats of the call start one run. The client's repeats always do."""
        options = fields(
            tags=tags, concurrencyKey=concurrency_key, startAt=start_at, timeoutMs=timeout_ms, memoryMib=memory_mib
        )
        body = {"workflow": workflow.name if isinstance(workflow, Workflow) else workflow, "input": input, **options}
        project_path, environment = self._find_target()
        path = f"{project_path}/environments/{segment(environment)}/runs"
        return self.run(self._transport.post(path, body, idempotency_key)["id"])

    def run(self, id: str) -> RunHandle:
        """A run that has been started already. This makes no request."""
        return RunHandle(self._transport, id)

    def list(
        self,
        *,
        tag: str | None = None,
        status: str | None = None,
        waiting_for: str | None = None,
        workflow: str | None = None,
        parent_id: str | None = None,
        error_code: str | None = None,
        from_: datetime | None = None,
        to: datetime | None = None,
    ) -> Iterator[Json]:
        """The runs that match, newest first. It fetches a page at a time, as you read on."""
        project_path, environment = self._find_target()
        query = fields(tag=tag, status=status, waitingFor=waiting_for, workflow=workflow, parentId=parent_id)
        query |= {"errorCode": error_code, "from": from_, "to": to, "environment": environment, "limit": _RUNS_PER_PAGE}
        while True:
            page = self._transport.get(f"{project_path}/runs", query)
            yield from page["items"]
            if page["nextCursor"] is None:
                return
            query["cursor"] = page["nextCursor"]

    def _find_target(self) -> tuple[str, str]:
        """The project's path, and the environment's name."""
        if self._target is None:
            own = {} if self._project and self._environment else self._transport.get("/me")["credential"]
            project = self._project or own["projectId"]
            if not project:
                raise ValueError("This token is not one project's, so give the client a project, such as 'acme/docs'.")
            project_id = project if project.startswith("prj_") else self._find_project_id(project)
            self._target = f"/projects/{segment(project_id)}", self._environment or own["environment"] or "production"
        return self._target

    def _find_project_id(self, name: str) -> str:
        org, _, slug = name.rpartition("/")
        found = self._transport.get("/projects", {"org": org or None, "slug": slug})["items"]
        if not found:
            raise BerthageError("NOT_FOUND", f"This token sees no project {name}.", 404)
        if len(found) > 1:
            raise ValueError(f"Several organizations have a project {name}. Write {found[0]['org']}/{name}.")
        return str(found[0]["id"])


def _parse_events(lines: Iterable[bytes]) -> Iterator[Event]:
    """Comments, an event that was cut off, and the types that a later server may add give nothing."""
    block: dict[bytes, bytes] = {}
    for line in lines:
        if line != b"\n":
            name, _, value = line.partition(b": ")
            block[name] = value.rstrip(b"\n")
            continue
        kind, id, data = block.get(b"event"), block.get(b"id", b"").decode(), json.loads(block.get(b"data", b"{}"))
        block = {}
        if kind == b"chunk":
            yield Event("chunk", id, step_id=data["stepId"], value=data["value"])
        elif kind == b"reset":
            yield Event("reset", id, step_id=data["stepId"])
        elif kind == b"truncated":
            yield Event("truncated", id)
        elif kind == b"step":
            yield Event("step", id, step_id=data["id"], step=data)
        elif kind == b"run":
            yield Event("run", id, run=data)
