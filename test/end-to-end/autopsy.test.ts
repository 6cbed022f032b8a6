import { expect, test } from 'vitest';
import { scrape } from '../operations/support';
import { useSharedInstallation } from '../support/fixtures';
import { dieOfMemory, memoryReport, openRun, sendReport } from '../support/memory/reports';
import { managedScriptedWorker, scriptedWorkers } from '../support/scripted-worker';
import { times, until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';

const site = useSharedInstallation();
const floors = (...mibs) => mibs.map((memoryMib, endedRuns) => ({ endedRuns, memoryMib }));
const SITE = { function: 'remember', file: 'worker.js', line: 7, memoryMib: 60 };
/** The server keeps its metrics for a second, so a scrape that follows another test's can be out of date. */
const untilCounted = (name) => until(async () => (await scrape(site, site.token))[name] > 0);

test('a report explains the kill, with its texts masked, and shown as text', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const hook = await receiver(agent);
  await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'sk-live-12345' } });
  await Promise.all(times(2, () => agent.submit([])));
  const [hog, light] = [await worker.take(), await worker.take()];
  const command = 'convert sk-live-12345 ftp://ann:hunter2@host \x1b[2J\0\ud83d';
  await sendReport(worker, {
    runs: [openRun({ token: 'run_other.1' }, 999), openRun(hog, 190, { childrenMib: 180 }), openRun(light, 2)],
    processes: [{ command, memoryMib: 180, token: hog.token }],
    sites: [{ ...SITE, function: 'sk-live-12345\0\x1b]0;x\x07' }],
    timeline: [20, 90, 190].map((mib, at) => ({ agoMs: 400 - 200 * at, memoryMib: 52 + mib, runsMib: [999, mib, 2] })),
  });
  const incident = await dieOfMemory(agent, worker);

  const shown = 'convert *** ftp://***@host \x1b[2J \ufffd';
  expect(incident).toMatchObject({
    cause: 'child_process',
    culpritRunId: null,
    summary: `${hog.runId} held 190 MiB, most of it in the child process \`${shown}\`.`,
    autopsy: { runs: [{ runId: hog.runId }, { runId: light.runId }], processes: [{ command: shown, memoryMib: 180 }] },
    deaths: [{ cause: 'child_process', autopsy: incident.autopsy }],
  });
  expect(JSON.stringify(incident)).not.toMatch(/sk-live|hunter2|run_other/);
  expect((await agent.get(hog.runId)).attempts).toMatchObject([{ ownMemoryMib: 190, charged: false }]);
  expect(await hook.got(1)).toMatchObject([{ data: { cause: 'child_process', summary: incident.summary } }]);
  await untilCounted('berthage_memory_kills_total{cause="child_process"}');

  const { stdout } = await site.cli(['incidents', 'show', incident.id]);
  expect(stdout.split('\n')[0]).toBe(incident.summary.replace('\x1b', '\\u001b'));
  expect(stdout).toMatch(/-400 ms \|\.{10}A{4} {34}\| +72 MiB\n.*\n +last \|\.{10}A{38}\| +242 MiB/);
  expect(stdout).toContain('***␀\\u001b]0;x\\u0007  worker.js:7  60 MiB');
  expect(stdout).not.toContain('\x1b');
  expect((await agent.cli('incidents list')).stdout).toContain('child_process');
  await expect(worker.client.call('workerReportMemory', { body: memoryReport() })).rejects.toMatchObject({
    problem: { status: 401 },
  });
});

test('a wide run is claimed again with half as many open steps', async () => {
  const { agent, workers } = await scriptedWorkers(site, 2);
  const [worker, next] = workers;
  await worker.client.call('workerDescribe', { body: { features: ['memory'], workflows: [] } });
  await agent.submit([]);
  const attempt = await worker.take();
  const step = { index: 0, name: 'part', memoryMib: 10 };
  await sendReport(worker, { runs: [openRun(attempt, 200, { openSteps: 20, step })] });
  expect((await dieOfMemory(agent, worker)).cause).toBe('wide_run');
  expect([attempt.maxOpenSteps, (await next.take()).maxOpenSteps]).toEqual([null, 10]);
});

test('a leaking worker is told to drain once it is filling up, and its exit says why', async () => {
  const { agent, worker } = await managedScriptedWorker(site);
  await Promise.all(times(2, () => agent.submit([])));
  await worker.play([]);
  await worker.play([]);
  const hook = await receiver(agent, { events: ['leak.found'] });
  const status = async () => (await agent.workers()).find(({ id }) => id === worker.id)?.status;

  await sendReport(worker, { floors: floors(50, 60, 70, 80), leakSites: [SITE] });
  expect(await status()).toBe('ready');
  expect(await hook.got(1)).toMatchObject([{ data: { workerId: worker.id, leakMibPerRun: 10, sites: [SITE] } }]);
  await untilCounted('berthage_leaking_workers_total');
  await agent.call('updateEnvironment', { body: { drainGraceMs: 0 } });
  await sendReport(worker, { floors: floors(...times(13, (at) => 50 + 10 * at)), leakSites: [SITE] });
  const { exit } = await until(async () => (await agent.workers('exited')).find(({ id }) => id === worker.id));
  expect(exit).toMatchObject({
    verdict: 'planned',
    evidence: 'it was replaced because of a memory leak of about 10 MiB per run',
  });
});
