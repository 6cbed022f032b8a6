import unittest

from berthage import ChildRunError, workflow
from berthage.testing import RunFailedError, TestRun


class FieldsError(ValueError):
    def errors(self):
        return [{"loc": ("pages", 0), "msg": "must be a number"}, {"loc": (), "msg": "too short"}]


class Order:
    @classmethod
    def model_validate(cls, given):
        if given != "good":
            raise FieldsError
        return cls()


async def doubled(given):
    return given * 2


def taking(validator):
    return workflow("take", input=validator)(lambda given, ctx: ctx.step("show", lambda: repr(given)))


class Input(unittest.TestCase):
    def test_the_workflow_gets_what_the_validator_gives(self):
        for validator, shown in [(int, "7"), (doubled, "'77'"), (lambda _: None, "'7'")]:
            self.assertEqual(TestRun(taking(validator), "7").finish(), shown)
        self.assertIn("Order", TestRun(taking(Order), "good").finish())

    def test_bad_input_fails_the_run_before_any_step(self):
        for validator, why in [(Order, "pages.0: must be a number; too short"), (int, "invalid literal")]:
            run = TestRun(taking(validator), "bad")
            with self.assertRaisesRegex(RunFailedError, f"^The input of take is not valid: .*{why}") as raised:
                run.finish()
            self.assertEqual((raised.exception.code, run.steps), ("INVALID_INPUT", []))

    def test_a_parent_gets_the_code(self):
        @workflow
        def parent(_, ctx):
            try:
                return ctx.run(taking(int), "bad")
            except ChildRunError as error:
                return error.code

        self.assertEqual(TestRun(parent).finish(), "INVALID_INPUT")

    def test_what_is_no_validator_is_refused(self):
        with self.assertRaisesRegex(TypeError, "The input of take must be a function"):
            taking({"type": "object"})
