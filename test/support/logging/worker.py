"""Runs that write to the log in every way. A "turn" waits at a gate of the outside world, which orders the writes."""

import json
import logging
import os
import subprocess
import urllib.request

from berthage import serve, workflow

logging.basicConfig(format="%(message)s")


def write(text):
    for character in text:
        print(character, end="")


WAYS = {
    "print": print,
    "error": logging.error,
    "write": write,
    "child": lambda text: subprocess.run(["printf", "%s", text], check=True),
}


def perform(world, writes):
    for way, text in writes:
        if way == "turn":
            effect = {"name": text, "gate": text, "workerId": os.environ["BERTHAGE_WORKER_ID"]}
            urllib.request.urlopen(f"{world}/effect", json.dumps(effect).encode()).close()
        else:
            WAYS[way](text)


@workflow
def logs(input, ctx):
    print("begins")
    for writes in input["steps"]:
        ctx.step("write", lambda writes=writes: perform(input["world"], writes))


if __name__ == "__main__":
    print("starting")
    serve([logs])
