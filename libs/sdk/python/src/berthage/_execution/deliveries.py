import asyncio
from collections.abc import Callable

from .._errors import ChildRunError, StepError, UnknownOutcomeError, WaitTimeoutError, members_of
from .._ownership import Owner, running_now
from .._values import Json, MissingClassError, decode
from .step import Step

_MAX_TURNS = 1000
_BLIND_TURNS = 100


class Deliveries:
    """Hands results to the workflow one at a time, in the order in which they were recorded.

    After each, the workflow runs as far as it can before the next, live and on replay alike, so parallel branches
    number their steps the same way.
    """

    def __init__(self, workflow: Owner, on_unreadable: Callable[[int, str], None]) -> None:
        self._workflow = workflow
        self._on_unreadable = on_unreadable
        self.last_position = 0
        self._turn = asyncio.Lock()
        self._lendable: list[Json] = []
        self._last_failed: int | None = None

    async def deliver(self, step: Step, position: int, status: str, result: str | None) -> None:
        async with self._turn:
            # Branches may still be starting, after the workflow's own start or a task that it made.
            await self.workflow_at_rest()
            self._settle(step, position, status, result)
            await asyncio.sleep(0)
            await self.workflow_at_rest()

    async def workflow_at_rest(self) -> None:
        """Yields until none of the workflow's callbacks is ready to run.

        A result takes one turn of the loop for each task or gather that it passes through. asyncio has no public way
        to ask whether more are due, so this reads its queue; on another loop it allows a fixed number of turns.
        """
        ready = getattr(asyncio.get_running_loop(), "_ready", None)
        for _ in range(_BLIND_TURNS if ready is None else _MAX_TURNS):
            # Copied first, since other threads append to it.
            if ready is not None and all(one._context.get(running_now) is not self._workflow for one in ready.copy()):
                return
            await asyncio.sleep(0)

    def borrow_key(self, name: str, input_hash: str | None) -> str | None:
        """A call of unknown outcome lends its key once, oldest first, to the next equal call."""
        for at, lender in enumerate(self._lendable):
            if (lender["name"], lender["inputHash"]) == (name, input_hash):
                return str(self._lendable.pop(at)["key"])
        return None

    def step_behind(self, error: BaseException) -> int | None:
        """The step behind an error that ended the workflow: its own, its cause's, or the one that had just failed."""
        suspects = [error]
        for suspect in suspects:
            index: int | None = vars(suspect).get("_berthage_step")
            if index is not None:
                return index
            if len(suspects) < 100:
                suspects.extend(one for one in (*members_of(suspect), suspect.__cause__) if one is not None)
        return self._last_failed

    def _settle(self, step: Step, position: int, status: str, result: str | None) -> None:
        header = step.header
        self.last_position = position
        self._last_failed = header["index"] if status == "failed" else None
        if step.result.done():
            return
        if status == "completed":
            try:
                step.result.set_result(decode(result, is_tagged=step.wait is None))
            except (MissingClassError, ImportError) as missing:
                self._on_unreadable(header["index"], str(missing))
            return
        if status == "unknown_outcome":
            self._lendable.append(header)
        error = _error_of(header, status, decode(result))
        vars(error)["_berthage_step"] = header["index"]
        step.result.set_exception(error)
        # Read here, so that asyncio does not complain of an error that the workflow had stopped waiting for.
        step.result.exception()


def _error_of(header: Json, status: str, recorded: Json) -> Exception:
    if status != "failed":
        return UnknownOutcomeError(header["name"], header["key"])
    # Even a wait that ended well fails if its value could not be stored.
    if recorded and recorded.get("tookEffect"):
        return StepError(recorded)
    if header["kind"] == "signal":
        return WaitTimeoutError(header["name"])
    if header["kind"] == "child":
        return ChildRunError(recorded["message"], recorded["code"], recorded["runId"])
    return StepError(recorded)
