import { deployAgent, startInstallation } from '../berthage';
import { inTurns, row, timed } from '../figures';
import { fillHistory } from '../history';
import { idleShares } from '../idle';
import { applyLoad, applyRuns, send } from '../load';

/** Two installations side by side, one with ten times the other's projects and past runs. */
export async function measureScale(onEnd) {
  const sites = [];
  for (const [projects, runs] of [
    [10_000, 1_000_000],
    [1000, 100_000],
  ]) {
    const site = await startInstallation(onEnd);
    const berthage = await deployAgent(site);
    await fillHistory(site, berthage, { projects, runs });
    sites.push({ ...berthage, site });
  }
  const idle = await idleShares(sites[0].site);

  const rows = [];
  for (const [name, path] of Object.entries(LISTS)) {
    const [large, small] = await inTurns(sites, (contender) => applyLoad(listing(contender, path), 1, 400), 5);
    rows.push(row(`Milliseconds to list ${name}, against a tenth of the data`, large.p50, small.p50, { atMost: 1.25 }));
  }
  const [large, small] = await inTurns(sites, (contender) => applyRuns(contender, 64, 4000), 5);
  const [largeChange, smallChange] = await inTurns(sites, changeSize, 41);
  return [
    row(
      'Runs a second with 10,000 projects and 1,000,000 past runs, against a tenth',
      large.perSecond,
      small.perSecond,
      { atLeast: 0.8 },
    ),
    ...rows,
    row('Milliseconds for a size change, against a tenth of the data', largeChange.ms, smallChange.ms, {
      atMost: 1.25,
    }),
    row('Percent of a core for a server with 10,000 idle environments', idle.server, 5, { atMost: 1 }),
  ];
}

const LISTS = {
  'a project’s runs': (projectId) => `/v1/projects/${projectId}/runs?limit=50`,
  'its failed runs': (projectId) => `/v1/projects/${projectId}/runs?limit=50&status=failed`,
  'all projects': () => '/v1/projects?limit=50',
  'all environments': () => '/v1/environments?limit=50',
};

function listing({ site, agent, headers }, path) {
  return async () => {
    const { items } = await send('GET', site.url + path(agent.projectId), headers);
    if (items.length !== 50) throw new Error(`${path(agent.projectId)} listed ${items.length}`);
  };
}

/** Only the request is timed. The rollout that it starts ends before the next. */
async function changeSize({ agent }) {
  const [{ size }] = await agent.settlesAt(1);
  let deploymentId;
  const ms = await timed(async () => {
    deploymentId = await agent.beginResize(size.name === 'small-2x' ? 'small-1x' : 'small-2x');
  });
  await agent.rollout(deploymentId);
  await agent.settlesAt(1);
  return { ms };
}
