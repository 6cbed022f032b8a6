import asyncio
import contextlib
import io
import time

from berthage import StepError, workflow
from berthage.testing import TestRun


def run_of(function, input=None):
    return TestRun(workflow("test")(function), input)


def both_results(function):
    """What the workflow gets from this step, or the StepError, first live and then on replay."""
    seen = []

    async def twice(_, ctx):
        try:
            seen.append(await ctx.step("tested", function))
        except StepError as error:
            seen.append(error)
        await ctx.step("later", lambda: None)

    run = run_of(twice)
    run.kill_at("later")
    run.finish()
    return seen, run


def captured_stderr():
    return contextlib.redirect_stderr(io.StringIO())


def until(look):
    deadline = time.monotonic() + 30
    while not (seen := look()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {look}")
        time.sleep(0.005)
    return seen


async def until_async(look):
    return await asyncio.to_thread(until, look)
