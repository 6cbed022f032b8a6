import { Agent } from '../support/agent';
import { OutsideWorld } from '../support/outside-world';
import { times } from '../support/wait';
import { applyLoad, quantile } from './load';

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function withAgent(site, options, work) {
  const world = await OutsideWorld.start();
  const agent = await Agent.create(site, world, options);
  try {
    await agent.deploy();
    return await work(agent, world);
  } finally {
    await agent.call('deleteProject', { query: { force: true } });
    world.close();
  }
}

/** On the default size, a run that takes 1.5 GB shares a worker with nine whose step takes two seconds. */
export function huntHog(site) {
  console.error('A hog among light runs');
  return withAgent(site, { size: null }, async (agent, world) => {
    const hogId = await agent.submit([{ name: 'hog', gate: 'go', does: 'allocate', amount: 1536 }]);
    const light = await Promise.all(
      times(9, () => agent.submit([{ name: 'light', gate: 'go', does: 'pause', amount: 2000 }])),
    );
    await world.reached('light', 9);
    world.open('go');
    const failedAfterMs = await timed(() => agent.ended(hogId));
    const nextRunMs = await timed(() => agent.run([{ name: 'next' }]));

    const outcomes = (await agent.allEnded([hogId, ...light])).map(({ error, status }) => error?.code ?? status);
    if (outcomes.join() !== ['WORKER_OOM_KILLED', ...times(9, () => 'completed')].join())
      throw new Error(`The runs ended as ${outcomes}`);
    return { failedAfterMs, nextRunMs };
  });
}

/** Each figure is [beside a tenant with 10,000 runs queued and a stuck rollout, idle]. */
export function besideNoisyTenant(site, contender, durationMs) {
  console.error('A quiet tenant beside a noisy one');
  return withAgent(site, {}, async (quiet) => {
    const measure = async () => {
      const resizes = [];
      for (const size of ['small-1x', 'small-2x', 'micro']) resizes.push(await timed(() => quiet.resize(size)));
      return { p99: (await applyLoad(contender, 1, durationMs)).p99, resizeMs: quantile(resizes, 0.5) };
    };
    const idle = await measure();
    const beside = await withAgent(site, {}, async (noisy) => {
      await Promise.all(
        times(50, async () => {
          for (let run = 0; run < 200; run++) await noisy.submit([{ name: 'stuck', gate: 'never' }]);
        }),
      );
      await noisy.call('deploy', {
        body: { artifactId: await noisy.upload({ 'berthage.yaml': 'command: sleep 600' }) },
      });
      return measure();
    });
    return { p99: [beside.p99, idle.p99], resizeMs: [beside.resizeMs, idle.resizeMs] };
  });
}
