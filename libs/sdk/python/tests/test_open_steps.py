import asyncio
import functools
import unittest
from unittest import mock

from berthage import UnknownOutcomeError, tool, workflow
from berthage.testing import TestRun


class OpenStepsTest(unittest.TestCase):
    def test_refuses_bad_options(self):
        for option in ("memory_mib", "max_open_steps"):
            for value in (0, -1, 1.5, "4", True, 2**31, float("inf")):
                with self.subTest(value), self.assertRaisesRegex((TypeError, ValueError), f"The {option} of w must"):
                    workflow("w", **{option: value})(lambda input: None)

    def test_starts_steps_in_order_and_no_more_than_the_limit(self):
        open_now, seen = set(), []

        async def part(number):
            open_now.add(number)
            seen.append((number, len(open_now)))
            while len(open_now) < 2 and len(seen) < 6:
                await asyncio.sleep(0)
            await asyncio.sleep(0)
            open_now.remove(number)
            return number

        @workflow(max_open_steps=2)
        async def wide(_, ctx):
            return await asyncio.gather(*(ctx.step("part", functools.partial(part, n)) for n in range(6)))

        self.assertEqual(TestRun(wide).finish(), list(range(6)))
        self.assertEqual([number for number, _ in seen], list(range(6)))
        self.assertEqual(max(count for _, count in seen), 2)

    def test_a_kill_leaves_no_intent_of_a_call_that_was_waiting(self):
        sent = []
        send = tool("send")(lambda number: sent.append(number))

        @workflow(max_open_steps=1)
        async def wide(_, ctx):
            results = await asyncio.gather(*(ctx.call(send, n) for n in range(3)), return_exceptions=True)
            return [isinstance(result, UnknownOutcomeError) for result in results]

        run = TestRun(wide)
        run.kill_at("send")
        self.assertEqual(len(run.steps), 1)
        self.assertEqual((run.finish(), sent), ([True, False, False], [0, 1, 2]))

    def test_a_run_that_ends_makes_its_waiting_calls_and_drops_its_waiting_steps(self):
        done = []
        send = tool("send")(lambda number: done.append(number))

        @workflow(max_open_steps=1)
        async def hasty(_, ctx):
            calls = ctx.step("slow", asyncio.Event().wait), ctx.step("safe", lambda: done.append(0)), ctx.call(send, 1)
            return len([asyncio.create_task(call) for call in calls])

        self.assertEqual((TestRun(hasty).finish(), done), (3, [1]))

    def test_starts_another_when_none_ends(self):
        @workflow(max_open_steps=1)
        async def meeting(_, ctx):
            arrived = []

            async def meet():
                arrived.append(True)
                while len(arrived) < 3:
                    await asyncio.sleep(0.001)

            return len(await asyncio.gather(*(ctx.step("meet", meet) for _ in range(3))))

        with mock.patch("berthage._execution.step_queue._STALL_S", 0.01):
            self.assertEqual(TestRun(meeting).finish(), 3)
