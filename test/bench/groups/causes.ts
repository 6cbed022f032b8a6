import { readFileSync } from 'node:fs';
import { Agent } from '../../support/agent';
import { incidentsOf } from '../../support/memory/deploy';
import { times } from '../../support/wait';
import { startInstallation } from '../berthage';
import { row } from '../figures';

const LANGUAGES = { 'worker.js': 'node', 'worker.py': 'python3' };

const submit = async (agent, workflow, input) => (await agent.call('submitRun', { body: { workflow, input } })).id;

// Each of these sends a load and waits for its end. It resolves with the runs that may be named as its culprit.
const hogs =
  (count, input, workflow = 'in_step') =>
  async (agent) => {
    const light = await Promise.all(times(5, () => submit(agent, 'light', { ms: 3000 })));
    const guilty = await Promise.all(times(count, () => submit(agent, workflow, { afterMs: 100, ...input })));
    await agent.allEnded([...light, ...guilty]);
    return guilty;
  };

const crowd =
  (count, input, apartMs = 0) =>
  async (agent) => {
    const inputs = times(count, (at) => ({ ms: 1000, afterMs: 200 + at * apartMs, ...input }));
    await agent.allEnded(await Promise.all(inputs.map((one) => submit(agent, 'in_step', one))));
    return [];
  };

const inTurn = (count, workflow, input) => async (agent) => {
  for (let run = 0; run < count; run++) await agent.ended(await submit(agent, workflow, input));
  return [];
};

/** All on `micro`, with default settings. */
const CASES = [
  ['one_run', 'parsed pages', hogs(1, { form: 'pages', mib: 600 })],
  ['one_run', 'an index that is built without yielding', hogs(1, { form: 'index', mib: 600 })],
  ['one_run', 'a download outside any step', hogs(1, { form: 'download', mib: 600 }, 'between_steps')],
  ['one_run', 'files that other threads unzip', hogs(1, { form: 'unzip', mib: 600 })],
  ['one_run', 'one native call', hogs(1, { form: 'matrix', mib: 600 })],
  ['one_run', 'two hogs at once', hogs(2, { form: 'download', mib: 600 })],
  ['child_process', 'a shell pipeline', hogs(1, { form: 'pipeline', mib: 600 })],
  ['child_process', 'a script under a shell', hogs(1, { form: 'script', mib: 600 })],
  ['crowding', 'ten downloads at once', crowd(10, { form: 'download', mib: 40 })],
  ['crowding', 'five matrices, one after another', crowd(5, { form: 'matrix', mib: 70 }, 150)],
  ['crowding', 'six child processes', crowd(6, { form: 'pipeline', mib: 60 })],
  ['wide_run', 'twelve downloads', hogs(1, { form: 'download', mib: 35, ms: 300, steps: 12 }, 'fan_out')],
  ['wide_run', 'six child processes', hogs(1, { form: 'pipeline', mib: 55, ms: 700, steps: 6 }, 'fan_out')],
  ['leak', 'a cache of small downloads', inTurn(24, 'cached', { form: 'download', mib: 12 })],
  ['leak', 'listeners that hold parsed pages', inTurn(10, 'listening', { form: 'pages', mib: 30 })],
  ['leak', 'a cache of large matrices', inTurn(4, 'cached', { form: 'matrix', mib: 90 })],
  ['startup', 'a model that is loaded first', async () => [], 'MODEL_MIB=400'],
];

/** What Berthage said of one load, in a project of its own so that nothing has been learned or leaked before. */
async function judge(site, file, [cause, form, send, variables = '']) {
  const agent = await Agent.create(site);
  const command = `command: ${variables} ${LANGUAGES[file]} ${file}`;
  await agent.deploy({ 'berthage.yaml': command, [file]: readFileSync(`test/bench/causes/${file}`, 'utf8') });
  const guilty = await send(agent);

  const incidents = await incidentsOf(agent);
  const wasReplaced = (await agent.workers('exited')).some(({ exit }) => exit.evidence.includes('leak'));
  await agent.call('deleteProject', { query: { force: true } });

  const said = [...incidents.map((incident) => incident.cause), ...(wasReplaced ? ['leak'] : [])];
  const isRight = said.length > 0 && said.every((one) => one === cause);
  const culprits = incidents.flatMap(({ runs }) => runs.filter(({ culprit }) => culprit));
  const deaths = incidents.map((incident) => incident.deaths.map((death) => death.cause).join(' ')).join('; ');
  console.error(`  ${isRight ? 'right' : 'WRONG'}: ${cause}, ${form}, ${file} (${deaths || 'no kill'})`);
  for (const { summary } of incidents) console.error(`      ${summary}`);
  return { isRight, wrongCulprits: culprits.filter(({ id }) => !guilty.includes(id)).length };
}

/** BERTHAGE_BENCH_CAUSES is a pattern that picks some of the cases, such as "leak.*py". */
export async function measureCauses(onEnd) {
  const site = await startInstallation(onEnd);
  const wanted = new RegExp(process.env.BERTHAGE_BENCH_CAUSES ?? '');
  const results = [];
  await Promise.all(
    Object.keys(LANGUAGES).map(async (file) => {
      for (const one of CASES)
        if (wanted.test(`${one[0]} ${one[1]} ${file}`)) results.push(await judge(site, file, one));
    }),
  );
  const count = (isCounted) => results.filter(isCounted).length;
  return [
    row(
      'Memory faults that got the right cause, of all',
      count(({ isRight }) => isRight),
      results.length,
      { atLeast: 0.95 },
    ),
    row(
      'Those with no wrong culprit',
      count(({ wrongCulprits }) => wrongCulprits === 0),
      results.length,
      { atLeast: 1 },
    ),
  ];
}
