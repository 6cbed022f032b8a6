"""The same workflows as the TypeScript agent's."""

import asyncio
import hashlib
import os
import uuid

from berthage import Concurrency, serve, tool, workflow

WORKER = os.environ["BERTHAGE_WORKER_ID"]


async def act(call):
    if call["stallsOn"] == WORKER:
        await asyncio.Event().wait()
    return "acted"


@tool(recovery_policy="idempotent_retry")
async def look_up(call):
    return await act(call)


@tool(recovery_policy="hold")
async def pay(call):
    return await act(call)


@workflow(concurrency=Concurrency(per_key=1))
async def order(input, ctx):
    first = await ctx.step("begin", lambda: {"began": WORKER, "nonce": str(uuid.uuid4())})
    chosen = pay if input["policy"] == "hold" else look_up
    result = await ctx.call(chosen, {"stallsOn": first["began"] if input["stalls"] else None})
    secret = await ctx.step("end", lambda: hashlib.sha256(os.environ["API_KEY"].encode()).hexdigest())
    return {"nonce": first["nonce"], "result": result, "secret": secret}


@workflow
async def approval(_, ctx):
    return await ctx.wait_for("approval")


def draft(call):
    call.emit("drafting")
    return str(uuid.uuid4())


@workflow
async def review(_, ctx):
    nonce = await ctx.step("draft", draft)
    return {"nonce": nonce, "approval": await ctx.run(approval, None), "note": await ctx.wait_for("note")}


@workflow
async def nap(_, ctx):
    await ctx.sleep("nap", "3d")
    return "awake"


serve([order, approval, review, nap])
