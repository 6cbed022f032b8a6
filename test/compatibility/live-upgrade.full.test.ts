import { buffer } from 'node:stream/consumers';
import { Client } from '@berthage/client';
import { readMigrations } from '@berthage/platform';
import { create } from 'tar';
import { expect, test } from 'vitest';
import { steadyLoad } from '../operations/support';
import { crowd } from '../support/blame';
import { BIN } from '../support/cli';
import { onTestFinished } from '../support/current-test';
import { endReasons, newAgent, useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { until } from '../support/wait';
import { playEveryMove } from './live-upgrade/every-move';
import { workWithCli } from './live-upgrade/first-cli';
import { firstRelease } from './live-upgrade/first-release';

let release;
const site = useInstallation(async () => {
  release = await firstRelease();
  // The long lease keeps a busy machine from costing a worker its runs.
  return { bin: release.bin, roles: ['api', 'api', 'controller'], env: { BERTHAGE_LEASE_MS: '60000' } };
});

async function deployOnFirstSdk() {
  const { agent, world } = await newAgent(site);
  const body = await buffer(create({ cwd: release.agentFolder, gzip: true, portable: true }, ['.']));
  const { id: artifactId } = await agent.call('uploadArtifact', { body });
  const { id } = await agent.call('deploy', { body: { artifactId } });
  expect((await agent.rollout(id)).status).toBe('active');
  return { agent, world };
}

/** As a load balancer and a client would between them: each request goes to the next server, and again if that is away. */
function submitRuns(agent, world) {
  const accepted = [];
  const moves = [{ name: 'step' }, { name: 'unsafe', policy: 'default', does: 'pause', amount: 300 }];
  const body = JSON.stringify({ workflow: 'script', input: { world: world.url, moves } });
  let turn = 0;
  const load = steadyLoad(2, async () => {
    const headers = {
      authorization: `Bearer ${site.token}`,
      'content-type': 'application/json',
      'idempotency-key': unique(),
    };
    const post = async ({ url }) => {
      const answer = await fetch(`${url}${agent.path}/runs?wait=30`, { method: 'POST', headers, body });
      return { status: answer.status, run: await answer.json() };
    };
    const { status, run } = await until(() => post(site.apis[turn++ % site.apis.length]).catch(() => undefined));
    expect([200, 202], JSON.stringify(run)).toContain(status);
    accepted.push(run.id);
  });
  onTestFinished(() => load.stop());
  return { accepted, stop: () => load.stop(), flows: (from = load.done) => until(() => load.done >= from + 4) };
}

test('an installation of 0.1.0 is upgraded one server at a time, with runs in flight, and loses nothing', async () => {
  // The tests' own client would hold the answers of 0.1.0 to today's contract, which may have more fields.
  site.client = new Client(site.url, site.token);
  const { agent, world } = await deployOnFirstSdk();
  const workers = await agent.settlesAt(1);
  const spanning = await agent.submit([{ name: 'spanning', policy: 'default', gate: 'upgraded' }]);
  await world.reached('spanning');
  const runs = submitRuns(agent, world);

  const upgrade = async (server) => {
    await runs.flows();
    await server.stop();
    expect(server.child.exitCode).toBe(0);
    await runs.flows();
    server.bin = BIN;
    await server.start();
    await runs.flows();
  };
  const playOnNewProject = async () => {
    const other = await deployOnFirstSdk();
    await playEveryMove(other.agent, other.world);
    // A worker whose write fails takes it to the next server, so only the log shows that 0.1.0 could not make it.
    expect(site.servers.flatMap(({ faults }) => faults)).toEqual([]);
  };

  // Workers and this test's client use the first api server for as long as it answers, so it is upgraded last.
  const [firstApi, secondApi] = site.apis;
  await upgrade(secondApi);
  expect(
    await site.sql('SELECT migration_name AS name FROM _prisma_migrations WHERE finished_at IS NOT NULL ORDER BY 1'),
  ).toEqual(readMigrations('prisma/migrations').map(({ name }) => ({ name })));
  await playOnNewProject();
  expect(await (await fetch(`${firstApi.url}/metrics`)).text()).toContain('berthage_process_database_up 1');

  await upgrade(site.controller);
  await playOnNewProject();
  await upgrade(firstApi);
  await runs.stop();
  world.open('upgraded');

  expect(endReasons(await agent.ended(spanning))).toEqual(['finished']);
  expect(world.of('spanning')).toHaveLength(1);
  const outcomes = await until(
    () =>
      site.sql('SELECT id, status, attempt FROM runs WHERE project_id = $1 ORDER BY id COLLATE "C"', [agent.projectId]),
    (rows) => rows.every(({ status }) => !['queued', 'running'].includes(status)),
  );
  expect(outcomes).toEqual([spanning, ...runs.accepted].sort().map((id) => ({ id, status: 'completed', attempt: 1 })));
  for (const name of ['step', 'unsafe'])
    expect(
      world
        .of(name)
        .map(({ runId }) => runId)
        .sort(),
    ).toEqual(runs.accepted.toSorted());
  expect((await agent.workers()).map(({ id }) => id)).toEqual(workers.map(({ id }) => id));

  // Its SDK sends no reports, so a kill has no known cause, and all who shared the worker are tried apart.
  const { hogId, light } = await crowd({ agent, world }, 1, undefined, [{ name: 'light', gate: 'killed' }]);
  await until(
    () => agent.get(hogId),
    (run) => run.attempts[0].endReason === 'oom',
  );
  world.open('killed');
  const [hog, neighbour] = await agent.allEnded([hogId, ...light]);
  expect(await agent.call('getIncident', { incidentId: hog.error.incidentId })).toMatchObject({
    cause: 'unknown',
    autopsy: null,
    culpritRunId: hogId,
    deaths: [2, 1, 1, 1].map((runsOnWorker) => ({ runsOnWorker, cause: 'unknown' })),
  });
  const roleOf = new Map(
    [...(await agent.workers()), ...(await agent.workers('exited'))].map(({ id, role }) => [id, role]),
  );
  expect([neighbour.status, roleOf.get(neighbour.attempts[1].workerId)]).toEqual(['completed', 'side']);

  await Promise.all(['typescript', 'python'].map((language) => workWithCli(site, release.bin, language)));
}, 600_000);
