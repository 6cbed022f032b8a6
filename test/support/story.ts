import { resolve } from 'node:path';
import { expect } from 'vitest';
import { onTestFinished } from './current-test';
import { charges, endReasons, host } from './fixtures';

/** A search that is killed on the default size completes after a resize. A member with one organization plays it. */
export async function playStory(site, example) {
  const { token } = await site.addMember('default', 'owner');
  const cli = (args) => site.cli(args, { cwd: resolve('examples', example), env: { BERTHAGE_TOKEN: token } });
  const triage = (input) => cli(['run', 'triage', '--env', 'production', '--json', '--input', JSON.stringify(input)]);
  onTestFinished(() => cli(`project delete default/${example} --force --yes`));

  expect((await cli('init')).stdout).toContain(`Created the project default/${example}.`);
  const deployed = await cli('deploy --env production');
  expect(deployed).toMatchObject({ code: 0, stdout: expect.stringContaining('Size: small-2x (1 vCPU, 1 GB)') });

  const killed = await triage({ service: 'checkout' });
  const run = JSON.parse(killed.stdout);
  expect(killed.code).toBe(1);
  expect(endReasons(run)).toEqual(['oom', 'oom', 'oom']);
  expect(charges(run)).toBe(3);
  expect(run.error.code).toBe('WORKER_OOM_KILLED');
  expect(run.error.message).toMatch(/search_logs.*Small 2x.*berthage worker-size set medium-1x --env production/);
  const incident = await site.call('getIncident', { incidentId: run.error.incidentId });
  expect(incident).toMatchObject({ verdict: 'oom', culpritRunId: run.id, deathCount: 3 });
  expect(incident.evidence).toContain(host.hasCgroups ? 'the kernel killed it' : 'the watchdog killed it');

  const [resized, ...others] = await Promise.all([
    cli(`${run.error.fixes[0].command.replace('berthage ', '')} --yes --watch`),
    triage({ logsMib: 8 }),
    triage({ logsMib: 8 }),
  ]);
  expect(resized.code).toBe(0);
  expect(resized.stdout).toMatch(/production +small-2x \(1 vCPU, 1 GB\) +medium-1x \(1 vCPU, 2 GB\) +replaced/);
  expect(resized.stdout).toMatch(/Used after +2 vCPU, 4 GB/);
  expect(others.map(({ code }) => code)).toEqual([0, 0]);

  const completed = JSON.parse((await triage({ service: 'checkout' })).stdout);
  expect(completed).toMatchObject({ status: 'completed', output: { searchedMib: 1536, matches: 96 } });
  expect(completed.attempts).toMatchObject([
    { endReason: 'finished', size: { name: 'medium-1x' }, artifactId: run.attempts[0].artifactId },
  ]);
  expect(completed.attempts[0].peakMemoryMib).toBeGreaterThan(1500);
}
