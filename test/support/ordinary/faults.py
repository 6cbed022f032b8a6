"""Faults as people write them. `script` stands in for the scripted agent's workflow, for the neighbours."""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import threading
import time
import urllib.request

from berthage import serve, tool, workflow

FORK = multiprocessing.get_context("fork")


def tell(effect):
    return json.load(urllib.request.urlopen(f"{effect['world']}/effect", json.dumps(effect["move"]).encode()))["number"]


@workflow
def script(input, ctx):
    return [ctx.call(tool(move["name"])(tell), {"world": input["world"], "move": move}) for move in input["moves"]]


WORKFLOWS = [script]


def in_tool(function):
    """Adds a workflow of the same name, which calls the function as a tool."""
    WORKFLOWS.append(workflow(function.__name__)(lambda input, ctx: ctx.call(tool(function), input)))


@in_tool
def parses_flags(_):
    argparse.ArgumentParser().parse_args(["--bad"])


@in_tool
async def interrupts_in_task(_):
    async def interrupt():
        raise KeyboardInterrupt

    await asyncio.gather(interrupt())


@in_tool
async def forgets_await(_):
    async def audit():
        raise RuntimeError("audit down")

    asyncio.create_task(audit())  # noqa: RUF006
    await asyncio.sleep(0)


@in_tool
def exits(_):
    os._exit(2)


@in_tool
def signals_worker(name):
    os.kill(os.getpid(), signal.Signals[name])


def work_for_long(pipe):
    os.write(pipe, b"started")
    time.sleep(600)


@in_tool
def leaves_pool(_):
    heard, started = os.pipe()
    with FORK.Pool(2) as pool:
        pool.apply_async(work_for_long, [started])
        os.read(heard, 1)


@in_tool
def shares_dict(_):
    with FORK.Manager() as manager:
        return manager.dict(shared=True).copy()


def count_sockets():
    """Those on which the SDK talks to the server."""
    port = int(os.environ["BERTHAGE_URL"].split(",")[0].rpartition(":")[2])
    with open("/proc/self/net/tcp") as table:
        to_server = {f"socket:[{row[9]}]" for row in map(str.split, table) if row[2].endswith(f":{port:04X}")}
    count = 0
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            count += os.readlink(f"/proc/self/fd/{name}") in to_server
    return count


@in_tool
def forks(_):
    with FORK.Pool(1) as pool:
        return {"worker": count_sockets(), "child": pool.apply(count_sockets)}


@in_tool
def shells_out(command):
    return subprocess.run(command, shell=True).returncode


@in_tool
def fetches(url):
    urllib.request.urlopen(url)


@in_tool
def counts(_):
    return {404: 1}


@in_tool
async def abandons_thread(_):
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(asyncio.to_thread(threading.Event().wait), 0.01)


if __name__ == "__main__":
    serve(WORKFLOWS)
