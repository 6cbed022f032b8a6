"""Forks, pools, and the processes of an aborted step."""

import asyncio
import contextlib
import importlib.util
import inspect
import multiprocessing
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from support import both_results, run_of, until, until_async

FORK = multiprocessing.get_context("fork")


def is_alive(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def note_pid_and_wait(path):
    pathlib.Path(path).write_text(f"{os.getpid()}\n")
    time.sleep(600)


@unittest.skipUnless(sys.platform == "linux", "processes are followed only on Linux")
class ProcessTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        warnings.filterwarnings("ignore", category=ResourceWarning)

    def pid_in(self, name):
        with contextlib.suppress(OSError, ValueError):
            return int((self.folder / name).read_text())

    def abort_once_started(self, steps, run_loop=asyncio.run):
        """Each function is a step that writes a pid to the path that it is given. The run ends without them."""
        returned = {name: threading.Event() for name in steps}

        def work(name):
            async def with_asyncio():
                try:
                    await steps[name](str(self.folder / name))
                finally:
                    returned[name].set()

            def plain():
                try:
                    steps[name](str(self.folder / name))
                finally:
                    returned[name].set()

            return with_asyncio if inspect.iscoroutinefunction(steps[name]) else plain

        async def race(_, ctx):
            tasks = []
            # One after another, since a fork beside a thread that is importing a module can deadlock.
            for name in steps:
                tasks.append(asyncio.create_task(ctx.step(name, work(name))))
                await ctx.step("started", lambda name=name: until(lambda: self.pid_in(name)))

        async def finish():
            await run_of(race).finish_async()
            for name in steps:
                with self.subTest(name):
                    await until_async(lambda name=name: not is_alive(self.pid_in(name)) and returned[name].is_set())

        run_loop(finish())


class AbortedSteps(ProcessTest):
    def test_their_processes_end_however_they_were_started_and_their_functions_return(self):
        wait = 'echo $$ > "$0"; exec sleep 600'

        def shell(script):
            return lambda path: subprocess.run(["sh", "-c", script, path], capture_output=True)

        async def with_asyncio(path):
            await (await asyncio.create_subprocess_exec("sh", "-c", wait, path)).wait()

        def forked(path):
            if pid := os.fork():
                os.waitpid(pid, 0)
            else:
                note_pid_and_wait(path)

        def process(method):
            def start(path):
                child = multiprocessing.get_context(method).Process(target=note_pid_and_wait, args=(path,))
                child.start()
                child.join()

            return start

        def in_pool(make, use):
            def work(path):
                with make() as pool:
                    use(pool, path)

            return work

        def each(pool, path):
            list(pool.map(note_pid_and_wait, [path]))

        self.abort_once_started(
            {
                "fork": forked,
                "Process by fork": process("fork"),
                "Pool.map": in_pool(lambda: FORK.Pool(2), each),
                "Pool.imap": in_pool(
                    lambda: FORK.Pool(2), lambda pool, path: list(pool.imap(note_pid_and_wait, [path]))
                ),
                "executor": in_pool(lambda: ProcessPoolExecutor(2, FORK), each),
                "Process by spawn": process("spawn"),
                "Process by forkserver": process("forkserver"),
                "subprocess": shell(wait),
                "grandchild": shell(f"sh -c '{wait}' \"$0\"; sleep 600"),
                "background": shell('sleep 600 & echo $! > "$0"'),
                "daemon": shell(f"setsid sh -c '{wait}' \"$0\" &"),
                "deaf to SIGTERM": shell(f"trap '' TERM; {wait}"),
                "asyncio": with_asyncio,
                "os.system": lambda path: os.system(f"sh -c '{wait}' {path}"),
                "posix_spawn": lambda path: os.waitpid(os.posix_spawnp("sh", ["sh", "-c", wait, path], os.environ), 0),
                "thread pool": in_pool(ThreadPoolExecutor, lambda pool, path: pool.submit(shell(wait), path).result()),
                "started after the abort": lambda path: [shell(wait)(path), subprocess.run(["sleep", "600"])],
            }
        )

    @unittest.skipUnless(importlib.util.find_spec("uvloop"), "needs uvloop")
    def test_on_uvloop(self):
        import uvloop

        async def in_background(path):
            await asyncio.create_subprocess_shell(f"sleep 600 & echo $! > {path}")
            await asyncio.Event().wait()

        self.abort_once_started({"background": in_background}, uvloop.run)

    def test_sigterm_comes_first_and_a_command_that_cleans_up_is_left_to_finish(self):
        def careful(path):
            subprocess.run(
                ["sh", "-c", """trap 'touch "$0.term"; exit' TERM; echo $$ > "$0"; sleep 600 & wait""", path]
            )
            subprocess.run(["touch", f"{path}.clean"])

        self.abort_once_started({"careful": careful})
        self.assertEqual(sorted(os.listdir(self.folder)), ["careful", "careful.clean", "careful.term"])

    def test_what_a_completed_step_started_and_a_shared_pool_are_left_alone(self):
        kept = []
        run_of(lambda _, ctx: ctx.step("browser", lambda: kept.append(subprocess.Popen(["sleep", "600"])))).finish()
        self.addCleanup(lambda: (kept[0].kill(), kept[0].wait()))

        with ProcessPoolExecutor(1, FORK) as shared:

            def use_shared(path):
                kept.append(shared.submit(os.getpid).result())
                subprocess.run(["sh", "-c", 'echo $$ > "$0"; exec sleep 600', path])

            self.abort_once_started({"user": use_shared})
            self.assertEqual((kept[0].poll(), shared.submit(os.getpid).result()), (None, kept[1]))

    def test_os_system_returns_a_wait_status(self):
        seen, _ = both_results(lambda: [os.system("exit 3"), os.system("kill $$")])
        self.assertEqual(seen[0], [3 << 8, signal.SIGTERM])


class Forks(ProcessTest):
    def test_a_child_that_comes_back_to_the_sdk_ends_there(self):
        def forking(in_child):
            def plain():
                pid = os.fork()
                return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) if pid else in_child()

            async def with_asyncio():
                return plain()

            async def in_a_task():
                return await asyncio.create_task(with_asyncio())

            return plain, with_asyncio, in_a_task

        for in_child, code in [(lambda: "returned", 0), (lambda: sys.exit(4), 4), (lambda: os._exit(5), 5)]:
            for step in forking(in_child):
                with self.subTest(code=code, step=step):
                    self.assertEqual(both_results(step)[0], [code, code])

    def test_a_pool_can_be_left_while_the_loop_has_taken_sigterm(self):
        signals = []

        def leave_pool():
            with FORK.Pool(2) as pool:
                pool.apply_async(note_pid_and_wait, [self.folder / "task"])
                return until(lambda: self.pid_in("task"))

        async def serve():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signals.append, "SIGTERM")
            return await asyncio.wait_for(run_of(lambda _, ctx: ctx.step("pool", leave_pool)).finish_async(), 30)

        self.assertEqual((is_alive(asyncio.run(serve())), signals), (False, []))
