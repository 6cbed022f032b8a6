import { Agent } from '../../support/agent';
import { OutsideWorld } from '../../support/outside-world';
import { times } from '../../support/wait';
import { deployAgent, startInstallation } from '../berthage';
import { inTurns, median, row, timed } from '../figures';
import { applyRuns, send } from '../load';

const QUEUED = 100_000;

async function scriptedAgent(onEnd, site, options) {
  const world = await OutsideWorld.start();
  onEnd(() => world.close());
  const agent = await Agent.create(site, world, options);
  await agent.deploy();
  return agent;
}

/** On the default size, a run that takes 1.5 GB shares a worker with nine whose step takes two seconds. */
export async function measureHogHunt(onEnd) {
  const agent = await scriptedAgent(onEnd, await startInstallation(onEnd), { size: null });
  const hogId = await agent.submit([{ name: 'hog', gate: 'go', does: 'allocate', amount: 1536 }]);
  const light = await Promise.all(
    times(9, () => agent.submit([{ name: 'light', gate: 'go', does: 'pause', amount: 2000 }])),
  );
  await agent.world.reached('light', 9);
  agent.world.open('go');
  const failedAfterMs = await timed(() => agent.ended(hogId));
  const nextRunMs = await timed(() => agent.run([{ name: 'next' }]));

  const outcomes = (await agent.allEnded([hogId, ...light])).map(({ error, status }) => error?.code ?? status);
  if (outcomes.join() !== ['WORKER_OOM_KILLED', ...times(9, () => 'completed')].join())
    throw new Error(`The runs ended as ${outcomes}`);
  return [
    row('Seconds until a hog among nine light runs has failed', failedAfterMs / 1000, 60, { atMost: 1 }),
    row('Seconds from then until a new run has completed', nextRunMs / 1000, 2, { atMost: 1 }),
  ];
}

/** The noisy tenant's worker is full of runs that never end, its queue is long, and its rollout is stuck. */
export async function measureFairness(onEnd) {
  const site = await startInstallation(onEnd);
  const quiet = await deployAgent(site);
  const measure = async () => {
    const [{ p99 }] = await inTurns([quiet], (contender) => applyRuns(contender, 1, 4000));
    const resizes = [];
    for (const size of ['small-1x', 'micro', 'small-2x']) resizes.push(await timed(() => quiet.agent.resize(size)));
    return { p99, resizeMs: median(resizes) };
  };
  const idle = await measure();

  const noisy = await scriptedAgent(onEnd, site);
  const body = { workflow: 'script', input: { world: noisy.world.url, moves: [{ name: 'stuck', gate: 'never' }] } };
  await Promise.all(
    times(100, async () => {
      for (let run = 0; run <= QUEUED / 100; run++)
        await send('POST', `${site.url}${noisy.path}/runs`, quiet.headers, body);
    }),
  );
  await noisy.call('deploy', { body: { artifactId: await noisy.upload({ 'berthage.yaml': 'command: sleep 600' }) } });
  const beside = await measure();
  return [
    row('A quiet tenant’s p99 in ms beside 100,000 queued runs, against idle', beside.p99, idle.p99, { atMost: 3 }),
    row('Its resize in ms, against idle', beside.resizeMs, idle.resizeMs, { atMost: 3 }),
  ];
}
