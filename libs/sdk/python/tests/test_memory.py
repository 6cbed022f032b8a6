import importlib.util
import os
import sys
import tempfile
import unittest

from scripted_worker import ScriptedWorker

AGENT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "memory_agent.py")
HAS_NUMPY = importlib.util.find_spec("numpy") is not None


def _shows(report, token, with_site):
    is_held = any(run["token"] == token and run["memoryMib"] >= 52 for run in report["runs"])
    return is_held and (not with_site or any(site["memoryMib"] >= 24 for site in report["sites"]))


def _is_steady(report):
    return any(moment["agoMs"] > 500 and sum(moment["runsMib"]) >= 52 for moment in report["timeline"][-2:])


@unittest.skipUnless(sys.platform == "linux", "Only Linux gives the figures.")
class MemoryTest(unittest.TestCase):
    def start(self, limit_mib=128, **options):
        self.worker = ScriptedWorker(AGENT, limit_mib, **options)
        self.addCleanup(self.worker.close)
        return self.worker

    def hold_beside_light_runs(self, workflow, **input):
        """Has a run hold 64 MiB, and returns the report that shows it, with its site if the worker itself holds it."""
        with tempfile.TemporaryDirectory() as folder:
            gate = os.path.join(folder, "gate")
            light = [self.worker.offer("light", gate) for _ in range(3)]
            hog = self.worker.offer(workflow, {"mib": 64, "gate": gate, **input})
            try:
                report = self.worker.report_where(lambda one: _shows(one, hog, with_site=workflow != "child"))
                if workflow == "child":
                    # Children are only sampled. A report that repeats the figure comes a second later.
                    self.worker.report_where(lambda one: one["sequence"] > report["sequence"] and _is_steady(one))
            finally:
                os.mkdir(gate)
                own = [self.worker.end_of(token)["ownMemoryMib"] for token in (hog, *light)]
        self.assertAlmostEqual(own[0], 64, delta=16)
        self.assertLess(max(own[1:]), 8)
        self.assertEqual(report["runs"][0]["token"], hog)
        return report

    def test_describes_its_features_and_options(self):
        (description,) = self.start().descriptions
        self.assertEqual(description["features"], ["memory", "grow", "waits"])
        stated = {"name": "plain", "memoryMib": 200, "maxOpenSteps": 4}
        self.assertEqual(description["workflows"][:2], [stated, {"name": "on_loop"}])

    def test_says_nothing_new_to_a_server_without_the_features(self):
        worker = self.start(features=[])
        self.assertNotIn("ownMemoryMib", worker.end_of(worker.offer("plain", {"form": "one_call", "mib": 64})))
        self.assertEqual(worker.descriptions + worker.reports, [])

    def test_reports_a_light_run_only_if_it_is_a_suspect(self):
        worker = self.start()
        self.assertEqual([worker.end_of(worker.offer("light"))["ownMemoryMib"] < 3 for _ in range(5)], [True] * 5)
        self.assertEqual(worker.reports, [])
        suspect = worker.offer("light", "/never", recordStarts=True)
        report = worker.report_where(lambda one: one["runs"] and one["runs"][0]["openSteps"] == 2)
        self.assertEqual(report["runs"][0]["token"], suspect)

    def test_names_the_run_and_the_function(self):
        cases = [
            ("plain", "chunks", "chunk", 1),
            ("plain", "comprehension", "comprehension", 1),
            ("plain", "in_pool", "one_call", 1),
            ("on_loop", "chunks", "chunk", 64),
            ("on_loop", "csv_rows", "csv_rows", 32),
            *([("plain", "array", "array", 1)] if HAS_NUMPY else []),
        ]
        for workflow, form, function, turns in cases:
            with self.subTest(workflow=workflow, form=form):
                # A step is traced only for its first calls, and importing numpy inside it would use those up.
                self.start(env={"IMPORT_NUMPY": "1"} if form == "array" else {})
                site = self.hold_beside_light_runs(workflow, form=form, turns=turns)["sites"][0]
                self.assertEqual((site["function"], site["file"]), (function, "memory_agent.py"))

    @unittest.skipUnless(importlib.util.find_spec("uvloop"), "It needs uvloop.")
    def test_measures_on_uvloop(self):
        self.start(env={"USE_UVLOOP": "1"})
        report = self.hold_beside_light_runs("on_loop", form="chunks", turns=64)
        self.assertEqual(report["sites"][0]["function"], "chunk")

    def test_reports_from_inside_a_call_that_never_lets_go_of_the_gil(self):
        worker = self.start()
        worker.offer("light", "/never")
        hog = worker.offer("plain", {"form": "never_returns", "mib": 100})
        report = worker.report_where(lambda one: one["sites"] and one["runs"][0]["memoryMib"] >= 90)
        self.assertEqual((report["runs"][0]["token"], report["runs"][0]["step"]["name"]), (hog, "hold"))
        self.assertEqual(report["sites"][0]["function"], "never_returns")

    def test_counts_a_spike_of_huge_pages_that_no_thread_could_see(self):
        worker = self.start(env={"NEVER_SWITCH_THREADS": "1"})
        with tempfile.TemporaryDirectory() as folder:
            gate = os.path.join(folder, "gate")
            light, hog = worker.offer("light", gate), worker.offer("spike", {"mib": 64, "gate": gate})
            worker.report_where(lambda one: one["memoryMib"] - one["baseMib"] >= 56)
            os.mkdir(gate)
            self.assertAlmostEqual(worker.end_of(hog)["ownMemoryMib"], 64, delta=16)
            self.assertLess(worker.end_of(light)["ownMemoryMib"], 8)

    def test_counts_child_processes(self):
        self.start()
        for form in ("grandchild", "forked", "process_pool"):
            with self.subTest(form):
                report = self.hold_beside_light_runs("child", form=form)
                self.assertGreaterEqual(report["runs"][0]["childrenMib"], 48)
                self.assertEqual(report["processes"][0]["token"], report["runs"][0]["token"])

    def test_counts_all_of_a_child_that_was_measured_before_its_step_knew_of_it(self):
        worker = self.start()
        with tempfile.TemporaryDirectory() as folder:
            gate = os.path.join(folder, "gate")
            hog = worker.offer("child", {"form": "forked_by_late_parent", "mib": 64, "gate": gate})
            unowned = worker.report_where(lambda one: one["childrenMib"] >= 64)
            self.assertIsNone(unowned["processes"][0]["token"])
            os.mkdir(f"{gate}-parent")
            report = worker.report_where(lambda one: one["processes"] and one["processes"][0]["token"] == hog)
        self.assertGreaterEqual(report["runs"][0]["childrenMib"], 64)

    def test_does_not_count_what_a_shared_pool_held_before_the_run_used_it(self):
        self.start(env={"SHARED_POOL_HOLDS_MIB": "40"})
        self.hold_beside_light_runs("child", form="in_shared_pool")

    def test_shows_a_leak_on_a_worker_that_is_never_idle(self):
        worker = self.start()
        worker.offer("light", "/never")
        for count in range(1, 6):
            worker.end_of(worker.offer("plain", {"form": "remember", "mib": 10}))
            report = worker.report_where(lambda one, count=count: one["floors"][-1]["endedRuns"] == count)
        self.assertAlmostEqual(report["floors"][-1]["memoryMib"] - report["baseMib"], 50, delta=5)
        self.assertEqual(report["leakSites"][0]["function"], "remember")

    def test_collects_cyclic_garbage(self):
        worker = self.start()
        self.assertLess(worker.end_of(worker.offer("plain", {"form": "cycles", "mib": 300}))["ownMemoryMib"], 128)

    @unittest.skipUnless(HAS_NUMPY, "It needs numpy.")
    def test_quotes_a_refusal_before_it_ends(self):
        worker = self.start()
        asker = worker.offer("plain", {"form": "array", "mib": 182 * 2**20})
        self.assertEqual(worker.process.wait(), 1)
        refusal = max(worker.reports, key=lambda report: report["sequence"])["refusal"]
        self.assertRegex(refusal["message"], r"^Unable to allocate 182\.? TiB")
        self.assertEqual((refusal["memoryMib"], refusal["token"]), (182 * 2**20, asker))
