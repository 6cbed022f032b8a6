import asyncio
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

from .._error_records import encode_error
from .._errors import is_out_of_memory
from .._outbox import Entry, Outbox
from .._values import Json, Limits, encode_result, to_json
from .deliveries import Deliveries
from .live_output import LiveOutput
from .step import RetryLaterError, Step

# Nothing is gained by leaving out an input or a result that is shorter than this.
_SHORT_PAYLOAD_LENGTH = 2000


@dataclass(frozen=True)
class Setup:
    token: str
    record_starts: bool
    """Commit even a safe step's start before it runs, so that a death can be traced to it."""
    can_wait: bool
    limits: Limits
    outbox: Outbox
    output: LiveOutput
    deliveries: Deliveries
    on_notice: Callable[[str], None]
    on_warning: Callable[[str], None]
    on_retry_later: Callable[[Step, Json], None]
    on_step_closed: Callable[[Step], None]
    on_child_refused: Callable[[Step, str], None]
    on_fatal: Callable[[Exception], None]


class LiveSteps:
    """Runs the steps that have no recorded result, and commits each result before the workflow sees it."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._open: set[Step] = set()
        # Waits whose outcomes are being recorded. They take no place under a limit on open steps.
        self._ending: set[Step] = set()
        self._last_position = 0
        self._is_closed = False

    @property
    def is_idle(self) -> bool:
        return not self._open and not self._ending

    def count_open(self) -> int:
        return len(self._open)

    def start(self, step: Step, recorded: Json | None, carried: Json | None) -> None:
        self._open.add(step)
        step.start(self._see_through(step, recorded, carried))

    def record_wait(self, step: Step, request: Json) -> None:
        """Records the start of a wait. The commit is not awaited, since the wait's outcome can only come after it."""
        self._report(step, {"status": "waiting", "input": step.input, **request})

    def settle_wait(self, step: Step, outcome: Json) -> None:
        """Records the outcome of a wait, at the next position in the journal."""
        self._ending.add(step)
        step.start(self._see_through(step, None, outcome))

    def abort(self) -> None:
        for step in self._open:
            step.abort()

    def abandon_safe_steps(self) -> None:
        """Stops waiting for the open safe steps, and records no result. If the run goes on, they run again."""
        for step in [step for step in self._open if not step.is_unsafe]:
            step.abort()
            self._open.remove(step)

    def close(self) -> None:
        """After the attempt's end, nothing more is written."""
        self._is_closed = True
        self._setup.output.close()
        self.abort()

    async def _see_through(self, step: Step, recorded: Json | None, known: Json | None) -> None:
        """A `known` result was carried over from the run that this one retries, or is the outcome of a wait."""
        try:
            if known:
                input = step.input if step.wait is None else None
                await self._settle(step, {"status": known["status"], "result": known["result"], "input": input})
            else:
                await self._perform(step, recorded)
        except Exception as error:
            self._setup.on_fatal(error)
        else:
            self._open.discard(step)
            self._ending.discard(step)
            self._setup.on_step_closed(step)

    async def _perform(self, step: Step, recorded: Json | None) -> None:
        if recorded and recorded["status"] == "awaiting_check":
            confirmed = await step.check()
            if confirmed:
                return await self._settle(step, {**self._outcome_of(step, confirmed.result), "byCheck": True})
            if step.was_aborted:
                return None
        # It is the policy that the call was made under that counts, whatever the code says now.
        if recorded and recorded["status"] != "interrupted" and recorded["policy"] != "idempotent_retry":
            step.header["policy"] = recorded["policy"]
            return await self._leave_unrepeated(step)

        start, committed = self._report(step, {"status": "running", "input": step.input})
        if step.is_unsafe or step.header["hasCheck"] or self._setup.record_starts:
            notice = await committed
            # A step that races this call, such as a timer, must not win only because the call has to move.
            if notice and step.header["index"] in notice["declined"]:
                return self.abandon_safe_steps()
            if step.was_aborted:
                return None

        started_at, setup = time.monotonic(), self._setup
        try:
            value = await step.run(setup.can_wait, setup.limits.cancel_grace_ms, setup.output, committed)
            outcome = self._outcome_of(step, value)
        except RetryLaterError as later:
            self._setup.outbox.withdraw(start)
            return self._setup.on_retry_later(step, {"waitMs": later.delay_ms}) if step in self._open else None
        except Exception as error:
            if is_out_of_memory(error):
                raise
            # An abort is no answer from the tool: a safe step can run again, and an unsafe one may have taken effect.
            if step.was_aborted:
                return await self._leave_unrepeated(step) if step.is_unsafe else None
            if step.has_timed_out:
                return await self._settle_timed_out(step)
            outcome = {"status": "failed", "result": encode_error(error, self._setup.limits)}
        # If the step ended before its start was sent, the start and the end go out as one write.
        if self._setup.outbox.withdraw(start):
            outcome |= {"input": step.input, "durationMs": round((time.monotonic() - started_at) * 1000)}
        return await self._settle(step, outcome)

    def _outcome_of(self, step: Step, value: object) -> Json:
        limits = self._setup.limits
        try:
            encoded = encode_result(f"The result of {step.header['name']}", value, limits)
        except (TypeError, ValueError) as error:
            # `tookEffect` keeps a retry of the run from taking this for a call that failed, and making it again.
            return {"status": "failed", "result": encode_error(error, limits, tookEffect=True)}
        for loss in encoded.losses if step in self._open else ():
            self._setup.on_warning(loss)
        return {"status": "completed", "result": encoded.text}

    async def _settle_timed_out(self, step: Step) -> None:
        if confirmed := await step.check():
            await self._settle(step, {**self._outcome_of(step, confirmed.result), "byCheck": True})
        else:
            await self._leave_unrepeated(step)

    async def _leave_unrepeated(self, step: Step) -> None:
        if step.header["policy"] == "hold":
            self._setup.on_notice("HAND_OVER")
            await self._report(step, {"status": "held"})[1]
        else:
            await self._settle(step, {"status": "unknown_outcome"})

    async def _settle(self, step: Step, report: Json) -> None:
        if step not in self._open and step not in self._ending:
            return
        step.is_settled = True
        deliveries = self._setup.deliveries
        position = self._last_position = max(self._last_position, deliveries.last_position) + 1
        entry, committed = self._report(step, {**report, "position": position})
        notice = await committed
        if not self._is_closed and (notice is None or notice["code"] == "HAND_OVER"):
            # The workflow gets what was stored, which `_shrink` may have changed.
            stored = entry.step or report
            await deliveries.deliver(step, position, stored["status"], stored.get("result"))

    def _shrink(self, step: Step, entry: Entry, reason: str) -> bool:
        """A proxy has refused the record as too large.

        A result is replaced by that error. A tool's input is stored only for people to read, so the call does without
        it. A child run cannot start without its input.
        """
        record, name = entry.step or {}, step.header["name"]
        input, result = record.get("input", ""), record.get("result", "")
        if max(len(input), len(result)) < _SHORT_PAYLOAD_LENGTH:
            return False
        if len(result) >= len(input):
            marks = {"tookEffect": True} if record["status"] == "completed" else {}
            message = f"The result of {name} could not be stored. {reason}"
            error = {**marks, "name": "ValueError", "message": message, "code": "PAYLOAD_TOO_LARGE"}
            record.update(status="failed", result=to_json(error).decode())
            record.pop("byCheck", None)
        elif record["kind"] == "child" and record["status"] == "waiting":
            entry.step = None
            self._setup.on_child_refused(step, f"The child run {name} could not be started. {reason}")
        else:
            del record["input"]
            self._setup.on_warning(f"The input of {name} was not stored. {reason}")
        return True

    def _report(self, step: Step, fields: Json) -> tuple[Entry, "asyncio.Future[Json | None]"]:
        committed: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()

        def on_commit(notice: Json | None) -> None:
            if notice:
                self._setup.on_notice(notice["code"])
            if not committed.done():
                committed.set_result(notice)

        given = {name: value for name, value in fields.items() if value is not None}
        shrink = functools.partial(self._shrink, step)
        entry = Entry(self._setup.token, on_commit, shrink, step={**step.header, **given})
        if self._is_closed:
            committed.set_result(None)
        else:
            self._setup.outbox.add(entry)
        return entry, committed
