import asyncio
import contextlib
import http.client
import json
import os
import random
import socket
import threading
import time
import weakref
from urllib.parse import urlsplit

from ._output import log
from ._proxy_answers import explain_proxy_answer
from ._threads import SpareThreads
from ._values import Json

TIMEOUT_S = 8.0
# The server answers within 20 s.
_OUTCOMES_TIMEOUT_S = 25
_MAX_TIMEOUT_S = 120
_GIVE_UP_AFTER_S = 600
_MAX_RETRY_DELAY_S = 0.5

_links: weakref.WeakSet[http.client.HTTPConnection] = weakref.WeakSet()


def drop_inherited_connections() -> None:
    """For a forked child. While it held them open, the server would go on handing runs to a worker that had died."""
    for link in _links:
        if link.sock:
            # close() would leave the descriptor open for as long as a response refers to it.
            with contextlib.suppress(OSError):
                os.close(link.sock.detach())


class RefusalError(Exception):
    """The server said no, and asking again would not change that."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"The server refused this worker ({code}): {detail}")
        self.code = code


class ProxyError(ConnectionError):
    """Something between the worker and the server answered in the server's place."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class TooLargeError(Exception):
    """A proxy has refused the request for its size, and would do so each time."""


class AbortedError(Exception):
    pass


class Abort:
    """Lets another thread end a request that is waiting for its answer."""

    def __init__(self) -> None:
        self.is_set = False
        self.socket: socket.socket | None = None

    def set(self) -> None:
        self.is_set = True
        waiting = self.socket
        if waiting is not None:
            with contextlib.suppress(OSError):
                waiting.shutdown(socket.SHUT_RDWR)


class Connection:
    """Speaks the worker protocol. Every request is safe to repeat, so each is repeated until it is answered."""

    def __init__(self, url: str, token: str) -> None:
        """`url` is one address, or several separated by commas, which are tried in turn."""
        self._servers = [urlsplit(one.strip().rstrip("/")) for one in url.split(",")]
        if any(server.scheme not in ("http", "https") or not server.hostname for server in self._servers):
            raise ValueError(f"The server's address must start with http:// or https://, not {url!r}.")
        self._headers = {"authorization": f"Bearer {token.strip()}", "content-type": "application/json"}
        self._idle: list[list[http.client.HTTPConnection]] = [[] for _ in self._servers]
        self._lock = threading.Lock()
        self._preferred = 0
        self._threads = SpareThreads()

    async def send(self, route: str, body: Json, timeout_s: float = TIMEOUT_S, abort: Abort | None = None) -> Json:
        abort = abort or Abort()
        try:
            return await self._threads.run(self.send_blocking, route, body, timeout_s, abort)
        except asyncio.CancelledError:
            abort.set()
            raise

    async def await_outcomes(self, token: str, after: int) -> list[Json]:
        return list((await self.send("outcomes", {"token": token, "after": after}, _OUTCOMES_TIMEOUT_S))["outcomes"])

    async def emit(self, request: Json) -> Json:
        """If a proxy refuses the request as too large, its longest chunks are dropped, and their runs get a warning."""
        try:
            return await self.send("emit", request)
        except TooLargeError as error:
            writes = request["writes"]
            longest = max(len(entry.get("value", "")) for write in writes for entry in write["entries"])
            rest = []
            for write in writes:
                entries = [entry for entry in write["entries"] if len(entry.get("value", "")) <= longest / 2]
                if len(entries) < len(write["entries"]):
                    warnings = [f"Some live output was dropped. {error}"]
                    await self.send("warn", {"token": write["token"], "warnings": warnings})
                if entries:
                    rest.append({**write, "entries": entries})
            if not longest or not rest:
                raise
            return await self.emit({"writes": rest})

    def send_blocking(self, route: str, body: Json, timeout_s: float, abort: Abort) -> Json:
        payload = json.dumps(body, separators=(",", ":")).encode()
        give_up_at = time.monotonic() + _GIVE_UP_AFTER_S
        failures = 0
        while True:
            at = self._preferred
            try:
                return self._post(at, route, payload, timeout_s, abort)
            except (OSError, ValueError, http.client.HTTPException) as error:
                if abort.is_set:
                    raise AbortedError from None
                # A proxy may cut every long poll short while the server is well. If it is not, the heartbeats give up.
                if isinstance(error, ProxyError) and error.status == 504 and route in ("claim", "outcomes"):
                    give_up_at = time.monotonic() + _GIVE_UP_AFTER_S
                if time.monotonic() > give_up_at:
                    raise ConnectionError("No server could be reached for 10 minutes.") from error
                # A slow server would never be heard if every try were cut off at the same point. A heartbeat keeps
                # its short timeout, because it has to find a server that answers before the lease runs out.
                if isinstance(error, TimeoutError) and route != "heartbeat":
                    timeout_s = max(timeout_s, min(_MAX_TIMEOUT_S, timeout_s * 2))
                if failures == 3:
                    log(f"cannot reach the server ({error}); trying on")
                self._preferred = (at + 1) % len(self._servers)
                time.sleep(min(_MAX_RETRY_DELAY_S, 0.01 * 2 ** min(failures, 10)) * (0.5 + random.random()))
                failures += 1

    def leave(self, reason: str) -> None:
        """Tried once: if it is lost, the lease says the same a little later."""
        self.send_once("leave", {"reason": reason})

    def send_once(self, route: str, body: Json) -> Json | None:
        try:
            return self._post(self._preferred, route, json.dumps(body).encode(), TIMEOUT_S, Abort())
        except Exception:
            return None

    def addresses(self) -> Json:
        """What another process needs in order to speak for this worker."""
        servers = [
            (secure := one.scheme == "https", one.hostname, one.port or (443 if secure else 80), one.netloc, one.path)
            for one in self._servers[self._preferred :] + self._servers[: self._preferred]
        ]
        return {"servers": servers, "authorization": self._headers["authorization"]}

    def close(self) -> None:
        self._threads.close()
        with self._lock:
            for idle in self._idle:
                while idle:
                    idle.pop().close()

    def _post(self, at: int, route: str, payload: bytes, timeout_s: float, abort: Abort) -> Json:
        link = self._link_to(at)
        try:
            link.timeout = min(timeout_s, TIMEOUT_S)
            if link.sock is None:
                link.connect()
            link.sock.settimeout(timeout_s)
            abort.socket = link.sock
            if abort.is_set:
                raise AbortedError
            # A proxy that refuses a large body may close the connection while it is being sent. Its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                link.request("POST", f"{self._servers[at].path}/v1/worker/{route}", payload, self._headers)
            response = link.getresponse()
            text = response.read()
        except BaseException:
            link.close()
            raise
        finally:
            abort.socket = None
        with self._lock:
            self._idle[at].append(link)

        status, answer = response.status, _parse_if_json(text)
        if answer is not None and status < 300:
            return answer
        # Each refusal of the server's own has a code.
        if answer is None or not isinstance(answer.get("code"), str):
            server = f"{self._servers[at].scheme}://{self._servers[at].netloc}"
            message = explain_proxy_answer(server, status, response.getheader("location"), len(payload))
            raise TooLargeError(message) if status == 413 else ProxyError(status, message)
        if status >= 500 or status == 429:
            raise ConnectionError(f"status {status}")
        raise RefusalError(answer["code"], answer.get("detail", ""))

    def _link_to(self, at: int) -> http.client.HTTPConnection:
        with self._lock:
            if self._idle[at]:
                return self._idle[at].pop()
        server = self._servers[at]
        kind = http.client.HTTPSConnection if server.scheme == "https" else http.client.HTTPConnection
        link = kind(server.netloc)
        _links.add(link)
        return link


def _parse_if_json(text: bytes) -> Json | None:
    try:
        answer = json.loads(text)
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None
