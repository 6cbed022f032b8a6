"""Exits, stray errors, the causes of errors, and context variables."""

import argparse
import asyncio
import contextvars
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import threading
import unittest
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from support import both_results, captured_stderr, run_of, until_async

from berthage import Confirmed, UnknownOutcomeError, tool
from berthage.testing import RunFailedError, RunHeldError


class Halt(BaseException):
    pass


def raising(error):
    def plain(*_):
        raise error

    async def with_asyncio(*_):
        raise error

    async def in_a_task(*_):
        await asyncio.gather(with_asyncio())

    return plain, with_asyncio, in_a_task, lambda *_: asyncio.run(with_asyncio())


class Quiet(unittest.TestCase):
    def setUp(self):
        capture = captured_stderr()
        self.stderr = capture.__enter__()
        self.addCleanup(capture.__exit__, None, None, None)


class Exits(Quiet):
    def test_argparse_is_the_error_of_its_step(self):
        for error in both_results(lambda: argparse.ArgumentParser().parse_args(["--bad"]))[0]:
            self.assertEqual((error.name, error.fields), ("SystemExit", {"code": 2}))

    def test_any_base_exception_is_an_ordinary_error_of_a_step_a_workflow_or_a_check(self):
        for kind in (SystemExit, KeyboardInterrupt, Halt):
            for function in raising(kind("stop")):
                with self.subTest(kind=kind, function=function):
                    self.assertEqual([error.name for error in both_results(function)[0]], [kind.__name__] * 2)
                    self.assertRaisesRegex(RunFailedError, f"^{kind.__name__}: stop", run_of(function).finish)
                    self.assertEqual(self.checked_by(function), "unknown")

    def test_generator_exit(self):
        for function in raising(GeneratorExit())[:2]:
            self.assertEqual(both_results(function)[0][0].name, "GeneratorExit")

    def checked_by(self, check):
        def paying(_, ctx):
            try:
                return ctx.call(tool("pay", check=check)(lambda _: "paid"), None)
            except UnknownOutcomeError:
                return "unknown"

        run = run_of(paying)
        run.kill_at("pay")
        return run.finish()

    def test_a_hard_exit_is_a_crash_of_the_run_of_which_nothing_is_recorded(self):
        async def on_the_loop():
            os._exit(3)

        def in_a_thread(call):
            threading.Thread(target=os._exit, args=(3,)).start()
            call.cancelled.wait(30)

        for step, code in [
            (lambda: os._exit(3), 3),
            (on_the_loop, 3),
            (in_a_thread, 3),
            (lambda: os.abort(), 134),
            (lambda: os.kill(os.getpid(), signal.SIGXCPU), 128 + signal.SIGXCPU),
        ]:
            run = run_of(lambda _, ctx, step=step: ctx.step("exit", step))
            self.assertRaisesRegex(RunFailedError, f"exited with code {code}", run.finish)
            self.assertEqual([step.status for step in run.steps], ["running"])
        self.assertRegex(self.stderr.getvalue(), r"(?s)berthage: run_test called os._exit\(3\)\n.*in on_the_loop")

    def test_sigint_to_itself_interrupts_only_the_step(self):
        # A shell starts its background jobs with SIGINT ignored, and Python then installs no handler.
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        self.assertEqual(both_results(lambda: os.kill(os.getpid(), signal.SIGINT))[0][0].name, "KeyboardInterrupt")

    def test_a_signal_handler_that_raises_while_its_step_waits_fails_that_run(self):
        self.addCleanup(signal.signal, signal.SIGALRM, signal.getsignal(signal.SIGALRM))
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)

        async def timed():
            signal.signal(signal.SIGALRM, raising(TimeoutError("too slow"))[0])
            # From outside the run's context, so that the signal cannot land in the run's own code.
            alarm = (signal.raise_signal, signal.SIGALRM)
            asyncio.get_running_loop().call_soon(*alarm, context=contextvars.Context())
            await asyncio.Event().wait()

        self.assertRaisesRegex(RunFailedError, "TimeoutError: too slow", run_of(lambda _, c: c.step("t", timed)).finish)


class Strays(Quiet):
    def run_with(self, step):
        self.paid = []

        async def flow(_, ctx):
            await ctx.step("work", step)
            return await ctx.call(tool("pay")(lambda _: self.paid.append(1) or "paid"), None)

        return run_of(flow)

    def forgetting(self, error):
        plain, with_asyncio, *_ = raising(error)
        kept = []

        async def dropped_task():
            asyncio.create_task(with_asyncio())  # noqa: RUF006
            await asyncio.sleep(0)

        async def kept_task():
            kept.append(asyncio.create_task(with_asyncio()))
            await asyncio.wait(kept)

        async def callback():
            asyncio.get_running_loop().call_soon(plain)
            await asyncio.sleep(0)

        def thread():
            started = threading.Thread(target=plain)
            started.start()
            started.join()

        async def gathered():
            await asyncio.wait([asyncio.gather(with_asyncio())])

        async def in_executor():
            await asyncio.wait([asyncio.get_running_loop().run_in_executor(None, plain)])

        def job():
            with ThreadPoolExecutor() as pool:
                pool.submit(plain)

        self.addCleanup(lambda: [task.exception() for task in kept])
        places = {dropped_task: "a task", kept_task: "a task", callback: "a callback", thread: "a thread"}
        return {**places, gathered: "a task", in_executor: "a task", job: "a thread pool's job"}

    def test_an_exception_that_nothing_waits_for_is_a_warning(self):
        for step, where in self.forgetting(ValueError("audit down")).items():
            with self.subTest(step=step):
                run = self.run_with(step)
                warning = f"Nothing handled an error in {where} that the step work started: ValueError: audit down"
                self.assertEqual((run.finish(), run.warnings), ("paid", [warning]))
                self.assertIn(f"berthage: run_test: {warning}", self.stderr.getvalue())

    def test_an_exit_that_nothing_waits_for_fails_the_run_before_its_next_call(self):
        for step in list(self.forgetting(SystemExit("no config")))[:3]:
            with self.subTest(step=step):
                self.assertRaisesRegex(RunFailedError, "^SystemExit: no config", self.run_with(step).finish)
                self.assertEqual(self.paid, [])

    def test_an_exit_in_what_a_finished_step_left_running_is_a_warning(self):
        async def outlives(_, ctx):
            go, tasks = asyncio.Event(), []

            async def consume():
                await go.wait()
                sys.exit("bad job")

            async def start():
                tasks.append(asyncio.create_task(consume()))

            async def use():
                go.set()
                await until_async(tasks[0].done)

            await ctx.step("start", start)
            await ctx.step("use", use)
            return "done"

        run = run_of(outlives)
        warning = "Nothing handled an error in a task that the step start started: SystemExit: bad job"
        self.assertEqual((run.finish(), run.warnings), ("done", [warning]))

    def test_the_run_fails_only_after_its_open_unsafe_call(self):
        async def pay(_):
            asyncio.get_running_loop().call_soon(sys.exit, 1)
            await until_async(lambda: "SystemExit" in self.stderr.getvalue())
            return "paid"

        run = run_of(lambda _, ctx: ctx.call(tool(pay), None))
        self.assertRaisesRegex(RunFailedError, "^SystemExit: 1", run.finish)
        self.assertEqual([step.result for step in run.steps], ["paid"])

    def test_a_call_that_is_never_awaited_is_a_warning(self):
        async def audit():
            pass

        async def forgetful(_, ctx):
            await ctx.step("work", lambda: audit() and None)
            ctx.call(tool("pay")(print), None)

        run = run_of(forgetful)
        with self.assertWarnsRegex(RuntimeWarning, "never awaited"):
            run.finish()
        self.assertEqual(
            run.warnings,
            [
                f"{audit.__qualname__} never ran, because the step work did not await it.",
                "The tool pay never ran, because the workflow did not await it.",
            ],
        )

    def test_an_error_that_is_handled_later_is_no_warning(self):
        async def patient():
            task = asyncio.create_task(raising(ValueError())[1]())
            await asyncio.wait([task])
            await asyncio.gather(task, asyncio.to_thread(raising(ValueError())[0]), return_exceptions=True)
            with ThreadPoolExecutor() as pool, self.assertRaises(ValueError):
                pool.submit(raising(ValueError())[0]).result()

        run = self.run_with(patient)
        self.assertEqual((run.finish(), run.warnings), ("paid", []))

    def test_nor_is_one_that_the_workflow_gets_to_only_on_its_next_worker(self):
        async def patient(_, ctx):
            early = asyncio.create_task(ctx.step("early", raising(ValueError())[0]))
            await asyncio.wait([early])
            await ctx.call(tool("pay", recovery_policy="hold", check=lambda _: None)(print), None)
            await asyncio.gather(early, return_exceptions=True)

        run = run_of(patient)
        run.kill_at("pay", "before_effect")
        self.assertRaises(RunHeldError, run.finish)
        run.resolve("pay", "succeeded")
        self.assertEqual((run.finish(), run.warnings), (None, []))

    def test_work_in_a_shared_thread_pool_belongs_to_the_run_that_submitted_it(self):
        with ThreadPoolExecutor(1) as pool:
            step = list(self.forgetting(ValueError()))[3]
            runs = [self.run_with(lambda: pool.submit(step).result()) for _ in range(2)]
            self.assertEqual([(run.finish(), len(run.warnings)) for run in runs], [("paid", 1)] * 2)


class SharedLoop(Quiet):
    def test_a_step_that_cancels_all_tasks_cancels_only_its_own(self):
        async def shut_down():
            own = asyncio.create_task(asyncio.Event().wait())
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            return others == {own}

        self.assertEqual(both_results(shut_down)[0], [True, True])

    def test_a_step_cannot_stop_it_but_can_stop_a_loop_of_its_own(self):
        async def stop():
            asyncio.get_running_loop().stop()

        self.assertIn("cannot stop the event loop", both_results(stop)[0][0].message)
        self.assertEqual(both_results(lambda: asyncio.run(asyncio.sleep(0, "own")))[0], ["own", "own"])

    @unittest.skipUnless(importlib.util.find_spec("uvloop"), "needs uvloop")
    def test_an_exit_in_a_task_does_not_end_uvloop(self):
        import uvloop

        run = run_of(lambda _, ctx: ctx.step("exit", raising(SystemExit(2))[2]))
        self.assertRaisesRegex(RunFailedError, "^SystemExit: 2", uvloop.run, run.finish_async())


class Causes(unittest.TestCase):
    def test_a_closed_port_is_named_live_on_replay_and_in_the_error_of_the_run(self):
        with socket.socket() as reserved:
            reserved.bind(("127.0.0.1", 0))
            port = reserved.getsockname()[1]

            def fetch():
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}")

            for error in both_results(fetch)[0]:
                self.assertIs(error.__cause__, error.cause)
                self.assertEqual((error.name, error.cause.name), ("URLError", "ConnectionRefusedError"))
                self.assertEqual((error.cause.fields["code"], error.cause.fields["port"]), ("ECONNREFUSED", port))
            shown = rf"^URLError: .*; caused by ConnectionRefusedError: .* \(ECONNREFUSED 127.0.0.1:{port}\)"
            self.assertRaisesRegex(RunFailedError, shown, run_of(lambda _, ctx: ctx.step("fetch", fetch)).finish)

    def test_a_context_counts_unless_it_was_suppressed(self):
        def implicit():
            try:
                {}["id"]
            except KeyError:
                raise ValueError("bad")  # noqa: B904

        def suppressed():
            try:
                {}["id"]
            except KeyError:
                raise ValueError("bad") from None

        self.assertEqual(both_results(implicit)[0][1].cause.name, "KeyError")
        self.assertIsNone(both_results(suppressed)[0][1].cause)

    def test_what_a_failed_command_printed(self):
        def convert():
            subprocess.run("seq 1000 >&2; echo no such font >&2; exit 3", shell=True, capture_output=True, check=True)

        self.assertRegex(both_results(convert)[0][1].fields["stderr"], "1000\nno such font\n$")
        run = run_of(lambda _, ctx: ctx.step("convert", convert))
        self.assertRaisesRegex(RunFailedError, "(?s)status 3. It printed: .*1000\nno such font", run.finish)

    @unittest.skipIf(sys.version_info < (3, 11), "needs ExceptionGroup")
    def test_the_members_of_a_group(self):
        step = raising(BaseExceptionGroup("both", [ValueError("a"), SystemExit(3)]))[0]  # noqa: F821
        self.assertEqual([one.name for one in both_results(step)[0][1].errors], ["ValueError", "SystemExit"])
        shown = "caused by ValueError: a; caused by SystemExit: 3"
        self.assertRaisesRegex(RunFailedError, shown, run_of(lambda _, ctx: ctx.step("both", step)).finish)

    def test_chains_that_are_long_or_circular_and_errors_that_resist_being_read(self):
        class ProxyError(Exception):
            def __getattr__(self, name):
                raise KeyError(name)

        first, circular = ValueError("x" * 100_000), ValueError()
        circular.__cause__ = circular
        first.huge = 10**5000
        chain = first
        for _ in range(100):
            chain.__cause__ = ValueError(str(id(chain)) * 1000)
            chain = chain.__cause__
        chain.__cause__ = first
        for error in (first, circular, ProxyError("odd")):
            with self.assertRaises(RunFailedError) as raised:
                run_of(lambda _, ctx, error=error: ctx.step("odd", raising(error)[0])).finish()
            self.assertTrue(raised.exception.message.startswith(type(error).__name__))
            self.assertLess(len(raised.exception.message), 10_000)


class ContextVariables(unittest.TestCase):
    def test_steps_and_checks_see_what_the_workflow_had_set_on_replay_too(self):
        tenant = contextvars.ContextVar("tenant", default="nobody")
        pay = tool("pay", check=lambda _: Confirmed(f"checked {tenant.get()}"))(lambda _: tenant.get())

        async def read():
            return tenant.get()

        def plain(_, ctx):
            tenant.set("a")
            first = [ctx.step("plain", lambda: tenant.get()), ctx.step("async", read)]
            tenant.set("b")
            return [*first, ctx.call(pay, None)]

        async def with_asyncio(_, ctx):
            tenant.set("a")
            first = await asyncio.gather(ctx.step("plain", lambda: tenant.get()), ctx.step("async", read))
            tenant.set("b")
            return [*first, await ctx.call(pay, None)]

        for function in (plain, with_asyncio):
            for name, last in [("plain", "b"), ("async", "b"), ("pay", "checked b")]:
                with self.subTest(function=function, killed_at=name):
                    run = run_of(function)
                    run.kill_at(name)
                    self.assertEqual(run.finish(), ["a", "a", last])
