import asyncio
from collections.abc import Awaitable, Callable

from .._values import Json
from .deliveries import Deliveries
from .step import Step

_STALL_S = 60


class ReplayMismatchError(Exception):
    def __init__(self, index: int, difference: str) -> None:
        super().__init__(
            f"The workflow did not repeat itself at step {index}: {difference}. "
            "What it does outside steps must depend only on its input and on its steps' results."
        )


def _named(step: Json) -> str:
    return f"the {step['kind']} {step['name']}"


def match_recorded(step: Step, recorded: Json) -> None:
    """Takes on the recorded key, or raises if this is not the step that was recorded."""
    header, index = step.header, recorded["index"]
    if _named(header) != _named(recorded):
        raise ReplayMismatchError(index, f"the journal has {_named(recorded)}, and the code called {_named(header)}")
    if header["inputHash"] != recorded["inputHash"]:
        raise ReplayMismatchError(index, f"{header['name']} was called with another input")
    header["key"] = recorded["key"]


class Replay:
    """Feeds a journal to the workflow, holding one page at a time. Steps that are called meanwhile wait here."""

    def __init__(self, read_page: Callable[[int], Awaitable[Json]], deliveries: Deliveries) -> None:
        self.waiting: dict[int, Step] = {}
        self._read_page = read_page
        self._deliveries = deliveries
        self._page: list[Json] = []
        self._called = asyncio.Event()

    def add(self, step: Step) -> None:
        self.waiting[step.header["index"]] = step
        self._called.set()

    async def run(self) -> Json:
        """Returns the last page, which says what the journal knows of the steps that have no result."""
        while True:
            page = await self._read_page(self._deliveries.last_position)
            self._page = page["settled"]
            self._page.reverse()
            while self._page:
                entry = self._page[-1]
                step = await self._called_step(entry)
                match_recorded(step, entry)
                await self._deliveries.deliver(step, entry["position"], entry["status"], entry["result"])
                self._page.pop()
            if not page["more"]:
                return page

    def mismatch_on_return(self, called: int) -> ReplayMismatchError | None:
        """For a workflow that has returned after `called` steps: the mismatch, if the journal shows more."""
        for entry in reversed(self._page):
            if entry["index"] >= called:
                difference = f"the journal has {_named(entry)}, and the code returned without calling it"
                return ReplayMismatchError(entry["index"], difference)
        return None

    async def _called_step(self, entry: Json) -> Step:
        while entry["index"] not in self.waiting:
            self._called.clear()
            try:
                await asyncio.wait_for(self._called.wait(), _STALL_S)
            except asyncio.TimeoutError:
                # With no step waiting, the workflow is merely slow. With one, each may be waiting for the other.
                if self.waiting:
                    difference = f"the journal has {_named(entry)} next, and the code waits for another step instead"
                    raise ReplayMismatchError(entry["index"], difference) from None
        return self.waiting.pop(entry["index"])
