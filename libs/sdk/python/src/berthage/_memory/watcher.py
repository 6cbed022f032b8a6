"""The process that reports for the worker. Its standard input is a socket, whose other end the worker holds."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select
import time
from _json import encode_basestring_ascii

from . import board as at
from .board import Board
from .kernel import MIB, activity_in, heap_in, read_file
from .reporter import Reporter
from .sites import site_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .sites import Site

_TIMEOUT_S = 5
_STUCK_AFTER_MS = 15


def main() -> None:
    setup = marshal.loads(os.read(0, 65536))
    board = Board(setup["board"])
    stacks = _StuckThreads(board, setup["pid"])
    reporter = Reporter(board, setup["pid"], setup["cgroup"], stacks.find_site)
    requests = _Requests(board, setup["servers"], setup["authorization"])
    # The watcher must not be the worker's child, or a step that waits for all its children would wait for ever.
    if os.fork():
        os._exit(0)
    while True:
        report = reporter.look(len(requests.unanswered))
        if report:
            requests.send(report)
        pause_s = 1 if board.figures[at.IS_RESTING] else reporter.pause_s
        readable = select.select([0, *requests.unanswered], [], [], pause_s)[0]
        if 0 in readable and not os.read(0, 65536):
            return
        requests.read_answers(readable)


class _StuckThreads:
    """Has `faulthandler` print the stack of a thread that holds the GIL, which it does from a signal handler.

    That is safe only while the thread's frames stand still, so it is asked only of one that is inside a long call.
    """

    def __init__(self, board: Board, pid: int) -> None:
        self._figures = board.figures
        self._pid = pid
        self._asked: tuple[int, int] | None = None
        self._site: Site | None = None

    def find_site(self, thread: int) -> Site | None:
        due_ms = self._figures[at.SAMPLE_DUE_MS]
        if self._asked == (thread, due_ms):
            return self._site
        if not self._is_gil_held(due_ms):
            return None
        # Linux offers a signal first to the thread whose id it was sent to.
        os.kill(thread, _signal.SIGURG)
        text = b""
        while select.select([0], [], [], 0.002 if text else 0.02)[0] and (more := os.read(0, 65536)):
            text += more
        self._asked = thread, due_ms
        self._site = site_in(filter(None, map(_frame_in, text.decode("unicode_escape", "replace").split("\n")[:-1])))
        return self._site

    def _is_gil_held(self, due_ms: int) -> bool:
        """Whether the worker's sampler is late although it could have had a CPU, so it must lack the GIL."""
        return (
            time.monotonic() * 1000 > due_ms + _STUCK_AFTER_MS
            and heap_in(read_file(f"/proc/{self._pid}/statm")) > self._figures[at.HEAP] + 32 * MIB
            and not activity_in(read_file(f"/proc/{self._pid}/task/{self._figures[at.SAMPLER]}/stat"))[0]
        )


def _frame_in(line: str) -> Site | None:
    file, _, place = line.partition('File "')[2].rpartition('", line ')
    number, _, function = place.partition(" in ")
    return (function, file, int(number) if number.isdigit() else 0) if file and function else None


class _Requests:
    """A minimal HTTP client. Importing `http.client` and `json` would treble the memory of this process."""

    def __init__(self, board: Board, servers: list[tuple[bool, str, int, str, str]], authorization: str) -> None:
        self.unanswered: dict[Any, tuple[float, bytes]] = {}
        self._figures = board.figures
        self._servers = servers
        self._authorization = authorization
        self._tls: Any = None

    def send(self, report: dict[str, Any]) -> None:
        is_secure, host, port, netloc, path = self._servers[0]
        body = _to_json(report)
        request = (
            f"POST {path}/v1/worker/memory HTTP/1.1\r\nhost: {netloc}\r\nauthorization: {self._authorization}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n{body}"
        )
        try:
            link = self._connect_securely(host, port) if is_secure else _connect(host, port)
            link.sendall(request.encode())
            link.setblocking(False)
            self.unanswered[link] = time.monotonic(), b""
        except OSError:
            self._try_next_server()

    def read_answers(self, readable: list[Any]) -> None:
        for link, (sent_at, answer) in list(self.unanswered.items()):
            more = _receive(link) if link in readable else None
            if more:
                self.unanswered[link] = sent_at, answer + more
            elif more is not None or time.monotonic() - sent_at > _TIMEOUT_S:
                del self.unanswered[link]
                link.close()
                self._take_answer(answer)

    def _take_answer(self, answer: bytes) -> None:
        if not answer.startswith(b"2", len("HTTP/1.1 ")):
            self._try_next_server()
        for name, place in ((b'"limitMib":', at.LIMIT_MIB), (b'"crowdedAboveMib":', at.CROWDED_ABOVE_MIB)):
            value = answer.partition(name)[2].replace(b"}", b",").partition(b",")[0].strip()
            if value.isdigit():
                self._figures[place] = int(value)

    def _try_next_server(self) -> None:
        self._servers.append(self._servers.pop(0))

    def _connect_securely(self, host: str, port: int) -> Any:
        import socket
        import ssl

        self._tls = self._tls or ssl.create_default_context()
        return self._tls.wrap_socket(socket.create_connection((host, port), 1), server_hostname=host)


def _connect(host: str, port: int) -> _socket.socket:
    for family, kind, _, _, address in _socket.getaddrinfo(host.encode(), port, 0, _socket.SOCK_STREAM):
        link = _socket.socket(family, kind)
        link.settimeout(1)
        if link.connect_ex(address) == 0:
            return link
        link.close()
    raise ConnectionError


def _receive(link: Any) -> bytes | None:
    """Gives no bytes at the end of the stream, and None if all that arrived was a message of TLS itself."""
    try:
        return bytes(link.recv(65536))
    except OSError as error:
        return None if type(error).__name__ in ("SSLWantReadError", "BlockingIOError") else b""


def _to_json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f'"{name}":{_to_json(one)}' for name, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_to_json, value)) + "]"
    return encode_basestring_ascii(value) if isinstance(value, str) else "null" if value is None else str(value)
