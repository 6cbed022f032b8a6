"""An agent that misuses memory in the ways that real ones do. agent.js has the same workflows and inputs."""

import asyncio
import sys
import tempfile
import time

from berthage import serve, workflow

MIB = 2**20
# A row takes 336 bytes, with its list, its number and its place among the rows.
ROWS_PER_MIB = MIB // 336
LINES_PER_MIB = 256


# Each of these three allocates one MiB, and writes to all of it.
def allocate_buffers():
    return b"x" * MIB


def allocate_objects():
    rows = []
    for number in range(1000, 1000 + ROWS_PER_MIB):
        rows.append({"id": number, "level": 3, "counts": [number, number, number, number, number, number]})
    return rows


def allocate_strings():
    lines = []
    for _ in range(LINES_PER_MIB):
        lines.append("x" * (MIB // LINES_PER_MIB - 64))
    return lines


ALLOCATE = {"buffers": allocate_buffers, "objects": allocate_objects, "strings": allocate_strings}


async def fill(input):
    """With `yields` false the event loop gets no turn until all is allocated, however slow the rate."""
    held, start = [], time.monotonic()
    while len(held) < input["mib"]:
        held.append(ALLOCATE[input.get("kind", "buffers")]())
        early_s = start + len(held) / input.get("mibPerSecond", float("inf")) - time.monotonic()
        if input.get("yields", True):
            await asyncio.sleep(early_s if early_s >= 0.001 else 0)
        elif early_s > 0:
            time.sleep(early_s)
    return held


async def hold_for(input):
    held = await fill(input)
    await asyncio.sleep(input.get("ms", 0) / 1000)
    return len(held)


@workflow
async def hold(input, ctx):
    return await ctx.step("hold", lambda: hold_for(input))


heavy = workflow("heavy")(hold.run)


@workflow
async def child(input, ctx):
    script = f"import time; held = b'x' * {input['mib'] * MIB}; time.sleep({input.get('ms', 0) / 1000})"

    async def run_child():
        process = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
        if await process.wait():
            raise RuntimeError(f"The child ended with code {process.returncode}.")
        return input["mib"]

    return await ctx.step("child", run_child)


@workflow
async def wide(input, ctx):
    return len(await asyncio.gather(*(ctx.step("part", lambda: hold_for(input)) for _ in range(input["steps"]))))


leaked = []


@workflow
async def leak(input, ctx):
    async def keep():
        leaked.append(await fill(input))
        return len(leaked)

    return await ctx.step("leak", keep)


@workflow
async def garbage(input, ctx):
    """Holds no more than `liveMib` at a time. What it drops is in a cycle, so only the collector can free it."""
    live_mib = input.get("liveMib", 8)

    async def churn():
        for _ in range(0, input["mib"], live_mib):
            held = await fill({**input, "mib": live_mib})
            held.append(held)
            del held
        return input["mib"]

    return await ctx.step("garbage", churn)


@workflow
async def light(input, ctx):
    return await ctx.step("light", lambda: asyncio.sleep((input or {}).get("ms", 0) / 1000, "done"))


@workflow
async def tmpfs(input, ctx):
    def write():
        block = b"x" * MIB
        # Without a name, the file's memory is given back even if the worker is killed.
        with tempfile.TemporaryFile(dir="/dev/shm", buffering=0) as file:
            for _ in range(input["mib"]):
                file.write(block)
            time.sleep(input.get("ms", 0) / 1000)
        return input["mib"]

    return await ctx.step("tmpfs", write)


if __name__ == "__main__":
    serve([hold, heavy, child, wide, leak, garbage, light, tmpfs])
