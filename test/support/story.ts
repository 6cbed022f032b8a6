import { resolve } from 'node:path';
import { expect } from 'vitest';
import { onTestFinished } from './current-test';
import { charges, endReasons, host } from './fixtures';

/** The example as it is shipped, on an installation's usual default size. */
const AS_SHIPPED = {
  alert: { service: 'checkout' },
  before: { name: 'small-2x', label: 'Small 2x', resources: '1 vCPU, 1 GB' },
  after: { name: 'medium-1x', resources: '1 vCPU, 2 GB', used: '2 vCPU, 4 GB' },
  output: { searchedMib: 1536, matches: 96 },
};

/** For an installation whose default size is micro. It fills a quarter of the memory, and filling it is most of the story's cost. */
export const ON_MICRO = {
  alert: { service: 'checkout', logsMib: 320 },
  before: { name: 'micro', label: 'Micro', resources: '0.25 vCPU, 0.25 GB' },
  after: { name: 'small-1x', resources: '0.5 vCPU, 0.5 GB', used: '1 vCPU, 1 GB' },
  output: { searchedMib: 320, matches: 20 },
};

/** A search that is killed on the default size completes after a resize. A member with one organization plays it. */
export async function playStory(site, example, { alert, before, after, output } = AS_SHIPPED) {
  const { token } = await site.addMember('default', 'owner');
  const cli = (args) => site.cli(args, { cwd: resolve('examples', example), env: { BERTHAGE_TOKEN: token } });
  const triage = (input) => cli(['run', 'triage', '--env', 'production', '--json', '--input', JSON.stringify(input)]);
  onTestFinished(() => cli(`project delete default/${example} --force --yes`));

  expect((await cli('init')).stdout).toContain(`Created the project default/${example}.`);
  const deployed = await cli('deploy --env production');
  expect(deployed).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`Size: ${before.name} (${before.resources})`),
  });

  const killed = await triage(alert);
  const run = JSON.parse(killed.stdout);
  expect(killed.code).toBe(1);
  expect(endReasons(run)).toEqual(['oom', 'oom', 'oom']);
  expect(charges(run)).toBe(3);
  expect(run.error.code).toBe('WORKER_OOM_KILLED');
  expect(run.error.message).toMatch(
    new RegExp(`search_logs.*${before.label}.*berthage worker-size set ${after.name} --env production`),
  );
  const incident = await site.call('getIncident', { incidentId: run.error.incidentId });
  expect(incident).toMatchObject({ verdict: 'oom', culpritRunId: run.id, deathCount: 3 });
  expect(incident.evidence).toContain(host.hasCgroups ? 'the kernel killed it' : 'the watchdog killed it');

  const [resized, ...others] = await Promise.all([
    cli(`${run.error.fixes[0].command.replace('berthage ', '')} --yes --watch`),
    triage({ logsMib: 8 }),
    triage({ logsMib: 8 }),
  ]);
  expect(resized.code).toBe(0);
  const printed = resized.stdout.replace(/ +/g, ' ');
  expect(printed).toContain(
    `production ${before.name} (${before.resources}) ${after.name} (${after.resources}) replaced`,
  );
  expect(printed).toContain(`Used after ${after.used}`);
  expect(others.map(({ code }) => code)).toEqual([0, 0]);

  const completed = JSON.parse((await triage(alert)).stdout);
  expect(completed).toMatchObject({ status: 'completed', output });
  expect(completed.attempts).toMatchObject([
    { endReason: 'finished', size: { name: after.name }, artifactId: run.attempts[0].artifactId },
  ]);
  expect(completed.attempts[0].peakMemoryMib).toBeGreaterThan(output.searchedMib);
}
