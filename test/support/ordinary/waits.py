"""An agent that waits, in an async workflow and in a plain one."""

import asyncio
from datetime import timedelta

from berthage import ChildRunError, WaitTimeoutError, serve, workflow


@workflow
def count(page, ctx):
    ctx.sleep("think", timedelta(milliseconds=1))
    return ctx.step("count", lambda: len(page.split()))


@workflow
def ask(_, ctx):
    try:
        return ctx.wait_for("hint", timeout_seconds=0.01)
    except WaitTimeoutError:
        return ctx.wait_for("approval", timeout="3d")


@workflow
async def review(pages, ctx):
    counts = await asyncio.gather(*(ctx.run(count, page) for page in pages), return_exceptions=True)
    racers = [asyncio.create_task(call) for call in (ctx.sleep("limit", "1d"), ctx.run(ask, tags=["ask"]))]
    (winner,), _ = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
    return [[one.code if isinstance(one, ChildRunError) else one for one in counts], winner.result()]


if __name__ == "__main__":
    serve([count, ask, review])
