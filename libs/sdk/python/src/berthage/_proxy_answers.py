import re

from ._values import format_bytes


def explain_proxy_answer(server: str, status: int, location: str | None, request_bytes: int) -> str:
    """Explains an answer that did not come from Berthage. `proxy-answers.ts` says the same for TypeScript."""
    proxy = f"A proxy in front of {server}"
    # The rest of the address may hold the state of a sign-in.
    origin = re.match(r"https?://[\w.:\[\]-]+", location or "", re.IGNORECASE)
    if 300 <= status < 400 and origin:
        return f"{proxy} redirects to {origin[0]} (status {status}). If that is Berthage's address, use it instead."
    if status in (401, 403, 407, 429):
        return f"{proxy} refused the request (status {status}), so Berthage did not see it. Check the proxy's rules."
    if status == 413:
        return (
            f"{proxy} refused a request of {format_bytes(request_bytes)} as too large (status 413). "
            "Raise its limit, which in nginx is client_max_body_size."
        )
    if status in (502, 503):
        return f"{proxy} got no answer from Berthage (status {status}). The server may be down or restarting."
    if status == 504:
        return (
            f"{proxy} stopped waiting for Berthage (status 504). "
            "If the server is up, raise the proxy's timeout, which in nginx is proxy_read_timeout."
        )
    return f"{server} answered with status {status}, and not as a Berthage server does. Check the address."
