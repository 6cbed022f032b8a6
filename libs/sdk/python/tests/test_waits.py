import asyncio
import gc
import sys
import threading
import unittest
import weakref
from datetime import date, datetime, timedelta, timezone

from support import captured_stderr, run_of, until, until_async

from berthage import ChildRunError, Retry, WaitTimeoutError, tool, workflow
from berthage.testing import RunFailedError, RunHeldError, RunWaitingError, TestRun


@workflow
def double(number, ctx):
    ctx.sleep("think", "1h")
    return ctx.step("double", lambda: number * 2)


@workflow
async def echo(value, ctx):
    return value


def statuses(run):
    return [(step.name, step.status) for step in run.steps]


class Sleeps(unittest.TestCase):
    def test_each_form_of_a_time_ends_when_it_says(self):
        forms = [{"time": "1.5m"}, {"time": " 90 S "}, {"time": timedelta(seconds=90)}, {"seconds": 90}]
        for form in forms:
            with self.subTest(form):
                run = run_of(lambda _, ctx, form=form: ctx.sleep("nap", **form))
                run.skip_time("89999ms")
                self.assertEqual(run.waiting_for, "time")
                run.skip_time("1ms")
                self.assertEqual((run.waiting_for, statuses(run)), (None, [("nap", "completed")]))

    def test_a_datetime_may_be_in_any_zone_or_in_the_past(self):
        def sleeps(_, ctx):
            ctx.sleep("over", datetime(1, 1, 2, tzinfo=timezone.utc))
            ctx.sleep("late", timedelta(seconds=-1))
            ctx.sleep("nap", datetime.now(timezone(timedelta(hours=-8))) + timedelta(hours=2))

        run = run_of(sleeps)
        run.skip_time("1h")
        self.assertEqual([status for _, status in statuses(run)], ["completed", "completed", "waiting"])
        run.skip_time(timedelta(hours=2))
        self.assertIsNone(run.waiting_for)

    def test_a_long_retry_delay_is_a_wait_that_keeps_the_count_and_the_key(self):
        tries = []

        def busy(call):
            tries.append((call.try_number, call.idempotency_key))
            raise RuntimeError("busy")

        run = run_of(lambda _, ctx: ctx.step("busy", busy, retry=Retry(3, delay_ms=20_000)))
        run.skip_time("59s")
        self.assertEqual((len(tries), run.waiting_for), (2, "time"))
        self.assertRaisesRegex(RunFailedError, "busy", run.finish)
        self.assertEqual(tries, [(number, run.steps[0].idempotency_key) for number in (1, 2, 3)])

    def test_bad_input_is_refused_with_the_cause(self):
        far = datetime.max.replace(tzinfo=timezone.utc)
        cases = [
            (lambda ctx: ctx.sleep("nap", 90), "nap is 90, which has no unit. Write seconds=90"),
            (lambda ctx: ctx.sleep("nap", "1h30m"), "nap must be a number with one of the units"),
            (lambda ctx: ctx.sleep("nap"), "not None"),
            (lambda ctx: ctx.sleep("nap", "1s", seconds=1), "twice"),
            (lambda ctx: ctx.sleep("nap", datetime(2030, 1, 1)), "no time zone"),
            (lambda ctx: ctx.sleep("nap", date(2030, 1, 1)), "not datetime.date"),
            (lambda ctx: ctx.sleep("nap", far), "366 days"),
            (lambda ctx: ctx.sleep("nap", "9" * 400 + "d"), "366 days"),
            (lambda ctx: ctx.sleep("nap", seconds=float("inf")), "366 days"),
            (lambda ctx: ctx.sleep("nap", seconds=float("nan")), "not nan"),
            (lambda ctx: ctx.sleep(90), "name must be"),
            (lambda ctx: ctx.wait_for("answer", timeout=5), "timeout_seconds=5"),
            (lambda ctx: ctx.run(statuses), "statuses is not a workflow"),
            (lambda ctx: ctx.run(echo, {1}), "input of the child run of echo cannot be stored"),
            (lambda ctx: ctx.run(echo, tags=["\0"]), "tags"),
            (lambda ctx: ctx.run(echo, concurrency_key=3), "concurrency_key"),
            (lambda ctx: ctx.run(echo, detached="yes"), "detached"),
        ]
        for call, message in cases:
            with self.subTest(message):
                run = run_of(lambda _, ctx, call=call: call(ctx))
                self.assertRaisesRegex(RunFailedError, message, run.finish)
                self.assertEqual(run.steps, [])


class Signals(unittest.TestCase):
    def test_signals_are_taken_oldest_first_and_stay_plain(self):
        run = run_of(lambda _, ctx: [ctx.wait_for("answer") for _ in range(2)])
        tagged = {"$berthage": "set", "value": [1]}
        run.signal("answer", tagged)
        self.assertRaisesRegex(RunWaitingError, "signal answer", run.finish)
        self.assertEqual(run.waiting_for, "signal")
        run.signal("answer", 2)
        self.assertEqual(run.finish(), [tagged, 2])
        self.assertRaisesRegex(ValueError, "has ended", run.signal, "answer")

    def test_a_timeout_raises_and_leaves_a_late_signal_for_the_next_wait(self):
        def asks(_, ctx):
            try:
                return ctx.wait_for("answer", timeout_seconds=5)
            except WaitTimeoutError as error:
                return [error.signal, ctx.wait_for("answer")]

        run = run_of(asks)
        run.skip_time("5s")
        run.signal("answer", "late")
        self.assertEqual(run.finish(), ["answer", "late"])

    def test_a_race_keeps_its_winner_and_does_not_wait_for_a_loser(self):
        for cancels in (True, False):

            async def races(_, ctx, cancels=cancels):
                calls = (ctx.sleep("limit", "9d"), ctx.wait_for("a"), ctx.wait_for("b"))
                done, pending = await asyncio.wait(
                    [asyncio.create_task(call) for call in calls], return_when=asyncio.FIRST_COMPLETED
                )
                for task in pending if cancels else ():
                    task.cancel()
                await ctx.sleep("later", "1h")
                return [task.result() for task in done]

            run = run_of(races)
            run.signal("b", "b")
            run.signal("a", "a")
            self.assertEqual(run.finish(), ["b"])
            self.assertEqual(statuses(run)[0], ("limit", "waiting"))

    def test_a_workflow_that_is_busy_in_its_own_code_stays_until_it_has_asked(self):
        async def ask(ctx):
            await asyncio.sleep(0.01)
            await ctx.step("ask", lambda: None)

        async def in_main_task(_, ctx):
            answer = asyncio.create_task(ctx.wait_for("answer"))
            await ask(ctx)
            await answer

        async def in_branch(_, ctx):
            await asyncio.gather(ctx.wait_for("answer"), ask(ctx))

        for asks in (in_main_task, in_branch):
            run = run_of(asks)
            self.assertRaises(RunWaitingError, run.finish)
            self.assertEqual(statuses(run), [("answer", "waiting"), ("ask", "completed")])

    def test_a_wait_takes_no_place_among_the_open_steps(self):
        @workflow(max_open_steps=1)
        async def races(_, ctx):
            answered = asyncio.Event()

            async def answer():
                await ctx.sleep("nap", "5ms")
                answered.set()

            return await asyncio.gather(ctx.step("open", answered.wait), answer())

        self.assertEqual(TestRun(races).finish(), [True, None])


class Children(unittest.TestCase):
    def test_children_run_once_side_by_side_in_time(self):
        async def parent(_, ctx):
            doubled = await asyncio.gather(*(ctx.run(double, number) for number in range(3)))
            return await ctx.step("sum", lambda: sum(doubled))

        run = run_of(parent)
        run.skip_time("59m")
        self.assertEqual([one.waiting_for for one in (run, *run.children)], ["children", "time", "time", "time"])
        run.kill_at("sum")
        self.assertEqual((run.finish(), len(run.children)), (6, 3))

    def test_a_child_can_be_named_or_stubbed_and_a_failed_one_raises(self):
        def parent(_, ctx):
            try:
                ctx.run("missing")
            except ChildRunError as error:
                return [error.code, error.run_id, ctx.run("echo", 1), ctx.run(double, 2)]

        run = TestRun(workflow(parent), workflows=[echo], stubs={"double": lambda number: -number})
        self.assertEqual(run.finish(), ["WORKFLOW_UNKNOWN", run.children[0].run_id, 1, -2])

    def test_only_a_detached_child_outlives_its_parent(self):
        async def parent(_, ctx):
            attached = asyncio.create_task(ctx.run(double, 1))
            await asyncio.sleep(0)
            run_id = await ctx.run(double, 2, detached=True)
            attached.cancel()
            return run_id

        run = run_of(parent)
        self.assertEqual(run.finish(), run.children[1].run_id)
        self.assertRaisesRegex(RunFailedError, "parent has ended", run.children[0].finish)
        self.assertEqual(run.children[1].finish(), 4)

    def test_a_held_child_holds_its_parent(self):
        pay = tool("pay", recovery_policy="hold")(lambda _: "paid")
        child = workflow("child")(lambda _, ctx: [ctx.sleep("nap", "1s"), ctx.call(pay, 1)])
        run = run_of(lambda _, ctx: ctx.run(child))
        run.skip_time("0s")
        run.children[0].kill_at("pay")
        self.assertRaisesRegex(RunHeldError, "pay", run.finish)
        run.children[0].resolve("pay", "succeeded", "receipt")
        self.assertEqual(run.finish(), [None, "receipt"])

    def test_as_completed_repeats_itself(self):
        async def parent(_, ctx):
            return [await one for one in asyncio.as_completed(ctx.run(echo, number) for number in range(20))]

        self.assertEqual(run_of(parent).finish(), list(range(20)))

    @unittest.skipIf(sys.version_info < (3, 11), "TaskGroup is new in 3.11")
    def test_a_task_group_cancels_its_waits_when_a_child_fails(self):
        async def parent(_, ctx):
            async with asyncio.TaskGroup() as group:
                group.create_task(ctx.wait_for("never"))
                group.create_task(ctx.run(double, None))

        self.assertRaisesRegex(RunFailedError, "ChildRunError.*NoneType", run_of(parent).finish)


class Leaving(unittest.IsolatedAsyncioTestCase):
    async def test_it_records_nothing_from_except_and_finally_blocks(self):
        def plain(_, ctx):
            threads.append(threading.current_thread())
            try:
                ctx.sleep("nap", "1d")
            except Exception:
                ctx.step("undo", lambda: done.append("undo"))
            finally:
                ctx.step("tidy", lambda: done.append("tidy"))

        async def awaiting(_, ctx):
            try:
                await ctx.sleep("nap", "1d")
            except BaseException:
                await ctx.step("undo", lambda: done.append("undo"))
            finally:
                await ctx.step("tidy", lambda: done.append("tidy"))

        for function in (plain, awaiting):
            threads, done, run = [], [], run_of(function)
            await run.skip_time_async("0s")
            await until_async(lambda threads=threads: not any(thread.is_alive() for thread in threads))
            self.assertEqual((statuses(run), done, run.warnings), ([("nap", "waiting")], [], []))
            await run.finish_async()
            self.assertEqual(done, ["tidy"])

    async def test_it_leaves_no_task_and_no_memory_behind(self):
        held, consumer_ended = [], threading.Event()

        async def holds(_, ctx):
            jobs = asyncio.Queue()
            consumer = asyncio.create_task(jobs.get())
            consumer.add_done_callback(lambda _: consumer_ended.set())
            held.extend(map(weakref.ref, (jobs, ctx, consumer)))
            await asyncio.gather(ctx.wait_for("answer"), ctx.sleep("nap", "1d"))

        await run_of(holds).skip_time_async("0s")
        await until_async(consumer_ended.is_set)
        gc.collect()
        self.assertEqual([reference() for reference in held], [None, None, None])


class CatchingEverything(unittest.TestCase):
    def test_a_plain_loop_still_loses_its_thread(self):
        threads = []

        def insists(_, ctx):
            threads.append(threading.current_thread())
            while True:
                try:
                    return ctx.wait_for("answer")
                except:  # noqa: E722
                    continue

        run = run_of(insists)
        with captured_stderr() as printed:
            run.skip_time("0s")
            until(lambda: not threads[0].is_alive())
        self.assertIn("catches CancelledError", printed.getvalue())
        run.signal("answer", 1)
        self.assertEqual(run.finish(), 1)

    def test_an_async_loop_does_not_block_the_event_loop(self):
        async def insists(_, ctx):
            while True:
                try:
                    return await ctx.wait_for("answer")
                except asyncio.CancelledError:
                    continue

        run = run_of(insists)
        with captured_stderr() as printed:
            run.skip_time("0s")
        self.assertIn("catches CancelledError", printed.getvalue())
        run.signal("answer", 1)
        self.assertEqual(run.finish(), 1)
