"""Holds memory in the ways that people write. Each form is a function of a number of MiB."""

import asyncio
import contextlib
import csv
import ctypes
import importlib
import io
import itertools
import json
import mmap
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from berthage import serve, workflow

MIB = 2**20
cache = {}
pool = ThreadPoolExecutor(2)


def wait_at(gate):
    while gate and not os.path.exists(gate):
        time.sleep(0.01)


def one_call(mib):
    return bytearray(mib * MIB)


def chunk():
    return b"x" * MIB


def chunks(mib):
    return [chunk() for _ in range(mib)]


def comprehension(mib):
    return [str(number) * 20 for number in range(10**6, 10**6 + mib * MIB // 200)]


def csv_rows(mib):
    lines = (f"{number},{'x' * 900}" for number in range(mib * 840))
    return list(csv.DictReader(lines, ["id", "text"]))


def parse_json(mib):
    return json.loads("[" + "[]," * (mib * MIB // 72) + "[]]")


def string_buffer(mib):
    text = io.BytesIO()
    for _ in range(mib * 256):
        text.write(b"x" * 4096)
    return text


def array(mib):
    import numpy

    return numpy.ones(mib * MIB // 8)


def in_pool(mib):
    return list(pool.map(one_call, [mib // 2] * 2))


def in_own_thread(mib):
    held = []
    thread = threading.Thread(target=lambda: held.append(one_call(mib)))
    thread.start()
    thread.join()
    return held


def never_returns(mib):
    """All of it is one call, in which no Python code runs."""
    return list(itertools.chain(map(bytearray, [MIB] * mib), filter(None, itertools.repeat(0))))


def spike_of_huge_pages(mib, gate):
    """Fills and frees the memory while it keeps the GIL, so that only the watcher can see it."""
    libc = ctypes.PyDLL(None)
    pages = mmap.mmap(-1, mib * MIB, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    for offset in range(0, len(pages), mmap.PAGESIZE):
        pages[offset] = 1
    while libc.access(gate.encode(), os.F_OK):
        libc.usleep(1000)
    pages.madvise(mmap.MADV_DONTNEED)


def remember(mib):
    cache[len(cache)] = b"x" * int(mib * MIB)


def cycles(mib):
    for _ in range(mib // 4):
        node = {"data": b"x" * (4 * MIB)}
        node["self"] = node
        time.sleep(0.004)


def hold_in_child(mib, gate):
    held = b"x" * (mib * MIB)
    wait_at(gate)
    return len(held)


def grandchild(mib, gate):
    script = f"import os, time\nheld = b'x' * {mib * MIB}\nwhile not os.path.exists({gate!r}): time.sleep(0.01)"
    subprocess.run(["sh", "-c", '"$0" -S -c "$1"; true', sys.executable, script], check=True)


def forked(mib, gate):
    process = multiprocessing.get_context("fork").Process(target=hold_in_child, args=(mib, gate))
    process.start()
    process.join()


def forked_by_late_parent(mib, gate):
    """On a busy host, a child can fill its memory before its parent comes back from the fork."""
    subprocess.run(["true"], check=True)
    os.register_at_fork(after_in_parent=lambda: wait_at(f"{gate}-parent"))
    forked(mib, gate)


def in_shared_pool(mib, gate):
    shared_processes.submit(hold_in_child, mib, gate).result()


def process_pool(mib, gate):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as processes:
        processes.submit(hold_in_child, mib, gate).result()


@workflow(memory_mib=200, max_open_steps=4)
def plain(input, ctx):
    def hold():
        held = globals()[input["form"]](input["mib"])
        wait_at(input.get("gate"))
        return held is not None

    return ctx.step("hold", hold)


@workflow
async def on_loop(input, ctx):
    async def hold():
        held = []
        for _ in range(input["turns"]):
            held.append(globals()[input["form"]](input["mib"] // input["turns"]))
            await asyncio.sleep(0)
        await asyncio.to_thread(wait_at, input.get("gate"))

    await asyncio.gather(*(ctx.step("hold", hold) for _ in range(input.get("steps", 1))))


@workflow
def child(input, ctx):
    return ctx.step("child", lambda: globals()[input["form"]](input["mib"], input["gate"]))


@workflow
def spike(input, ctx):
    return ctx.step("spike", lambda: spike_of_huge_pages(input["mib"], input["gate"]))


@workflow
async def light(gate, ctx):
    async def chatter():
        while gate and not os.path.exists(gate):
            json.dumps(list(range(200)))
            await asyncio.sleep(0.01)

    await asyncio.gather(ctx.step("chatter", chatter), ctx.step("wait", lambda: wait_at(gate)))


if __name__ == "__main__":
    if os.environ.get("USE_UVLOOP"):
        import uvloop

        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    if os.environ.get("IMPORT_NUMPY"):
        importlib.import_module("numpy")
    if os.environ.get("NEVER_SWITCH_THREADS"):
        sys.setswitchinterval(60)
    if os.environ.get("SHARED_POOL_HOLDS_MIB"):
        shared_processes = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        shared_processes.submit(remember, int(os.environ["SHARED_POOL_HOLDS_MIB"])).result()
    serve([plain, on_loop, child, spike, light])
