import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Freezer } from './freezer';
import { LimitWatch } from './limit-watch';

function watched(maxFreezeMs, ask) {
  const child = spawn('sleep', ['600']);
  const freezer = new Freezer(maxFreezeMs);
  onTestFinished(() => {
    freezer.close();
    child.kill('SIGKILL');
  });
  const worker = { cgroup: null, pids: () => [child.pid] };
  const isStopped = () => /^State:\s+T/m.test(readFileSync(`/proc/${child.pid}/status`, 'utf8'));
  const becomes = (stopped) => expect.poll(isStopped, { timeout: 30_000, interval: 5 }).toBe(stopped);
  return { freezer, worker, becomes, watch: new LimitWatch(worker, freezer, 1000, ask) };
}
const onLinux = test.runIf(process.platform === 'linux');

onLinux('a worker is frozen until the answer, and after a refusal asks again only when it has risen', async () => {
  let answer;
  const ask = vi.fn(() => new Promise((resolve) => (answer = resolve)));
  const { watch, becomes } = watched(600_000, ask);
  watch.observe(879);
  expect(ask).toHaveBeenCalledTimes(0);
  watch.observe(880);
  watch.observe(990);
  await becomes(true);
  answer();
  await becomes(false);
  watch.observe(910);
  expect(ask).toHaveBeenCalledTimes(1);
  watch.observe(912);
  expect(ask).toHaveBeenCalledTimes(2);
});

onLinux('a worker is thawed at the deadline if no answer comes, and is not frozen again meanwhile', async () => {
  const { watch, becomes } = watched(20, () => new Promise(() => undefined));
  watch.observe(900);
  expect(watch.isFrozen).toBe(true);
  await expect.poll(() => watch.isFrozen, { timeout: 30_000 }).toBe(false);
  await becomes(false);
  watch.observe(999);
  expect(watch.isFrozen).toBe(false);
});

onLinux('a worker is thawed if the controller that froze it is gone', async () => {
  const { freezer, worker, becomes } = watched(20);
  freezer.freeze(worker);
  await becomes(true);
  // This is all that the shell sees of a controller's death.
  freezer.shell.stdin.end();
  await becomes(false);
});
