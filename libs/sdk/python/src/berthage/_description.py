"""What a worker tells the server of itself before it claims a run."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from ._cgroup import working_set_mib
from ._connection import Connection
from ._definitions import Workflow
from ._threads import in_thread
from ._values import Json

if TYPE_CHECKING:
    from ._memory.gauge import Gauge

IS_MEASURING = sys.platform == "linux" and os.environ.get("BERTHAGE_MEASURE_MEMORY") != "false"


def registration_of(workflows: dict[str, Workflow]) -> Json:
    from . import __version__

    return {"protocol": 1, "sdk": f"python/{__version__}", "workflows": list(workflows)}


async def start_gauge(connection: Connection, registered: Json, owns_process: bool) -> "Gauge | None":
    """None if the server has no use for the figures, or they are not to be had."""
    if IS_MEASURING and "memory" in registered.get("features", []):
        from ._memory.gauge import Gauge

        with contextlib.suppress(OSError):
            gauge = Gauge(connection, registered, owns_process)
            await in_thread(gauge.start)
            return gauge
    return None


async def describe(connection: Connection, registered: Json, workflows: dict[str, Workflow], can_grow: bool) -> None:
    if "describe" in registered.get("features", []):
        features = ["memory", "grow", "waits"] if can_grow else ["memory", "waits"]
        options = list(map(_options, workflows.values()))
        await connection.send("describe", {"features": features, "baseMib": working_set_mib(), "workflows": options})


def _options(workflow: Workflow) -> Json:
    limits = workflow.concurrency
    return _stated(
        name=workflow.name,
        memoryMib=workflow.memory_mib,
        maxOpenSteps=workflow.max_open_steps,
        concurrency=limits and _stated(perKey=limits.per_key, total=limits.total),
    )


def _stated(**options: object) -> Json:
    return {name: value for name, value in options.items() if value is not None}
