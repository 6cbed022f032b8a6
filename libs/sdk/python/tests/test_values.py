import collections
import dataclasses
import datetime
import enum
import hashlib
import importlib.util
import math
import pathlib
import sys
import types
import unittest
import uuid
import zoneinfo
from decimal import Decimal
from unittest import mock

from support import both_results, captured_stderr, run_of

from berthage import tool
from berthage.testing import RunFailedError

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Page:
    body: bytes
    span: tuple
    by_line: dict
    at: Point
    level: Level


if importlib.util.find_spec("pydantic"):
    import pydantic

    class Source(pydantic.BaseModel):
        url: str

    class Feed(Source):
        every: datetime.timedelta

    class Answer(pydantic.BaseModel):
        source: Source
        text: str = pydantic.Field(alias="Text")
        score: float = 0


@tool
def echo(input):
    return [repr(input), input]


WHOLE = [
    b"\x00\xff",
    bytearray(b"ab"),
    {1, 2},
    frozenset({(1, "a")}),
    {(1, 2): "tuple key", 3: {4: (5,)}},
    datetime.datetime(2026, 1, 2, 3, 4, 5, 6),
    datetime.datetime(2026, 1, 2, tzinfo=datetime.timezone.utc),
    datetime.date(2026, 1, 2),
    datetime.time(3, 4),
    datetime.timedelta(-1, 2, 3),
    Decimal("1.10"),
    uuid.UUID(int=7),
    pathlib.Path("a/b"),
    math.nan,
    [-math.inf, 1j, range(3)],
    collections.deque([(1,)], 5),
    Colour.RED,
    Page(b"x", (1, 2), {1: "one"}, Point(1, 2), Level.HIGH),
    {"$berthage": "bytes", "value": "AA=="},
    {"$berthage": "set", "value": [b"x", {"$berthage": 1}]},
]


class KeptWhole(unittest.TestCase):
    def assert_kept(self, value):
        seen, run = both_results(lambda: value)
        self.assertEqual(([repr(one) for one in seen], run.warnings), ([repr(value)] * 2, []))
        return seen

    def test_results_live_and_on_replay(self):
        for value in WHOLE:
            with self.subTest(value=value):
                self.assert_kept(value)

    def test_inputs_of_tools(self):
        for value in WHOLE:
            with self.subTest(value=value):
                run = run_of(lambda _, ctx, value=value: ctx.call(echo, value)[0])
                run.kill_at("echo", "after_result")
                self.assertEqual(run.finish(), repr(value))

    @unittest.skipUnless(zoneinfo.available_timezones(), "needs the time zone database")
    def test_a_time_zone_and_the_hour_that_comes_twice(self):
        self.assert_kept(datetime.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")))

    @unittest.skipUnless(importlib.util.find_spec("numpy"), "needs numpy")
    def test_numpy(self):
        import numpy

        grid = numpy.arange(6, dtype="float32").reshape(2, 3).T
        self.assertTrue(self.assert_kept([grid, numpy.int64(3), numpy.bool_(True)])[1][0].flags.writeable)
        for value in (numpy.zeros((0, 2)), numpy.array(1), numpy.array(["a", "bc"]), numpy.datetime64("2026-01-02")):
            self.assert_kept(value)
        self.assertEqual([type(one) for one in both_results(lambda: numpy.float64(0.5))[0]], [float, float])
        self.assertIn("cannot be stored", both_results(lambda: numpy.array([object()]))[0][0].message)

    @unittest.skipUnless(importlib.util.find_spec("pydantic"), "needs pydantic")
    def test_pydantic(self):
        answer = Answer(source=Feed(url="u", every=60), Text="t")
        replayed = self.assert_kept(answer)[1]
        self.assertEqual((replayed, replayed.model_fields_set), (answer, {"source", "text"}))

    def test_bytes_take_under_one_and_a_half_times_their_size(self):
        data = bytes(range(256)) * (4 * 2**20 * 2 // 3 // 256)
        self.assertEqual(run_of(lambda _, ctx: ctx.step("read", lambda: data) == data).finish(), True)

    def test_a_set_makes_the_same_key_in_any_order(self):
        runs = [run_of(lambda _, ctx, order=order: ctx.call(echo, set(order))[0]) for order in ([0, 8], [8, 0])]
        self.assertNotEqual(list({0, 8}), list({8, 0}))
        for run in runs:
            run.finish()
        self.assertEqual(runs[0].steps[0].idempotency_key, runs[1].steps[0].idempotency_key)


class AsJsonHasThem(unittest.TestCase):
    def test_what_changes_is_a_warning_that_names_step_and_type(self):
        for value, back, words in [
            ({1: "a", "1": "b"}, {"1": "b"}, "a dict with int keys, which come back as strings"),
            ([{None: b"x"}], [{"null": b"x"}], "a dict with NoneType keys, which come back as strings"),
            ({"at": Point(1, 2)}, {"at": [1, 2]}, "a value of type Point, which comes back as a plain list"),
            (Level.HIGH, 2, "a value of type Level, which comes back as a plain int"),
            (collections.Counter("a"), {"a": 1}, "a value of type Counter, which comes back as a plain dict"),
        ]:
            with self.subTest(value=value), captured_stderr() as stderr:
                seen, run = both_results(lambda value=value: value)
                self.assertEqual(repr(seen), repr([back, back]))
                self.assertEqual(run.warnings, [f"The result of tested holds {words}."])
                # In development mode, asyncio also writes there whenever the host has stalled a callback.
                printed = [line for line in stderr.getvalue().splitlines() if line.startswith("berthage:")]
                self.assertEqual(printed, [f"berthage: run_test: {run.warnings[0]}"])

    def test_a_tuple_is_a_list_without_a_warning(self):
        seen, run = both_results(lambda: (1, (b"x",)))
        self.assertEqual((seen, run.warnings), ([[1, [b"x"]]] * 2, []))

    def test_the_key_of_a_call_is_made_from_the_plain_json_of_its_input(self):
        def digest(text):
            return hashlib.sha256(text.encode()).hexdigest()[:32]

        run = run_of(lambda _, ctx: ctx.call(echo, {"$berthage": ("é",), 2: None})[1])
        with captured_stderr():
            self.assertEqual(run.finish(), {"$berthage": ["é"], "2": None})
        likeness = digest("echo\n" + digest('{"$berthage":["é"],"2":null}'))[:16]
        self.assertEqual(run.steps[0].idempotency_key, f"run_test-{likeness}-1")
        self.assertEqual(run.warnings, ["The input of echo holds a dict with int keys, which come back as strings."])

    def test_the_input_and_the_output_of_a_run_are_plain(self):
        lookalike = {"$berthage": "bytes", "value": "AA=="}
        self.assertEqual(run_of(lambda input: [repr(input), input], lookalike).finish(), [repr(lookalike), lookalike])
        self.assertRaisesRegex(RunFailedError, "output of the run cannot be stored", run_of(lambda _: {1}).finish)


class Classes(unittest.TestCase):
    def test_one_that_the_next_worker_would_not_find_is_refused_at_once(self):
        @dataclasses.dataclass
        class Local:
            pass

        def import_late():
            module = sys.modules["late"] = types.ModuleType("late")
            module.Late = dataclasses.dataclass(type("Late", (), {"__module__": "late"}))
            return module.Late()

        self.addCleanup(sys.modules.pop, "late")
        for step, words in [
            (Local, "Local must be defined at the top level"),
            (import_late, "must be imported before"),
        ]:
            error = both_results(step)[0][0]
            self.assertIn(words, error.message)
            self.assertTrue(error.fields["tookEffect"])

    def test_one_that_the_code_no_longer_has_is_a_mismatch(self):
        run = run_of(lambda _, ctx: ctx.step("paint", lambda: Colour.RED).name)
        run.kill_at("paint", "after_result")
        with mock.patch.dict(globals(), Colour=print), self.assertRaisesRegex(RunFailedError, "Colour") as raised:
            run.finish()
        self.assertEqual(raised.exception.code, "REPLAY_MISMATCH")
