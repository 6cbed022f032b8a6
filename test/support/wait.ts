import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { inspect } from 'node:util';

export const GIVE_UP_MS = Number(process.env.BERTHAGE_TEST_GIVE_UP_MS ?? 180_000);
const SLOWEST_LOOK_MS = 500;
const LOOK_EVERY_MS = Number(process.env.BERTHAGE_TEST_LOOK_EVERY_MS ?? 100);
/** A look that asks no server is cheaper, and is repeated this many times as often. */
const IN_MEMORY_FACTOR = 10;

/** Looks until `holds` is true of what it sees, and returns that. */
export async function until(look, holds = Boolean) {
  const start = Date.now();
  for (;;) {
    const looking = look();
    const seen = await looking;
    if (holds(seen)) return seen;
    if (Date.now() - start > GIVE_UP_MS)
      throw new Error(`Gave up waiting for ${look} to satisfy ${holds}. Last seen: ${inspect(seen, { depth: 5 })}`);
    // Each look costs CPU that the awaited work needs, so a long wait looks less often.
    const askAgainMs = Math.max(LOOK_EVERY_MS, Math.min(SLOWEST_LOOK_MS, (Date.now() - start) / 2));
    await pause(looking === seen ? askAgainMs / IN_MEMORY_FACTOR : askAgainMs);
  }
}

/**
 * A port that stays reserved until this process ends, for a server that must know its address before it starts, or come back
 * on it after a kill. An open connection holds the port: the kernel then gives it to nobody who asks for a free one, while a
 * server that names it can still listen there, and until one does, connections to it are refused.
 */
export async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  const client = connect(port, '127.0.0.1');
  const [[accepted]] = await Promise.all([once(listener, 'connection'), once(client, 'connect')]);
  listener.close();
  for (const socket of [client, accepted]) socket.on('error', () => undefined).unref();
  return port;
}

/** A process that has not ended when the tests give up waiting is killed, so that none outlives them. */
export async function endProcess(child, signal) {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const exited = once(child, 'exit');
  const deadline = setTimeout(() => child.kill('SIGKILL'), GIVE_UP_MS);
  child.kill(signal);
  await exited.finally(() => clearTimeout(deadline));
}

export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
