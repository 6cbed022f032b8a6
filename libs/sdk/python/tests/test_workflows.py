"""What is Python's own. The conformance suite covers the protocol."""

import asyncio
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from berthage import Confirmed, Retry, StepError, UnknownOutcomeError, serve, tool, workflow
from berthage.testing import RunFailedError, RunHeldError, TestRun


def paging(effects, is_async=True, **options):
    @tool("page", **options)
    def page(who, call):
        effects.append(call.idempotency_key)
        return f"paged {who}"

    async def with_asyncio(alert, ctx):
        who = await ctx.step("plan", lambda: effects.append("plan") or alert["team"])
        try:
            return await ctx.call(page, who)
        except UnknownOutcomeError:
            return "unknown"

    def plain(alert, ctx):
        who = ctx.step("plan", lambda: effects.append("plan") or alert["team"])
        try:
            return ctx.call(page, who)
        except Exception:
            return "unknown"

    return workflow("triage")(with_asyncio if is_async else plain)


def output_of(function, input=None):
    return TestRun(workflow(function), input).finish()


class KillAndResume(unittest.TestCase):
    def test_each_policy_at_each_moment(self):
        for is_async in (True, False):
            for policy, moment, output, times in [
                ("unknown_outcome", "before_effect", "unknown", 0),
                ("unknown_outcome", "after_effect", "unknown", 1),
                ("unknown_outcome", "after_result", "paged ops", 1),
                ("idempotent_retry", "before_effect", "paged ops", 1),
                ("idempotent_retry", "after_effect", "paged ops", 2),
                ("idempotent_retry", "after_result", "paged ops", 1),
            ]:
                with self.subTest(is_async=is_async, policy=policy, moment=moment):
                    effects = []
                    run = TestRun(paging(effects, is_async, recovery_policy=policy), {"team": "ops"})
                    run.kill_at("page", moment)
                    self.assertEqual(run.finish(), output)
                    self.assertEqual(effects, ["plan"] + [run.steps[1].idempotency_key] * times)

    def test_a_check_confirms_only_with_confirmed(self):
        for answer, output in [(Confirmed(None), None), (None, "unknown")]:
            run = TestRun(paging([], check=lambda _, answer=answer: answer), {"team": "ops"})
            run.kill_at("page")
            self.assertEqual(run.finish(), output)

    def test_a_held_call_waits_for_its_resolution(self):
        for outcome, output in [("succeeded", "by hand"), ("not_applied", "paged ops")]:
            run = TestRun(paging([], recovery_policy="hold"), {"team": "ops"})
            run.kill_at("page")
            self.assertRaisesRegex(RunHeldError, "held at page", run.finish)
            run.resolve("page", outcome, "by hand")
            self.assertEqual(run.finish(), output)

    def test_a_long_reason_for_a_failed_call_is_cut_to_what_the_server_takes(self):
        run = TestRun(paging([], recovery_policy="hold"), {"team": "ops"})
        run.kill_at("page")
        run.resolve("page", "failed", "x" * 30_000)
        with self.assertRaises(RunFailedError) as raised:
            run.finish()
        self.assertEqual(raised.exception.message, "x" * 8000 + "…")

    def test_stubs_stand_in(self):
        effects = []
        run = TestRun(paging(effects), {}, stubs={"plan": lambda: "db", "page": lambda who: f"stubbed {who}"})
        self.assertEqual((run.finish(), effects), ("stubbed db", []))

    def test_a_place_that_is_never_reached(self):
        with self.assertRaisesRegex(AssertionError, "before call 1 of pgae. Its steps were: plan, page."):
            TestRun(paging([]), {"team": "ops"}).kill_at("pgae")

    def test_clean_up_code_makes_no_call_when_the_run_leaves_its_worker(self):
        effects = []

        @workflow
        async def careful(_, ctx):
            try:
                return await ctx.step("work", lambda: effects.append("work"))
            finally:
                await ctx.step("clean up", lambda: effects.append("clean up"))

        run = TestRun(careful)
        run.kill_at("work")
        run.finish()
        self.assertEqual(effects, ["work", "work", "clean up"])


class Functions(unittest.TestCase):
    def test_many_plain_steps_run_at_once(self):
        all_there = threading.Barrier(50, timeout=30)

        async def fan_out(_, ctx):
            return sorted(await asyncio.gather(*(ctx.step("meet", lambda: all_there.wait()) for _ in range(50))))

        self.assertEqual(output_of(fan_out), list(range(50)))

    def test_a_default_that_captures_a_value_is_left_alone(self):
        async def pages(_, ctx):
            return [await ctx.step("page", lambda page=page: page) for page in (1, 2)]

        self.assertEqual(output_of(pages), [1, 2])

    def test_a_plain_workflow_can_run_an_async_step(self):
        self.assertEqual(output_of(lambda _, ctx: ctx.step("wait", lambda: asyncio.sleep(0, "woke"))), "woke")

    def test_a_plain_workflow_cannot_share_ctx_between_threads(self):
        def threaded(_, ctx):
            with ThreadPoolExecutor() as pool:
                return pool.submit(ctx.step, "one", lambda: 1).result()

        self.assertRaisesRegex(RunFailedError, "another thread", output_of, threaded)

    def test_a_step_that_loses_a_race_is_told_and_does_not_hold_up_the_run(self):
        calls = []

        def slow(call):
            calls.append(call)
            call.cancelled.wait(30)

        async def race(_, ctx):
            async def quick():
                while not calls:
                    await asyncio.sleep(0.001)

            racers = [asyncio.create_task(ctx.step("slow", slow)), asyncio.create_task(ctx.step("quick", quick))]
            _, pending = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            return [racer.cancel() for racer in pending]

        self.assertEqual(output_of(race), [True])
        self.assertTrue(calls[0].cancelled.is_set())


class ValuesAndErrors(unittest.TestCase):
    def test_values_pass_through_json_with_all_their_digits(self):
        async def echo(input, ctx):
            return await ctx.step("echo", lambda: (input, {1: None})) == [2**64 + 1, {"1": None}]

        self.assertTrue(output_of(echo, 2**64 + 1))

    def test_what_json_cannot_hold_is_the_error_of_its_step(self):
        cycle = []
        cycle.append(cycle)
        for value in (object(), [iter(())], cycle):
            with self.assertRaisesRegex(RunFailedError, "The result of odd cannot be stored as JSON"):
                output_of(lambda _, ctx, value=value: ctx.step("odd", lambda: value))

    def test_an_error_keeps_its_name_and_plain_fields(self):
        class RateLimitError(Exception):
            def __init__(self):
                super().__init__("Slow down")
                self.status_code, self.response = 429, object()

        def refuse():
            raise RateLimitError

        async def catching(_, ctx):
            try:
                await ctx.step("ask", refuse, retry=Retry(2, delay_ms=1))
            except StepError as error:
                return [error.name, str(error), error.fields, "in refuse" in error.stack]

        self.assertEqual(output_of(catching), ["RateLimitError", "Slow down", {"status_code": 429}, True])

    def test_errors_that_asyncio_treats_specially_still_end_the_step(self):
        async def cancelled():
            raise asyncio.CancelledError

        for step, words in [
            (lambda: next(iter(())), "StopIteration"),
            (cancelled, "cancelled"),
            (lambda: asyncio.run(cancelled()), "CancelledError"),
        ]:
            with self.assertRaisesRegex(RunFailedError, words):
                output_of(lambda _, ctx, step=step: ctx.step("odd", step))

    def test_a_memory_error_is_neither_retried_nor_recorded(self):
        tries = []

        def hog():
            tries.append(1)
            raise MemoryError

        run = TestRun(workflow("hog")(lambda _, ctx: ctx.step("hog", hog, retry=Retry(3, delay_ms=1))))
        self.assertRaises(MemoryError, run.finish)
        self.assertEqual((tries, run.steps[0].status), ([1], "running"))


class Misuse(unittest.TestCase):
    def test_is_named(self):
        def undecorated(input):
            return input

        self.assertRaisesRegex(ValueError, "must be one of", tool(recovery_policy="retry"), undecorated)
        self.assertRaisesRegex(TypeError, r"like Retry\(", tool(retry=3), undecorated)
        self.assertRaisesRegex(TypeError, "undecorated is not a workflow", serve, [undecorated])
        self.assertRaisesRegex(ValueError, "Two workflows", serve, [workflow(undecorated), workflow(undecorated)])
        self.assertRaisesRegex(RunFailedError, "is not a tool", output_of, lambda _, ctx: ctx.call(undecorated, 1))
        self.assertRaisesRegex(RunFailedError, "needs a function", output_of, lambda _, ctx: ctx.step("one", 1))
