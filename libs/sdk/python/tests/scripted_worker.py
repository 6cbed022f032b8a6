"""A real worker process, and a server that hands it runs and keeps what it says."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import until


class ScriptedWorker:
    def __init__(self, agent, limit_mib=256, features=("describe", "memory"), command=(sys.executable,), env=None):
        self.descriptions, self.reports, self.ends = [], [], {}
        self._limit = {"limitMib": limit_mib, "crowdedAboveMib": None}
        self._features = list(features)
        self._offered = queue.SimpleQueue()
        self._count = 0
        self._is_claiming = threading.Event()
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self._answer))
        self._server.handle_error = lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.process = subprocess.Popen(
            [*command, os.path.basename(agent)],
            cwd=os.path.dirname(agent),
            env={**os.environ, "BERTHAGE_URL": url, "BERTHAGE_WORKER_TOKEN": "worker", **(env or {})},
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        until(self._is_claiming.is_set)

    def offer(self, workflow, input=None, **fields):
        self._count += 1
        run_id = f"run_{self._count}"
        attempt = {"token": f"{run_id}.1", "runId": run_id, "keyScope": run_id, "workflow": workflow}
        self._offered.put({**attempt, "input": json.dumps(input), "hasJournal": False, "recordStarts": False, **fields})
        return attempt["token"]

    def end_of(self, token):
        return until(lambda: self.ends.get(token))

    def report_where(self, matches):
        return until(lambda: next(filter(matches, self.reports.copy()), None))

    def close(self):
        self._closed.set()
        self._offered.put(None)
        # The whole group is killed, so that a test that fails leaves no child processes behind.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, route, body):
        if route == "register":
            limits = {"maxPayloadBytes": 2**22, "maxPayloadDepth": 200, "leaseMs": 600_000, **self._limit}
            return {"hosting": "managed", "concurrency": 10, "features": self._features, **limits}
        if route == "heartbeat":
            self._closed.wait()
            return body["known"]
        if route == "claim":
            self._is_claiming.set()
            attempt = self._offered.get()
            return {"attempts": [attempt] if attempt else [], "received": body["received"] + 1, "drain": False}
        if route == "record":
            self.ends |= {write["token"]: write["end"] for write in body["writes"] if "end" in write}
            return {"notices": []}
        {"describe": self.descriptions, "memory": self.reports}[route].append(body)
        return self._limit


def _handler_for(answer):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            text = json.dumps(answer(self.path.rpartition("/")[2], body)).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(text), text))

        def log_message(self, *_):
            pass

    return Handler
