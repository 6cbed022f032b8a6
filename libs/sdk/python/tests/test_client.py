import json
import threading
import unittest
from datetime import date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from berthage.client import Berthage, BerthageError


class Client(unittest.TestCase):
    """What a real server would not answer. test/end-to-end/client.test.ts runs the client against one."""

    def client_of(self, *answers):
        requests, unsent = [], list(answers)

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                requests.append((self.path, self.headers["idempotency-key"]))
                status, content_type, body = unsent.pop(0)
                self.wfile.write(f"HTTP/1.0 {status} \r\ncontent-type: {content_type}\r\n\r\n{body}".encode())

            do_GET = do_POST = answer

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        url = f"http://127.0.0.1:{server.server_port}/"
        return Berthage(url, "token\n", project="prj_1", environment="staging"), requests

    def test_a_proxys_error_is_tried_again_with_the_same_key(self):
        run = {"id": "run_1", "status": "completed", "endedAt": "2030-01-01T00:00:00Z", "output": 7}
        answer = (200, "application/json", json.dumps(run))
        berthage, requests = self.client_of((502, "text/html", "Bad Gateway"), answer, answer)
        self.assertEqual(berthage.start("count").result(), 7)
        self.assertEqual(requests[0], ("/v1/projects/prj_1/environments/staging/runs", requests[1][1]))
        self.assertTrue(requests[0][1])

    def test_another_kind_of_server_and_a_time_without_a_zone_are_refused_at_once(self):
        berthage, _ = self.client_of((200, "text/html", "<p>Sign in</p>"))
        with self.assertRaisesRegex(BerthageError, "not as a Berthage server does"):
            berthage.run("run_1").get()
        with self.assertRaisesRegex(ValueError, "needs a time zone"):
            berthage.start("count", start_at=datetime(2030, 1, 1))
        for not_a_time in (timedelta(hours=1), date(2030, 1, 1)):
            with self.assertRaisesRegex(TypeError, "startAt takes a datetime"):
                berthage.start("count", start_at=not_a_time)
