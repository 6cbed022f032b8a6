"""One core cannot touch fresh pages one by one as fast as the fastest real spike, so this has the kernel fill them."""

import mmap
import statistics
import time

from berthage import serve, workflow

BLOCK_MIB = 4
FILLED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE


def fill(mib):
    """Returns its MiB a second: for the median block, and for the whole, in which it was also frozen."""
    held, seconds = [], []
    while len(held) * BLOCK_MIB < mib:
        start = time.monotonic()
        held.append(mmap.mmap(-1, BLOCK_MIB * 2**20, flags=FILLED))
        seconds.append(time.monotonic() - start)
    return {"running": round(BLOCK_MIB / statistics.median(seconds)), "whole": round(mib / sum(seconds))}


@workflow
def spike(request, ctx):
    return ctx.step("spike", lambda: fill(request["mib"]))


serve([spike])
