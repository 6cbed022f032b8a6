import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Agent } from '../../support/agent';
import { times, until } from '../../support/wait';
import { AGENT_FOLDER, busyMs, cpuSeconds, deployAgent, startInstallation, workingSetMib } from '../berthage';
import { inTurns, row } from '../figures';
import { applyRuns } from '../load';

/** `agent` and `forms` are in test/support/memory. */
const LANGUAGES = [
  { name: 'TypeScript', program: 'node', file: 'worker.js', agent: 'agent.js', forms: 'forms.js' },
  { name: 'Python', program: 'python3', file: 'worker.py', agent: 'agent.py', forms: 'forms.py' },
];

const ROUND_MS = 3000;
const WARM_UP_MS = 15_000;
const ROUNDS = 10;

async function deploy(site, { program, file }, source, settings) {
  const agent = await Agent.create(site, {}, settings);
  const code = readFileSync(`test/support/memory/${source}`, 'utf8');
  await agent.deploy({ 'berthage.yaml': `command: ${program} ${file}`, [file]: code });
  return agent;
}

const submit = (agent, workflow, input) => agent.submit(undefined, { workflow, input });

/** The runs follow one another on one worker, so each fills pages that the one before has left. */
export async function measureOwnMemory(onEnd) {
  const site = await startInstallation(onEnd);
  const rows = [];
  for (const language of LANGUAGES) {
    const agent = await deploy(site, language, language.agent, { size: 'small-2x', concurrency: 10, maxReplicas: 1 });
    let lightMib = 0;
    for (const kind of ['buffers', 'objects', 'strings']) {
      for (const mib of [300, 50]) {
        const neighbours = await Promise.all(times(9, () => submit(agent, 'light', { ms: 2000 })));
        const runs = await agent.allEnded([await submit(agent, 'hold', { kind, mib, ms: 300 }), ...neighbours]);
        const [own, ...others] = runs.map(({ attempts }) => attempts.at(-1).ownMemoryMib ?? Infinity);
        lightMib = Math.max(lightMib, ...others);
        const measure = `Error in MiB of a run's own ${mib} MiB of ${kind}, beside nine light runs (${language.name})`;
        rows.push(row(measure, Math.abs(own - mib), Math.max(20, mib / 4), { atMost: 1 }));
      }
    }
    rows.push(
      row(`The most MiB that one of those light runs was given (${language.name})`, lightMib, 20, { atMost: 1 }),
    );
    await agent.call('deleteProject', { query: { force: true } });
  }
  return rows;
}

/** Each form allocates until its worker is killed, and the autopsy is asked. BERTHAGE_BENCH_FORMS is a pattern that picks some. */
export async function measureSites(onEnd) {
  const site = await startInstallation(onEnd);
  const wanted = new RegExp(process.env.BERTHAGE_BENCH_FORMS ?? '');
  const measure = async (language) => {
    const lister = await deploy(site, language, language.forms);
    const names = (await lister.run(undefined, { workflow: 'forms', input: {} })).output.filter((name) =>
      wanted.test(name),
    );
    let right = 0;
    for (const name of names) {
      const agent = await deploy(site, language, language.forms);
      await submit(agent, 'form', { name, mib: 300 });
      const { items } = await until(
        () => agent.call('listIncidents', { query: { project: agent.projectId } }),
        (incidents) => incidents.items.length > 0,
      );
      const [first] = (await agent.call('getIncident', { incidentId: items[0].id })).autopsy?.sites ?? [];
      await agent.call('deleteProject', { query: { force: true } });
      if (first?.function === name) right++;
      else console.error(`  The first site of ${name} is ${first?.function ?? 'missing'}.`);
    }
    return row(
      `Kills whose first site is the function that allocates, of all (${language.name})`,
      right,
      names.length,
      {
        atLeast: 0.8,
      },
    );
  };
  return Promise.all(LANGUAGES.map(measure));
}

/** The agent of the `runs` benchmark on one server, with measuring on and off. */
export async function measureMeasuringCost(onEnd) {
  const site = await startInstallation(onEnd);
  const folder = join(site.folder, 'unmeasured');
  cpSync(AGENT_FOLDER, folder, { recursive: true });
  // Set in the command, the variable would put a shell between the worker's pid and Node.
  const code = readFileSync(join(folder, 'worker.js'), 'utf8');
  writeFileSync(join(folder, 'worker.js'), `process.env.BERTHAGE_MEASURE_MEMORY = 'false';\n${code}`);
  const contenders = [await deployAgent(site), await deployAgent(site, { folder })];
  for (const contender of contenders) {
    contender.pid = (await contender.agent.settlesAt(1))[0].pid;
    await applyRuns(contender, 1, 100);
  }
  const idleMib = contenders.map(({ pid }) => workingSetMib(pid));
  for (const contender of contenders) await applyRuns(contender, 64, WARM_UP_MS);

  const measure = async (contender) => {
    const [busyBefore, workerBefore, start] = [busyMs(), cpuSeconds(contender.pid), performance.now()];
    const { perSecond } = await applyRuns(contender, 64, ROUND_MS);
    const runs = (perSecond * (performance.now() - start)) / 1000;
    return { all: (busyMs() - busyBefore) / runs, worker: (1000 * (cpuSeconds(contender.pid) - workerBefore)) / runs };
  };
  const [on, off] = await inTurns(contenders, measure, ROUNDS);
  return [
    row("The whole machine's CPU time for a run in ms, with measuring and without", on.all, off.all, { atMost: 1.03 }),
    row("The worker's part of that", on.worker, off.worker),
    row('MiB that measuring adds to an idle worker', idleMib[0] - idleMib[1], 5, { atMost: 1 }),
  ];
}
