import socket
from concurrent.futures import ThreadPoolExecutor

import wheel
from incident import triage

from berthage import Context, serve, workflow


def can_reach(address: str) -> bool:
    host, port = address.split(":")
    try:
        socket.create_connection((host, int(port)), timeout=10).close()
    except OSError:
        return False
    return True


def look(addresses: list[str]) -> dict[str, object]:
    with ThreadPoolExecutor(len(addresses)) as pool:
        return {"dependency": wheel.__version__, "reached": list(pool.map(can_reach, addresses))}


@workflow
async def probe(addresses: list[str], ctx: Context) -> dict[str, object]:
    return await ctx.step("look", lambda: look(addresses))


if __name__ == "__main__":
    serve([triage, probe])
