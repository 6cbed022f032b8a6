"""Stands in for an ASGI server: it serves the SDK's handler on loopback."""

import asyncio
import os
import urllib.request

from berthage import workflow
from berthage.serverless import Handler


@workflow
async def script(input, ctx):
    def tell(move):
        return urllib.request.urlopen(f"{input['world']}/effect", move.encode()).status

    return [await ctx.step("tell", lambda move=move: tell(move)) for move in input["moves"]]


app = Handler([script])


async def answer(reader, writer):
    lines = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[1:-2]
    headers = {name.lower(): value for name, value in (line.split(b": ", 1) for line in lines)}

    async def receive():
        return {"type": "http.request", "body": await reader.readexactly(int(headers[b"content-length"]))}

    async def send(message):
        writer.write(message["body"] if "body" in message else b"HTTP/1.0 %d \r\n\r\n" % message["status"])

    await app({"type": "http", "headers": headers.items()}, receive, send)
    writer.close()


async def main():
    server = await asyncio.start_server(answer, "127.0.0.1", int(os.environ["PORT"]))
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(main())
