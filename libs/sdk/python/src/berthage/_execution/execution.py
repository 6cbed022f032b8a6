import asyncio
import contextvars
import functools
import inspect
import json
import time
from typing import TYPE_CHECKING, Any, Protocol

from .._connection import RefusalError
from .._definitions import Workflow
from .._error_records import stack_of, summarize
from .._errors import is_out_of_memory
from .._outbox import Entry, Outbox
from .._output_sender import OutputSender
from .._ownership import Owner, running_now
from .._threads import arguments_for, in_thread, is_async, spawn
from .._values import Json, Limits, decode, encode
from .context import AttemptContext, ThreadContext
from .deliveries import Deliveries
from .faults import Faults
from .live_output import LiveOutput
from .live_steps import LiveSteps, Setup
from .replay import Replay, ReplayMismatchError, match_recorded
from .run_warnings import RunWarnings
from .step import Step
from .step_queue import StepQueue
from .user_code import await_user_code, call_user_code
from .validation import InvalidInputError, validate_input
from .waits import Waits, WaitsSetup

if TYPE_CHECKING:
    from .._memory.accounts import Account


class Host(Protocol):
    """What an attempt needs of the worker that it runs on."""

    limits: Limits
    outbox: Outbox
    output_sender: OutputSender
    can_wait: bool
    leaves_at_once: bool
    """Whether a run leaves even for a wait so short that staying would cost less."""

    async def read_journal(self, token: str, after: int) -> Json: ...
    async def await_outcomes(self, token: str, after: int) -> list[Json]: ...
    async def warn(self, token: str, warnings: list[str]) -> None: ...
    def usage_of(self, execution: "Execution") -> Json: ...
    def on_ended(self, execution: "Execution") -> None: ...
    def on_fatal(self, error: Exception) -> None: ...
    def on_crashed(self, execution: "Execution", code: int) -> None: ...
    def exit_unless_shared(self, execution: "Execution", code: int, is_stuck: bool) -> None:
        """Called on the thread of a hard exit. `is_stuck` says that the event loop no longer answers."""


class Execution:
    """One attempt at one run: replays its journal, goes on from there, and finishes the run or hands it back."""

    def __init__(self, attempt: Json, host: Host, account: "Account | None" = None) -> None:
        self.attempt = attempt
        self.account = account
        self._host = host
        self._warnings = RunWarnings(attempt["runId"], functools.partial(host.warn, attempt["token"]))
        exit_unless_shared = functools.partial(host.exit_unless_shared, self)
        self._faults = Faults(
            attempt["runId"], account, self._warnings, self._fail_by_stray, self._crash, exit_unless_shared
        )
        self._faults.retire = getattr(host, "retire", None)
        self._workflow_code = Owner(self._faults)
        self._deliveries = Deliveries(self._workflow_code, lambda at, why: self._fail(ReplayMismatchError(at, why)))
        self._live = LiveSteps(
            Setup(
                token=attempt["token"],
                record_starts=attempt["recordStarts"],
                can_wait=host.can_wait,
                limits=host.limits,
                outbox=host.outbox,
                output=LiveOutput(attempt["token"], host.limits, host.output_sender),
                deliveries=self._deliveries,
                on_notice=self.notify,
                on_warning=self._warnings.add,
                on_retry_later=self._begin_wait,
                on_step_closed=self._on_step_closed,
                on_child_refused=self._on_child_refused,
                on_fatal=self._on_fatal,
            )
        )
        self._queue = StepQueue(self._live.count_open, self._start)
        self._waits = Waits(
            WaitsSetup(
                deliveries=self._deliveries,
                leaves_at_once=host.leaves_at_once,
                await_outcomes=functools.partial(host.await_outcomes, attempt["token"]),
                is_idle=lambda: self._live.is_idle,
                other_tasks=functools.partial(self._faults.live_tasks_of, self._workflow_code),
                on_outcome=self._on_outcome,
                on_leave=self._leave_to_wait,
                on_error=self._on_outcomes_error,
            )
        )
        self._replay: Replay | None = None
        self._unsettled: dict[int, Json] = {}
        self._carried: dict[str, Json] = {}
        self._called = 0
        self._awaited: set[asyncio.Future[Any]] = set()
        # Unsafe calls and starts of detached children that have no result yet.
        self._owed: set[Step] = set()
        self._is_leaving = False
        self._departure: Json = {"outcome": "released"}
        self._outcome: Json | None = None
        self._end_entry: Entry | None = None
        self._has_ended = False

    def start(self, workflow: Workflow | None) -> None:
        if workflow is None:
            message = f"The deployed code has no workflow {json.dumps(self.attempt['workflow'], ensure_ascii=False)}."
            self._conclude({"outcome": "failed", "code": "WORKFLOW_UNKNOWN", "message": message})
            return
        self._queue.limit_to(workflow.max_open_steps)
        self._queue.limit_to(self.attempt.get("maxOpenSteps"))
        if self.attempt["hasJournal"]:
            self._replay = Replay(self._read_page, self._deliveries)
            self._awaited.add(spawn(self._replay_journal(self._replay)))
        own_code = contextvars.copy_context()
        own_code.run(running_now.set, self._workflow_code)
        task = own_code.run(spawn, self._call_workflow(workflow))
        task.add_done_callback(self._fail_if_cancelled)
        self._awaited.add(task)
        if is_async(workflow.run):
            self._waits.main_task = task

    def notify(self, code: str) -> None:
        self._is_leaving = True
        if code != "HAND_OVER":
            self._live.abort()
        if code == "STALE_ATTEMPT":
            self._end(None)
        else:
            self._end_if_done()

    def _fail_if_cancelled(self, task: "asyncio.Task[None]") -> None:
        if task.cancelled() and not self._has_ended:
            self._fail(RuntimeError("The workflow raised CancelledError."))

    async def _call_workflow(self, workflow: Workflow) -> None:
        loop = asyncio.get_running_loop()
        host = self._host
        ctx = AttemptContext(self.attempt, host.limits, host.can_wait, self._faults, self._deliveries, self._on_call)
        run, pid = workflow.run, self._faults.pid
        try:
            input = decode(self.attempt["input"])
            if workflow.input is not None:
                input = await validate_input(workflow, input, pid)
            if is_async(run):
                value = await await_user_code(pid, run(*arguments_for(run, input, ctx)))
            else:
                value = await in_thread(
                    call_user_code, pid, lambda: run(*arguments_for(run, input, ThreadContext(ctx, loop)))
                )
                if inspect.iscoroutine(value):
                    value.close()
                    raise TypeError(f"The workflow {workflow.name} returned a coroutine. Declare it with async def.")
            output = encode("The output of the run", value, self._host.limits)
            # A call that was left to a task, and not awaited, gets its turn to be made.
            await asyncio.sleep(0)
            mismatch = self._replay and self._replay.mismatch_on_return(self._called)
            if mismatch:
                raise mismatch
            self._conclude({"outcome": "completed", "output": output})
        except Exception as error:
            self._fail(error)

    def _on_call(self, step: Step) -> None:
        self._faults.look_for_forgotten_exits()
        if self._has_ended:
            step.result.cancel()
            return
        self._called += 1
        self._awaited.add(step.result)
        if step.is_owed and self._outcome is None:
            self._owed.add(step)
        step.result.add_done_callback(lambda _: self._on_delivered(step))
        if self._replay:
            self._replay.add(step)
        else:
            self._dispatch(step)

    def _dispatch(self, step: Step) -> None:
        """A wait is no open step, so it does not queue for a place."""
        if step.wait is not None or self._unsettled.get(step.header["index"], {}).get("status") == "waiting":
            self._start(step)
        else:
            self._queue.add(step)

    def _on_step_closed(self, step: Step) -> None:
        self._waits.after_step(step)
        self._queue.on_room()
        self._end_if_done()

    def _on_delivered(self, step: Step) -> None:
        self._awaited.discard(step.result)
        self._owed.discard(step)
        self._end_if_done()

    def _start(self, step: Step) -> bool:
        recorded = self._unsettled.pop(step.header["index"], {})
        was_waiting = recorded.get("status") == "waiting"
        # A recorded wait is taken up even if the workflow has ended, since outcomes are handed over in order.
        is_wanted = was_waiting or not self._outcome or step in self._owed
        if self._is_leaving or self._faults.has_crashed or not is_wanted:
            return False
        try:
            if recorded:
                match_recorded(step, recorded)
        except ReplayMismatchError as error:
            self._fail(error)
            return True
        if recorded.get("tries"):
            step.header["tries"] = recorded["tries"]
        if recorded.get("hasEmitted"):
            step.has_emitted = True
        if was_waiting:
            self._waits.add(step, recorded.get("dueInMs"), is_new=False)
        elif step.wait is not None:
            self._begin_wait(step, step.wait)
        else:
            # Once only: a call that repeats one of unknown outcome has the same key, and is made.
            self._live.start(step, recorded or None, self._carried.pop(step.header["key"], None))
        return True

    def _begin_wait(self, step: Step, request: Json) -> None:
        if self._has_ended:
            return
        due_in_ms = request["waitUntilMs"] - time.time() * 1000 if "waitUntilMs" in request else request.get("waitMs")
        self._live.record_wait(step, request)
        self._waits.add(step, 0 if request.get("child", {}).get("detached") else due_in_ms, is_new=True)

    def _on_outcome(self, step: Step, outcome: Json) -> None:
        if outcome["status"] == "due":
            self._queue.add(step)
        else:
            self._live.settle_wait(step, outcome)

    def _on_outcomes_error(self, error: Exception) -> None:
        if isinstance(error, RefusalError):
            self.notify(error.code if error.code == "STALE_ATTEMPT" else "HAND_OVER")
        else:
            self._host.on_fatal(error)

    def _leave_to_wait(self, replay_ms: int) -> None:
        self._departure = {"outcome": "waiting", "replayMs": replay_ms}
        # The replay starts the workflow's tasks again, so each wait would leave another set of them behind.
        self._awaited.update(self._faults.live_tasks_of(self._workflow_code))
        self.notify("HAND_OVER")

    async def _read_page(self, after: int) -> Json:
        first: Json | None = self.attempt.pop("journal", None)
        return first or await self._host.read_journal(self.attempt["token"], after)

    async def _replay_journal(self, replay: Replay) -> None:
        started_at = time.monotonic()
        try:
            last_page = await replay.run()
        except ReplayMismatchError as error:
            self._fail(error)
        except Exception as error:
            if isinstance(error, RefusalError) and error.code == "STALE_ATTEMPT":
                self.notify("STALE_ATTEMPT")
            else:
                self._host.on_fatal(error)
        else:
            self._replay = None
            self._waits.replay_s = time.monotonic() - started_at
            self._unsettled = {recorded["index"]: recorded for recorded in last_page["unsettled"]}
            self._carried = {call["key"]: call for call in last_page["carried"]}
            for step in replay.waiting.values():
                self._dispatch(step)

    def _fail(self, error: Exception) -> None:
        if is_out_of_memory(error):
            self._on_fatal(error)
        elif isinstance(error, InvalidInputError):
            # A server without waits does not know the code.
            code = "INVALID_INPUT" if self._host.can_wait else "WORKFLOW_ERROR"
            message = summarize(error).removeprefix("InvalidInputError: ")
            self._conclude({"outcome": "failed", "code": code, "message": message})
        elif isinstance(error, ReplayMismatchError):
            self._owed.clear()
            self._conclude({"outcome": "failed", "code": "REPLAY_MISMATCH", "message": str(error)})
        else:
            index = self._deliveries.step_behind(error)
            self._conclude({**_workflow_error(error), **({} if index is None else {"stepIndex": index})})

    def _on_fatal(self, error: Exception) -> None:
        vars(error)["_berthage_token"] = self.attempt["token"]
        self._host.on_fatal(error)

    def _fail_by_stray(self, error: BaseException) -> None:
        """This fails even a run whose workflow has returned, as long as its end has not been sent."""
        if self._outcome and self._outcome["outcome"] == "completed":
            self._outcome = None
        self._conclude(_workflow_error(error))

    def _on_child_refused(self, step: Step, message: str) -> None:
        self._owed.discard(step)
        self._fail_instead(message)

    def _shrink_end(self, entry: Entry, reason: str) -> bool:
        end = entry.end or {}
        if "output" not in end and "stack" not in end:
            return False
        self._fail_instead(f"The {'output' if 'output' in end else 'error'} of the run could not be stored. {reason}")
        return True

    def _fail_instead(self, message: str) -> None:
        """A proxy has refused a write that the run cannot do without. This overrules an end that is not committed."""
        self._outcome = {"outcome": "failed", "code": "WORKFLOW_ERROR", "message": message}
        if self._end_entry:
            self._end_entry.end = self._outcome
        else:
            self._conclude(self._outcome)

    def _crash(self, code: int) -> None:
        self._host.on_crashed(self, code)
        self._end(None)

    def _conclude(self, outcome: Json) -> None:
        self._outcome = self._outcome or outcome
        self._live.abandon_safe_steps()
        self._queue.on_room()
        self._waits.review_soon()
        self._end_if_done()

    def _end_if_done(self) -> None:
        """A run that owes a call which cannot start here is handed back, even if its workflow has returned."""
        if self._has_ended or self._faults.has_crashed or not self._live.is_idle:
            return
        if self._outcome or self._is_leaving:
            self._faults.look_for_forgotten_tasks(has_workflow_ended=self._outcome is not None)
        if self._outcome and not self._owed:
            self._end(self._outcome)
        elif self._is_leaving:
            self._end(self._departure)

    def _end(self, end: Json | None) -> None:
        if self._has_ended:
            return
        self._has_ended = self._is_leaving = self._faults.has_ended = True
        self._queue.close()
        self._waits.close()
        self._live.close()
        # What still waits here would wait for ever, and keep all that it holds.
        for waiting in self._awaited:
            waiting.cancel()
        # A cancelled task keeps its frames, and a shared connection may keep this attempt.
        self._awaited.clear()
        if end is None:
            self._host.on_ended(self)
        else:
            end = {**end, **self._host.usage_of(self)}
            entry = Entry(self.attempt["token"], lambda _: self._host.on_ended(self), self._shrink_end, end=end)
            self._end_entry = entry
            # The server ignores the warnings of an attempt that has ended.
            if self._warnings.sending:
                self._warnings.sending.add_done_callback(lambda _: self._host.outbox.add(entry))
            else:
                self._host.outbox.add(entry)


def _workflow_error(error: BaseException) -> Json:
    return {"outcome": "failed", "code": "WORKFLOW_ERROR", "message": summarize(error), "stack": stack_of(error)}
