"""The client's requests, each of which is repeated after a failure that may pass."""

import contextlib
import http.client
import json
import random
import re
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

from ._proxy_answers import explain_proxy_answer
from ._values import Json, to_json

# The server speaks at least every 20 s on a wait or a stream, so a connection that is silent for longer is dead.
_SILENCE_S = 40
# How long failures may last. A server that has never answered is more likely a wrong address than an outage.
_RETRY_FIRST_CONTACT_S = 5
_RETRY_REQUEST_S = 30
_RETRY_WAIT_S = 600
_MAX_RETRY_DELAY_S = 2


class BerthageError(Exception):
    """The server refused a request. If no server answered, `code` is "UNREACHABLE" and `status` is 0."""

    def __init__(self, code: str, message: str, status: int = 0) -> None:
        super().__init__(code, message, status)
        self.code, self.message, self.status = code, message, status

    def __str__(self) -> str:
        return self.message


class TransientError(Exception):
    """A failure after which the request may be made again."""

    def __init__(self, error: BerthageError, retry_after_s: float = 0) -> None:
        super().__init__(error)
        self.error, self.retry_after_s = error, retry_after_s


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect must not take the token to another host, and without the token it could only be refused."""

    def redirect_request(self, *_: object) -> None:
        return None


class Transport:
    def __init__(self, url: object, token: object) -> None:
        if not isinstance(url, str) or not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url.strip(), re.IGNORECASE):
            raise ValueError("The url must be the server's address, such as https://berthage.example.com.")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token.strip()):
            raise ValueError("The token must be a service token, a personal key or a run token.")
        self.has_been_answered = False
        self._url = url.strip().rstrip("/")
        self._authorization = f"Bearer {token.strip()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def get(self, path: str, query: Mapping[str, object] | None = None, *, retries: "Retries | None" = None) -> Json:
        return self._json(self.request(path, query), retries or Retries(self))

    def post(self, path: str, body: Json, idempotency_key: str | None = None) -> Json:
        if idempotency_key and not (idempotency_key.isascii() and idempotency_key.isprintable()):
            raise ValueError("idempotency_key must be printable ASCII.")
        request = self.request(path)
        request.data = to_json(body)
        request.add_header("content-type", "application/json")
        request.add_header("idempotency-key", str(uuid.uuid4()) if idempotency_key is None else idempotency_key)
        return self._json(request, Retries(self))

    def request(self, path: str, query: Mapping[str, object] | None = None) -> urllib.request.Request:
        search = urlencode(fields(**(query or {})))
        request = urllib.request.Request(f"{self._url}/v1{path}{search and '?'}{search}")
        # Some firewalls in front of a server refuse the name that urllib would send.
        request.add_header("user-agent", "berthage-python")
        request.add_header("authorization", self._authorization)
        return request

    @contextlib.contextmanager
    def open(self, request: urllib.request.Request, content_type: str) -> Iterator[http.client.HTTPResponse]:
        """Makes one try of a request. A failure while the answer is read counts as a failure of the request."""
        try:
            try:
                response = self._opener.open(request, timeout=_SILENCE_S)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                is_expected = response.status == 204 or response.headers.get_content_type() == content_type
                if response.status >= 300 or not is_expected:
                    raise self._refusal(response, len(request.data) if isinstance(request.data, bytes) else 0)
                self.has_been_answered = True
                yield response
        except (OSError, http.client.HTTPException) as error:
            raise self.unreachable(getattr(error, "reason", error)) from error

    def unreachable(self, reason: object) -> TransientError:
        return TransientError(BerthageError("UNREACHABLE", f"Cannot reach {self._url} ({reason})."))

    def _json(self, request: urllib.request.Request, retries: "Retries") -> Json:
        while True:
            try:
                with self.open(request, "application/json") as response:
                    return dict(json.loads(response.read()))
            except TransientError as failure:
                retries.wait_or_raise(failure)
                # The next try asks for an answer at once. Otherwise a proxy that cuts every wait short would pass for
                # an outage.
                request.full_url = re.sub(r"\?wait=[\d.]+$", "?wait=0", request.full_url)

    def _refusal(self, response: Any, request_bytes: int) -> Exception:
        status, retry_after = response.status, response.headers.get("retry-after", "")
        if response.headers.get_content_type() == "application/problem+json":
            self.has_been_answered = True
            problem = json.loads(response.read())
            error, may_pass = BerthageError(problem["code"], problem["detail"], status), status in (429, 503)
        else:
            message = explain_proxy_answer(self._url, status, response.headers.get("location"), request_bytes)
            if status == 413:
                return BerthageError("PAYLOAD_TOO_LARGE", message, status)
            error, may_pass = BerthageError("UNREACHABLE", message), status == 429 or status >= 500
        return TransientError(error, int(retry_after) if retry_after.isdecimal() else 0) if may_pass else error


class Retries:
    """The retries of one request. Their time counts from the first failure, and is longer if it waits for a run."""

    def __init__(self, transport: Transport, *, is_wait: bool = False, deadline: float = float("inf")) -> None:
        self._transport = transport
        self._deadline = deadline
        self._retry_for_s = _RETRY_WAIT_S if is_wait else _RETRY_REQUEST_S
        self._failures = 0
        self._since = 0.0

    def wait_or_raise(self, failure: TransientError) -> None:
        if self._failures == 0:
            self._since = time.monotonic()
        back_off_s = min(_MAX_RETRY_DELAY_S, 0.05 * 2 ** min(self._failures, 10)) * (0.5 + random.random())
        delay_s = failure.retry_after_s + back_off_s
        self._failures += 1
        retry_for_s = self._retry_for_s if self._transport.has_been_answered else _RETRY_FIRST_CONTACT_S
        if time.monotonic() + delay_s > min(self._deadline, self._since + retry_for_s):
            raise failure.error from failure.__cause__
        time.sleep(delay_s)


def fields(**given: object) -> Json:
    """Leaves out what is None, and writes times as the API takes them."""
    for name, value in given.items():
        if isinstance(value, datetime) and value.utcoffset() is None:
            raise ValueError(f"{name} needs a time zone, as in datetime.now(timezone.utc).")
        if isinstance(value, (date, timedelta)) and not isinstance(value, datetime):
            raise TypeError(f"{name} takes a datetime, as in datetime.now(timezone.utc) + timedelta(hours=1).")
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in given.items()
        if value is not None
    }


def segment(text: str) -> str:
    """Text that goes into a path. Dots are escaped twice, or ".." could be taken for a step up."""
    return quote(text, safe="").replace(".", "%252E") or "%20"
