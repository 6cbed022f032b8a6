import asyncio
import os
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from .._error_records import summarize
from .._errors import EscapedError, HardExit
from .._output import log
from .._ownership import Owner, owner_of, set_owner
from .._threads import call_on
from .run_warnings import RunWarnings

if TYPE_CHECKING:
    from .._memory.accounts import Account

_LOOP_ANSWERS_WITHIN_S = 5
_SDK_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Faults:
    """Deals with what an attempt's code does outside the results that the SDK waits for."""

    def __init__(
        self,
        run_id: str,
        account: "Account | None",
        warnings: RunWarnings,
        fail_run: Callable[[BaseException], None],
        crash_run: Callable[[int], None],
        exit_unless_shared: Callable[[int, bool], None],
    ) -> None:
        self.run_id = run_id
        self.account = account
        self.loop = asyncio.get_running_loop()
        self.pid = os.getpid()
        self.has_ended = False
        self.has_crashed = False
        # Ends the worker after its runs. It is None where the process is not the SDK's to end.
        self.retire: Callable[[str], None] | None = None
        self._loop_thread = threading.current_thread()
        self.warnings = warnings
        self._fail_run = fail_run
        self._crash_run = crash_run
        self._exit_unless_shared = exit_unless_shared
        self._tasks: list[weakref.ref[asyncio.Task[Any]]] = []
        self._prune_at = 1000
        self._exited_tasks: list[asyncio.Task[Any]] = []
        self._unjudged: deque[tuple[Owner, BaseException, str, bool]] = deque()
        self._unread_job_errors: dict[object, str] = {}

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self.pid

    def on_stray(self, owner: Owner, error: BaseException, where: str, is_fatal: bool) -> None:
        """From any thread, or from a signal handler. An error `is_fatal` if Python would end the process for it."""
        if not isinstance(error, HardExit) and not self.is_forked:
            self._unjudged.append((owner, error, where, is_fatal))
            call_on(self.loop, self._judge_reported)

    def on_never_awaited(self, owner: Owner, name: str) -> None:
        """From any thread."""
        if not self._is_over(owner):
            call_on(self.loop, self.warnings.add, f"{name} never ran, because {_name_of(owner)} did not await it.")

    def on_job_failed(self, job: object, owner: Owner, error: BaseException) -> None:
        """From a thread pool's thread."""
        if not self._is_over(owner) and not isinstance(error, HardExit):
            self._unread_job_errors[job] = _describe_stray(owner, error, "a thread pool's job")

    def on_job_read(self, job: object) -> None:
        self._unread_job_errors.pop(job, None)

    def watch_task(self, task: "asyncio.Task[Any]", owner: Owner) -> None:
        set_owner(task, owner)
        if not self.has_ended:
            self._tasks.append(weakref.ref(task))
        if len(self._tasks) > self._prune_at:
            self._tasks = [one for one in self._tasks if one() is not None]
            self._prune_at = 1000 + 2 * len(self._tasks)

    def live_tasks_of(self, owner: Owner) -> "list[asyncio.Task[Any]]":
        tasks = (reference() for reference in self._tasks)
        return [
            task for task in tasks if isinstance(task, asyncio.Task) and owner_of(task) is owner and not task.done()
        ]

    def on_task_exited(self, task: Any, owner: Owner) -> None:
        """The task raised SystemExit or KeyboardInterrupt, and may yet be awaited."""
        set_owner(task, owner)
        task._berthage_outlived_step = owner.has_outlived_step
        self._exited_tasks.append(task)
        if self.has_ended:
            self.loop.call_soon(self.look_for_forgotten_exits)

    def on_task_forgotten(self, task: "asyncio.Task[Any]") -> None:
        """From any thread: the task was collected with its error unread."""
        stray = _take_stray(task)
        if stray:
            self.on_stray(*stray)

    def look_for_forgotten_exits(self) -> None:
        self._judge_reported()
        tasks, self._exited_tasks = self._exited_tasks, []
        for task in tasks:
            self._judge_if_unread(task)

    def look_for_forgotten_tasks(self, has_workflow_ended: bool) -> None:
        """asyncio reports an unread error only when its task is collected, which may be after the run or never."""
        self.look_for_forgotten_exits()
        for reference in self._tasks.copy():
            task = reference()
            owner = owner_of(task)
            # A workflow that is being handed over may yet await its own tasks, on the next worker.
            if owner and (owner.step or has_workflow_ended):
                self._judge_if_unread(task)
        unread, self._unread_job_errors = self._unread_job_errors, {}
        for text in list(unread.values()):
            self.warnings.add(text)

    def on_hard_exit(self, call: str, code: int) -> NoReturn:
        self.has_crashed = True
        stack = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_SDK_FOLDER)]
        log(f"{self.run_id} called {call}\n{''.join(traceback.format_list(stack[-8:])).rstrip()}")
        self._exit_unless_shared(code, False)
        heard = threading.Event()
        call_on(self.loop, self._crash_run, code)
        call_on(self.loop, heard.set)
        # A watchdog thread exits because the loop is stuck, and then no other run can finish either.
        if threading.current_thread() is not self._loop_thread and not heard.wait(_LOOP_ANSWERS_WITHIN_S):
            self._exit_unless_shared(code, True)
        raise HardExit(call)

    def _is_over(self, owner: Owner) -> bool:
        return self.has_ended or self.has_crashed or bool(owner.step and owner.step.was_aborted)

    def _judge_reported(self) -> None:
        while self._unjudged:
            self._judge_stray(*self._unjudged.popleft())

    def _judge_if_unread(self, task: "asyncio.Task[Any] | None") -> None:
        # This is the flag by which asyncio itself knows that nobody has asked for a task's error.
        stray = _take_stray(task) if task and task._log_traceback else None
        if stray and not isinstance(stray[1], HardExit):
            self._judge_stray(*stray)

    def _judge_stray(self, owner: Owner, error: BaseException, where: str, is_fatal: bool) -> None:
        text = _describe_stray(owner, error, where)
        # Python prints a thread's traceback itself.
        shown = None if where == "a thread" else error
        if self._is_over(owner):
            log(f"{self.run_id}: {text}", shown)
        elif is_fatal:
            log(f"{self.run_id}: {text}", shown)
            self._fail_run(error)
        else:
            self.warnings.add(text, shown)


def _name_of(owner: Owner) -> str:
    return f"the {owner.step.header['kind']} {owner.step.header['name']}" if owner.step else "the workflow"


def _describe_stray(owner: Owner, error: BaseException, where: str) -> str:
    return f"Nothing handled an error in {where} that {_name_of(owner)} started: {summarize(error)}"


def _take_stray(task: Any) -> tuple[Owner, BaseException, str, bool] | None:
    """Gives each task's error once, and leaves it unread, so that the program's own exception handler sees it too."""
    owner, error = owner_of(task), task._exception
    if owner is None or isinstance(error, asyncio.CancelledError | None) or hasattr(task, "_berthage_reported"):
        return None
    task._berthage_reported = True
    is_exit = isinstance(error, SystemExit | KeyboardInterrupt | EscapedError)
    return owner, error, "a task", is_exit and not getattr(task, "_berthage_outlived_step", False)
