import { on, once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { deployAgent, startInstallation } from '../berthage';
import { inTurns, row } from '../figures';
import { startRestate } from '../restate';

/** Long enough for the step's start to be on record, and for Restate's killed process to be back. */
const QUIET_MS = 1000;

/** Each contender has two ready processes. The one that starts a step is killed, and the clock runs until the step starts again. */
export async function measureRestart(onEnd) {
  const site = await startInstallation(onEnd);
  const berthage = await deployAgent(site, { workers: 2, slots: 8 });
  const withSpare = await deployAgent(site, { workers: 2, slots: 8, spareWorker: true });
  const restate = await startRestate(onEnd, { processes: 2 });
  const server = createServer().listen(0, '127.0.0.1');
  onEnd(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const starts = on(server, 'request');
  const nextStart = async () => {
    const [request, response] = (await starts.next()).value;
    return { who: request.url.slice(1), at: performance.now(), finish: () => response.end() };
  };

  const killOnce = async ({ name, run, agent }) => {
    const workers = await agent?.settlesAt(agent === withSpare.agent ? 3 : 2);
    await pause(QUIET_MS);
    const result = run('reports', { url: `http://127.0.0.1:${server.address().port}` });
    const first = await nextStart();
    await pause(QUIET_MS);
    const killedAt = performance.now();
    process.kill(workers?.find(({ id }) => id === first.who).pid ?? Number(first.who), 'SIGKILL');
    const second = await nextStart();
    second.finish();
    if (second.who === first.who || (await result) !== 200) throw new Error(`${name} did not move the step.`);
    return { ms: second.at - killedAt };
  };
  const [ours, spared, peer, tuned] = await inTurns([berthage, withSpare, restate, restate.tuned], killOnce, 5);
  return [
    row('Milliseconds from SIGKILL until the step restarts, with a second worker ready', ours.ms, peer.ms, {
      atMost: 0.35,
    }),
    row('The same, against Restate tuned', ours.ms, tuned.ms),
    row('The same with a spare worker', spared.ms, peer.ms, { atMost: 0.35 }),
    row('The same with a spare worker, against Restate tuned', spared.ms, tuned.ms),
  ];
}
