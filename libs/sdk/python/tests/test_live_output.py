import unittest

from berthage import Call, workflow
from berthage.testing import OutputEvent, RunFailedError, TestRun


class LiveOutput(unittest.TestCase):
    def test_a_plain_step_is_reset_after_a_kill_and_is_not_heard_once_it_is_over(self):
        calls = []

        def talk(call):
            calls.append(call)
            for word in ("a", None):
                call.emit(word)

        @workflow
        def plain(_, ctx):
            ctx.step("talk", talk)
            ctx.step("after", lambda: calls[-1].emit("late"))
            ctx.step("odd", lambda call: call.emit(object()))

        run = TestRun(plain)
        run.kill_at("talk")
        with self.assertRaisesRegex(RunFailedError, "A chunk of odd cannot be stored as JSON"):
            run.finish()
        chunks = [OutputEvent("chunk", "0", "a"), OutputEvent("chunk", "0", None)]
        self.assertEqual(run.live_output, [*chunks, OutputEvent("reset", "0"), *chunks])

    def test_a_call_that_a_test_makes_itself_can_emit(self):
        self.assertIsNone(Call("key", "run_1", 1).emit("a"))
