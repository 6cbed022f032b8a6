"""One core cannot touch fresh pages one by one as fast as the fastest real spike, so this has the kernel fill them."""

import mmap
import time

from berthage import serve, workflow

BLOCK_MIB = 4
FILLED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE


def fill(mib, mib_per_second):
    """Returns the MiB a second that it reached. It makes up for the time in which it was frozen."""
    held, start = [], time.monotonic()
    while len(held) * BLOCK_MIB < mib:
        time.sleep(max(0, start + len(held) * BLOCK_MIB / mib_per_second - time.monotonic()))
        held.append(mmap.mmap(-1, BLOCK_MIB * 2**20, flags=FILLED))
    return round(mib / (time.monotonic() - start))


@workflow("spike")
def spike(request, ctx):
    return ctx.step("spike", lambda: fill(request["mib"], request["mibPerSecond"]))


serve(workflows=[spike])
