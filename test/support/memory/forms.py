"""Ways in which ordinary code comes to hold memory. The workflow `form` calls the function of the name that it is
given, which allocates about `mib` MiB. The first site of the worker's memory should then have that name.
"""

import asyncio
import collections
import copy
import csv
import dataclasses
import inspect
import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from berthage import serve, workflow

MIB = 2**20
LINE = "2026-01-01 12:00:00 INFO " + "x" * 1000
cache = {}


@dataclasses.dataclass
class Message:
    number: int
    text: str


def one_product(mib):
    return b"x" * (mib * MIB)


def read_whole(mib):
    with open("/dev/zero", "rb") as file:
        return file.read(mib * MIB)


def parsed_json(mib):
    return json.loads("[" + '{"id":1},' * (mib * MIB // 190) + "{}]")


def parsed_xml(mib):
    return ElementTree.fromstring("<all>" + '<a b=""/>' * (mib * MIB // 320) + "</all>")


def unzipped(mib):
    packer = zlib.compressobj()
    first, later = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return zlib.decompressobj().decompress(first + later * mib)


def comprehension(mib):
    return [f"{number} {LINE}" for number in range(mib * 1000)]


def csv_rows(mib):
    return list(csv.DictReader((f"{number},{LINE}" for number in range(mib * 800)), ["id", "text"]))


def instances(mib):
    history = collections.deque()
    for number in range(mib * 900):
        history.append(Message(number, LINE.upper()))
    return history


def module_cache(mib):
    for number in range(mib * 16):
        cache[number] = os.urandom(MIB // 16)


def deep_copies(mib):
    state = {"page": bytearray(MIB // 4)}
    return [copy.deepcopy(state) for _ in range(mib * 4)]


def in_thread_pool(mib, is_part=False):
    if is_part:
        return bytearray(mib * MIB)
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(in_thread_pool, [4] * (mib // 4), [True] * mib))


async def gathered(mib):
    if mib > 2:
        return await asyncio.gather(*(gathered(2) for _ in range(mib // 2)))
    await asyncio.sleep(0.01)
    return "x" * (mib * MIB)


async def streamed(mib):
    body = bytearray()
    for _ in range(mib * 16):
        body += b"x" * (MIB // 16)
        await asyncio.sleep(0)
    return body


FORMS = {
    form.__name__: form
    for form in (
        *(one_product, read_whole, parsed_json, parsed_xml, unzipped, comprehension, csv_rows, instances),
        *(module_cache, deep_copies, in_thread_pool, gathered, streamed),
    )
}


@workflow
async def form(input, ctx):
    async def hold():
        allocate = FORMS[input["name"]]
        is_async = inspect.iscoroutinefunction(allocate)
        held = await (allocate(input["mib"]) if is_async else asyncio.to_thread(allocate, input["mib"]))
        await asyncio.sleep(input.get("ms", 0) / 1000)
        return type(held).__name__

    return await ctx.step("hold", hold)


if __name__ == "__main__":
    serve([form, workflow("forms")(lambda input: list(FORMS))])
