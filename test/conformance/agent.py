"""The agent that the conformance suite drives. docs/reference/worker-protocol.md describes it, for other languages."""

import asyncio
import json
import os
import re
import subprocess
from contextlib import suppress
from contextvars import ContextVar
from urllib.parse import urlsplit

from berthage import (
    ChildRunError,
    Confirmed,
    Retry,
    StepError,
    UnknownOutcomeError,
    WaitTimeoutError,
    serve,
    tool,
    workflow,
)

ambient = ContextVar("ambient", default=None)
detached = set()


async def tell(body):
    """On the event loop, not in a thread, so that cancelling a step closes its request."""
    address = urlsplit(os.environ["CONFORMANCE_URL"])
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    try:
        text = json.dumps({**body, "context": ambient.get()} if ambient.get() else body)
        writer.write(f"POST /effect HTTP/1.0\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode())
        return json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
    finally:
        writer.close()


async def audit():
    raise Exception("audit down")


async def perform(move, call):
    does = move.get("does")
    for value in move.get("emits", []):
        call.emit(value)
    if "command" in move:
        subprocess.Popen(["sh", "-c", move["command"]], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    if does == "forget":
        detached.add(asyncio.create_task(audit()))
    while does == "ignore":
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
    while does == "block":
        pass
    answer = await tell({"name": move["name"], "key": call.idempotency_key, "tryNumber": call.try_number})
    if "error" in answer:
        raise Exception(answer["error"]) from (Exception(answer["cause"]) if "cause" in answer else None)
    while does == "spin":
        pass
    if does == "exit":
        os._exit(3)
    return answer["value"].encode() if does == "bytes" else answer["value"]


def wait(move, ctx):
    name, time = move["name"], move.get("time")
    time, seconds = (None, time / 1000) if isinstance(time, int) else (time, None)
    if move["waits"] == "sleep":
        return ctx.sleep(name, time, seconds=seconds)
    if move["waits"] == "signal":
        return ctx.wait_for(name, timeout=time, timeout_seconds=seconds)
    options = {re.sub("(?=[A-Z])", "_", option).lower(): value for option, value in move.get("options", {}).items()}
    return ctx.run(name, move["input"], **options) if "input" in move else ctx.run(name, **options)


def take(move, ctx):
    if "waits" in move:
        return wait(move, ctx)
    name, timeout = move["name"], move.get("timeout")
    retry = Retry(move["maxAttempts"], delay_ms=move.get("delayMs", 1)) if "maxAttempts" in move else None
    if move.get("does") == "nest":
        return ctx.step(name, lambda: ctx.step("inner", lambda: 1))
    if "policy" not in move:
        return ctx.step(name, lambda call: perform(move, call), retry=retry, timeout=timeout)

    async def check(_, call):
        answer = await tell({"name": f"check {name}", "key": call.idempotency_key})
        return Confirmed(answer["value"]) if "value" in answer else None

    options = {"retry": retry, "timeout": timeout, "check": check if move.get("checks") else None}

    @tool(name, recovery_policy=move["policy"], **options)
    async def scripted(_, call):
        return await perform(move, call)

    return ctx.call(scripted, move.get("input", name))


def shown(result):
    return f"bytes {result.decode()}" if isinstance(result, bytes) else result


async def play(moves, ctx):
    results = []
    for move in moves:
        ambient.set(move.get("context"))
        try:
            if "together" in move:
                results.append(await asyncio.gather(*(play(branch, ctx) for branch in move["together"])))
            elif "race" in move:
                branches = [asyncio.create_task(play(branch, ctx)) for branch in move["race"]]
                (winner,), _ = await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
                results.append(winner.result())
            elif move.get("detached"):
                detached.add(asyncio.create_task(take(move, ctx)))
            else:
                results.append(shown(await take(move, ctx)))
        except (WaitTimeoutError, ChildRunError) as error:
            if not move.get("catches"):
                raise
            results.append(f"child {error.run_id} {error.code}" if isinstance(error, ChildRunError) else "timed out")
        except (StepError, UnknownOutcomeError) as error:
            if not move.get("catches"):
                raise
            because = f" because {error.__cause__}" if error.__cause__ else ""
            results.append("unknown" if isinstance(error, UnknownOutcomeError) else f"caught {error}{because}")
    return results


serve([workflow("script")(play)])
