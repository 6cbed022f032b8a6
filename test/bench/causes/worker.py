"""Ways of running out of memory as ordinary programs do it. worker.js has the same workflows."""

import array
import asyncio
import gzip
import json
import os

from berthage import serve, workflow

MIB = 2**20
PAGE = json.dumps([{"id": number, "message": f"request {number} " * 14} for number in range(2200)])
ARCHIVE = gzip.compress(b"a line of a log\n" * (MIB // 2))
cache, listeners = {}, []


# Each of these takes about `mib` MiB, and returns what holds them.
async def pages(mib, ms=0):
    rows = []
    for _ in range(mib):
        rows.extend(json.loads(PAGE))
        await asyncio.sleep(0.002)
    return rows


async def index(mib, ms=0):
    return {number: os.urandom(480).hex() for number in range(mib * 1000)}


async def download(mib, ms=0):
    body = bytearray()
    for _ in range(mib):
        body += os.urandom(MIB)
        await asyncio.sleep(0)
    return body


async def unzip(mib, ms=0):
    return [await asyncio.to_thread(gzip.decompress, ARCHIVE) for _ in range(0, mib, 8)]


async def matrix(mib, ms=0):
    return array.array("d", [0.5]) * (mib * MIB // 8)


async def shell(command):
    process = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.DEVNULL)
    await process.wait()


async def pipeline(mib, ms):
    """With no line break in its input, tail keeps all of it."""
    await shell(f"(head -c {mib}M /dev/zero; sleep {ms / 1000}) | tail | wc -c")


async def script(mib, ms):
    await shell(f"python3 -c \"import time; held = [b'x' * 2**20 for _ in range({mib})]; time.sleep({ms / 1000})\"")


FORMS = {form.__name__: form for form in (pages, index, download, unzip, matrix, pipeline, script)}


async def use(input):
    await asyncio.sleep(input.get("afterMs", 0) / 1000)
    held = await FORMS[input["form"]](input["mib"], input.get("ms", 0))
    if held is not None:
        await asyncio.sleep(input.get("ms", 0) / 1000)
    return type(held).__name__


@workflow
async def light(input, ctx):
    await ctx.step("wait", lambda: asyncio.sleep(input["ms"] / 1000))


@workflow
async def in_step(input, ctx):
    return await ctx.step("work", lambda: use(input))


@workflow
async def between_steps(input, ctx):
    return await use(input)


@workflow
async def fan_out(input, ctx):
    return await asyncio.gather(*(ctx.step("part", lambda: use(input)) for _ in range(input["steps"])))


@workflow
async def cached(input, ctx):
    async def work():
        cache[len(cache)] = await FORMS[input["form"]](input["mib"])

    await ctx.step("work", work)


@workflow
async def listening(input, ctx):
    async def work():
        held = await FORMS[input["form"]](input["mib"])
        listeners.append(lambda: held)

    await ctx.step("work", work)


if __name__ == "__main__":
    if "MODEL_MIB" in os.environ:
        cache["model"] = asyncio.run(download(int(os.environ["MODEL_MIB"])))
    serve([light, in_step, between_steps, fan_out, cached, listening])
