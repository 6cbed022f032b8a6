import type { Has, Template } from './template';

const WORKER = `from berthage import Context, serve, tool, workflow


# Safe to repeat, so Berthage runs it again if its worker is killed in mid-call.
@tool(recovery_policy="idempotent_retry")
def count_letters(name: str) -> int:
    return len(name)


@workflow
async def hello(input: dict[str, str] | None, ctx: Context) -> dict[str, object]:
    name = await ctx.step("choose", lambda: (input or {}).get("name", "world"))
    letters = await ctx.call(count_letters, name)
    return {"greeting": f"Hello, {name}", "letters": letters}


if __name__ == "__main__":
    serve([hello])
`;

const RUN_TESTS = 'PYTHONPATH="$(berthage sdk-path python)/src" python3 -m unittest';

const TEST = `# Run with: ${RUN_TESTS}
import unittest

from berthage.testing import TestRun
from worker import hello


class Hello(unittest.TestCase):
    def test_finishes_after_its_worker_is_killed(self) -> None:
        run = TestRun(hello, {"name": "Berthage"})
        run.kill_at("count_letters")
        self.assertEqual(run.finish(), {"greeting": "Hello, Berthage", "letters": 8})
`;

export function pythonTemplate(has: Has): Template {
  const install = has('requirements.txt') ? 'python3 -m pip install -r requirements.txt' : undefined;
  const manifest = { command: 'python3 worker.py', install };
  // The test is of the sample workflow, and would fail beside a worker of the user's own.
  if (has('worker.py')) return { ...manifest, files: {}, steps: [] };
  return {
    ...manifest,
    files: { 'worker.py': WORKER, 'test_worker.py': TEST, '.gitignore': '.env\n.venv/\n__pycache__/\n' },
    steps: [RUN_TESTS],
  };
}
