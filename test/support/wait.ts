import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { inspect } from 'node:util';

const GIVE_UP_MS = Number(process.env.BERTHAGE_TEST_GIVE_UP_MS ?? 90_000);
const SLOWEST_LOOK_MS = 200;
const LOOK_EVERY_MS = Number(process.env.BERTHAGE_TEST_LOOK_EVERY_MS ?? 25);

/** Looks until `holds` is true of what it sees, and returns that. */
export async function until(look, holds = Boolean) {
  const start = Date.now();
  for (;;) {
    const seen = await look();
    if (holds(seen)) return seen;
    if (Date.now() - start > GIVE_UP_MS)
      throw new Error(`Gave up waiting for ${look} to satisfy ${holds}. Last seen: ${inspect(seen, { depth: 5 })}`);
    // Each look costs the server CPU that the awaited work needs, so a long wait looks less often.
    await pause(Math.max(LOOK_EVERY_MS, Math.min(SLOWEST_LOOK_MS, (Date.now() - start) / 6)));
  }
}

/** From below the range that the kernel hands out, so that a server can be restarted on its port. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    const probe = createServer().listen(port, '127.0.0.1');
    if (await once(probe, 'listening').catch(() => false))
      return new Promise((resolve) => probe.close(() => resolve(port)));
  }
}

export async function endProcess(child, signal) {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const exited = once(child, 'exit');
  child.kill(signal);
  await exited;
}

export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
