// One real kill for each cause. Each test then applies the fix that is offered, and sends the same load again.
import { describe, expect, test } from 'vitest';
import { agreedFix, commandsOf, cure } from '../support/fix';
import { charges, endReasons, host, useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { incidentsOf, memoryAgent, memoryAgentFiles } from '../support/memory/deploy';
import { times, until } from '../support/wait';

const site = useSharedInstallation();
const LARGER = 'worker-size set small-1x --env production';
const CEILING = 'worker-size escalate medium-2x --env production';
const statuses = (runs) => [...new Set(runs.map(({ status }) => status))];

/** Adds a workflow to the Python agent. */
const withWorkflow = (name, code) => (agent) =>
  agent
    .replace('if __name__', () => `@workflow\nasync def ${name}(input, ctx):\n${code}\n\nif __name__`)
    .replace('serve([', `serve([${name}, `);

describe.runIf(host.hasCgroups)('the cause of a kill', () => {
  test('one_run: the hog is tried alone at once, and its neighbours are interrupted once', async () => {
    const atGate = "fetch(input.url, { method: 'POST', body: JSON.stringify(input) }).then(() => 'done')";
    const edit = (code) => code.replace("pause(input?.ms ?? 0, 'done')", atGate);
    const { agent, submit } = await memoryAgent(site, 'js', { edit });
    const load = async () => {
      const [{ world }, gate] = [agent, unique()];
      const light = await Promise.all(times(6, () => submit('light', { url: world.url, name: gate, gate })));
      await world.reached(gate, 6);
      const hog = await agent.ended(await submit('hold', { mib: 330, mibPerSecond: 400 }));
      world.open(gate);
      return [hog, ...(await agent.allEnded(light))];
    };
    const [hog, ...light] = await load();

    const [incident] = await incidentsOf(agent);
    expect(incident).toMatchObject({ cause: 'one_run', culpritRunId: hog.id, autopsy: { limitMib: 256 } });
    expect(incident.summary).toMatch(
      /^run_\w+ held \d+ MiB of buffers, allocated in `allocateBuffers`, worker\.js:\d+\.$/,
    );
    // The autopsy is that of whichever death was measured last before its kill, so it may list the neighbours too.
    expect(incident.autopsy.runs[0]).toMatchObject({ runId: hog.id, stepName: 'hold' });
    expect(incident.deaths.map(({ runsOnWorker }) => runsOnWorker).slice(1)).toEqual([1, 1, 1]);
    expect(hog.error.message).toContain(incident.summary);
    expect(hog.attempts.map(({ charged }) => charged)).toEqual([false, true, true, true]);
    expect(hog.attempts[0].ownMemoryMib).toBeGreaterThan(50);
    expect([statuses(light), light.map(charges)]).toEqual([['completed'], times(6, () => 0)]);
    expect(Math.max(...light.map(({ attempts }) => attempts.length))).toBe(2);

    expect(await agreedFix(agent, incident.id)).toEqual([CEILING]);
    expect(commandsOf(hog.error)).toEqual([CEILING]);
    await cure(agent, incident.id, load);
  });

  test('child_process: the process is named, and no secret of its command line is stored', async () => {
    const edit = withWorkflow(
      'convert',
      `    import os
    script = "import time; held = [(b'x' * 2**20, time.sleep(0.003)) for _ in range(330)]"
    async def run():
        process = await asyncio.create_subprocess_exec("python3", "-c", script, os.environ["KEY"], "ftp://ann:" + "hunter" + "2@host")
        await process.wait()
    await ctx.step("convert", run)`,
    );
    const { agent, submit } = await memoryAgent(site, 'py', { edit, secrets: { KEY: 'swordfish-and-chips' } });
    const load = async () => agent.ended(await submit('convert'));
    const run = await load();

    const [incident] = await incidentsOf(agent);
    expect(incident).toMatchObject({ cause: 'child_process', culpritRunId: run.id });
    expect(incident.summary).toContain('most of it in the child process `python3 -c import time');
    expect(incident.autopsy.processes[0].command).toMatch(/ \*\*\* ftp:\/\/\*\*\*@host$/);
    const stored = await site.sql(
      'SELECT report FROM memory_reports JOIN workers ON id = worker_id WHERE project_id = $1',
      [agent.projectId],
    );
    expect(JSON.stringify(stored)).toContain('***@host');
    expect(JSON.stringify([stored, incident, run])).not.toMatch(/swordfish|hunter2/);

    expect(await agreedFix(agent, incident.id)).toEqual([LARGER, CEILING]);
    expect(incident.remedy).toContain('`python3`');
    await cure(agent, incident.id, load);
  });

  test('crowding: all runs complete, and none is a culprit', async () => {
    const { agent, submit } = await memoryAgent(site, 'py');
    const input = { mib: 50, mibPerSecond: 50, ms: 300 };
    const load = async () => agent.allEnded(await Promise.all(times(7, () => submit('hold', input))));
    const runs = await load();

    const [incident] = await incidentsOf(agent);
    expect(incident).toMatchObject({ cause: 'crowding', culpritRunId: null });
    expect(incident.summary).toMatch(/^Each of these \d runs fits in 256 MiB alone, but not all \d together\.$/);
    expect([statuses(runs), runs.map(charges)]).toEqual([['completed'], times(7, () => 0)]);

    expect(await agreedFix(agent, incident.id)).toEqual([]);
    await cure(agent, incident.id, load);
  });

  test('wide_run: the run completes with fewer steps open, and spends no budget', async () => {
    const { agent, submit } = await memoryAgent(site, 'js');
    const load = async () => agent.ended(await submit('wide', { steps: 16, mib: 35, mibPerSecond: 50, ms: 300 }));
    const run = await load();

    // It dies with 16 steps open and again with 8, so only the advice of the second death cures it.
    const [incident] = await incidentsOf(agent);
    expect(incident).toMatchObject({ cause: 'wide_run', summary: expect.stringContaining('8 steps open at once') });
    expect([run.output, endReasons(run)[0], charges(run)]).toEqual([16, 'oom', 0]);

    expect(await agreedFix(agent, incident.id)).toEqual([]);
    expect((await agent.cli(`incidents fix ${incident.id} --yes`)).stdout).toMatch(/No setting was changed.*\n$/);
    const maxOpenSteps = Number(/maxOpenSteps of (\d+)/.exec(incident.fixes[0].description)[1]);
    const edit = (code) =>
      code.replace('workflow(name, run)', `workflow(name, { maxOpenSteps: ${maxOpenSteps} }, run)`);
    await agent.deploy(memoryAgentFiles('js', edit));
    await cure(agent, incident.id, load);
  });

  test('leak: a run that dies alone is innocent, and a slower leak is stopped before any kill', async () => {
    const { agent, submit } = await memoryAgent(site, 'js');
    const leak = async (mib) => agent.ended(await submit('leak', { mib, mibPerSecond: 300 }));
    await leak(125);
    const victim = await leak(125);

    const [incident] = await incidentsOf(agent);
    expect(incident).toMatchObject({ cause: 'leak', culpritRunId: null, deathCount: 1 });
    expect(incident.autopsy.sites[0].function).toBe('allocateBuffers');
    expect(incident.autopsy.leakMibPerRun / 125).toBeCloseTo(1, 0);
    expect([victim.status, endReasons(victim)[0], charges(victim)]).toEqual(['completed', 'oom', 0]);

    await agent.deploy(memoryAgentFiles('py'));
    const runs = [];
    while (runs.length < 18) runs.push(await leak(15));
    expect(runs.flatMap(endReasons)).not.toContain('oom');
    const { exit } = await until(async () =>
      (await agent.workers('exited')).find((one) => one.exit.evidence.includes('leak')),
    );
    expect(exit.evidence).toMatch(/^it was replaced because of a memory leak of about 1\d MiB per run$/);

    const advice = await agent.call('getAdvice');
    expect(advice).toMatchObject({ diagnosis: 'leak', size: { name: 'micro' }, fixes: [] });
    expect([incident.fixes, Math.round(advice.leakMibPerRun / 15)]).toEqual([[], 1]);
  });

  test('a run that dies beside a model that an earlier run loaded is not charged, and its own site is named', async () => {
    const edit = (code) =>
      code.replace(
        /^const leak = .*$/m,
        `const loadModel = () => (leaked[0] ??= Buffer.alloc(130 * MIB, 1)).length;
        const leak = (input, ctx) => ctx.step('classify', loadModel);`,
      );
    const { agent, submit } = await memoryAgent(site, 'js', { edit });
    const load = async () => {
      await agent.ended(await submit('leak'));
      return agent.ended(await submit('hold', { mib: 130, mibPerSecond: 300 }));
    };
    const run = await load();

    const [incident] = await incidentsOf(agent);
    expect([run.status, endReasons(run)[0], charges(run)]).toEqual(['completed', 'oom', 0]);
    expect(incident).toMatchObject({ cause: 'one_run', culpritRunId: null });
    expect(incident.summary).toMatch(/allocated in `allocateBuffers`.*, beside 1\d\d MiB that the worker had kept/);
    await cure(agent, incident.id, load);
    const { stdout } = await agent.cli('worker-size escalate micro --env production');
    expect(stdout).toContain('has no effect');
  });

  test('startup: the rollout fails, and its kills are one incident', async () => {
    const edit = (code) => code.replace('if __name__', 'model = b"x" * (300 * MIB)\nif __name__');
    const { agent, deployment } = await memoryAgent(site, 'py', { edit });
    expect(deployment.error.code).toBe('STARTUP_OOM');
    const incidents = await until(
      () => incidentsOf(agent),
      (all) => all[0]?.deathCount >= 3,
    );
    expect(incidents).toMatchObject([
      { cause: 'startup', runCount: 0, autopsy: null, summary: expect.stringContaining('does not load in 256 MiB') },
    ]);

    expect(await agreedFix(agent, incidents[0].id)).toEqual([LARGER]);
    await agent.call('fixIncident', { incidentId: incidents[0].id, body: {} });
    expect((await agent.deploy(memoryAgentFiles('py', edit))).status).toBe('active');
  });

  test('unknown: a worker that measures nothing is offered a larger size', async () => {
    const edit = (code) => `process.env.BERTHAGE_MEASURE_MEMORY = 'false';\n${code}`;
    const { agent, submit } = await memoryAgent(site, 'js', { edit });
    const load = async () => agent.ended(await submit('hold', { mib: 260 }));
    const hog = await load();

    const [incident] = await incidentsOf(agent);
    expect(incident).toMatchObject({ cause: 'unknown', culpritRunId: hog.id });
    expect(commandsOf(incident)).toEqual([LARGER]);
    // Such a worker cannot take runs by memory, so the advice lowers the concurrency as well.
    expect(commandsOf(await agent.call('getAdvice'))).toEqual(['env update production --concurrency 1', LARGER]);
    await cure(agent, incident.id, load);
  });

  test('an absurd request is quoted, and no size is advised', async () => {
    const edit = withWorkflow('transpose', '    raise MemoryError("Unable to allocate 182. TiB for an array")');
    const { agent, submit } = await memoryAgent(site, 'py', { edit });
    const neighbourId = await submit('light', { ms: 60_000 });
    await agent.becomes(neighbourId, 'running');
    const { error } = await agent.ended(await submit('transpose'));
    const { attempts } = await until(
      () => agent.get(neighbourId),
      (run) => run.attempts.length === 2,
    );
    expect(await agent.workers()).toContainEqual(expect.objectContaining({ id: attempts[1].workerId, role: 'main' }));
    expect(error.message).toContain(
      'more memory at once than any size has: "Unable to allocate 182. TiB for an array"',
    );
    const [incident] = await incidentsOf(agent);
    expect(JSON.stringify([error, incident.fixes])).not.toContain('worker-size');

    expect(await agreedFix(agent, incident.id)).toEqual([]);
  });
});
