import { expect, test } from 'vitest';
import { chooseRemedy } from './choose-remedy';

const sizes = [256, 512, 1024, 4096].map((memoryMib) => ({
  ...{ name: `s${memoryMib}`, label: `S${memoryMib}`, cpuMillis: 100, memoryMib, memoryRequestMib: memoryMib },
  ...{ priceMicrosPerHour: null, offered: true, default: memoryMib === 256 },
}));

/** For an environment of two workers, after a kill at 256 MiB. */
function remedy(shortage, { on = 0, quotaMib = 32_768, ceiling = null } = {}) {
  const active = { id: 'dep_a', number: 1, size: sizes[on] };
  const environment = {
    ...{ id: 'env_a', name: 'live', hosting: 'managed', escalationSize: ceiling, sideSizes: [], lastNumber: 1 },
    ...{ settings: { minReplicas: 1, maxReplicas: 2, concurrency: 10 }, ownSize: { name: active.size.name } },
    ...{ rollingOut: null, active, lastActive: active, stopped: null },
  };
  const state = {
    ...{ name: 'acme/agent', quota: { cpuMillis: 1000, memoryMib: quotaMib }, defaultSizeName: null },
    ...{ catalogue: { sizes, maxWorkerMemoryMib: null }, environments: [environment] },
  };
  const kill = { cause: 'one_run', heaviestMib: 257, usualMib: 257, wasKilled: true, canGrow: true };
  const { fixes, summary } = chooseRemedy(state, environment, { ...kill, ...shortage });
  return {
    summary,
    commands: fixes.map(({ command }) => command.replace(/^berthage (worker-size )?| --env live/g, '')),
  };
}
const rare = { usualMib: 60 };

test.each([
  ['a rare heavy run', rare, {}, ['escalate s4096']],
  ['a common one', {}, {}, ['set s512', 'escalate s4096']],
  ['a rare child process', { ...rare, cause: 'child_process' }, {}, ['escalate s4096']],
  ['a ceiling that was reached', { ...rare, heaviestMib: 513 }, { ceiling: 's512' }, ['escalate s4096']],
  ['a ceiling that is high enough', rare, { ceiling: 's1024' }, []],
  ['a quota with room for a lower ceiling', rare, { quotaMib: 2048 }, ['escalate s1024']],
  ['a quota with room for a size or a ceiling', {}, { quotaMib: 1536 }, ['escalate s1024']],
  ['an SDK that cannot grow', { ...rare, canGrow: false }, {}, ['set s512']],
  [
    'the same with little quota',
    { canGrow: false },
    { quotaMib: 1024 },
    ['env update live --max-replicas 1', 'set s512'],
  ],
  [
    'no quota at all',
    {},
    { quotaMib: 768 },
    ['admin quota set --project acme/agent --cpu 1 --memory 1536Mi', 'set s512'],
  ],
  ['start-up', { ...rare, cause: 'startup' }, {}, ['set s512']],
  ['no evidence', { ...rare, cause: 'unknown' }, {}, ['set s512', 'escalate s4096']],
  ['a size that was raised since', {}, { on: 1 }, []],
  ['the largest size', { heaviestMib: 4097 }, { on: 3 }, []],
  ['crowding', { cause: 'crowding' }, {}, []],
  ['a leak', { cause: 'leak' }, {}, []],
  ['an absurd request', { autopsy: { refusedRequest: { fitsNoSize: true } } }, {}, []],
])('the fix for %s', (_, shortage, environment, commands) => {
  expect(remedy(shortage, environment).commands).toEqual(commands);
});

test('the fix names the child process, and the limit for a wide run', () => {
  const autopsy = { processes: [{ command: 'ffmpeg -i in.mp4' }], runs: [{ runId: 'run_a', openSteps: 40 }] };
  expect(remedy({ cause: 'child_process', autopsy }).summary).toContain('`ffmpeg`');
  expect(remedy({ cause: 'wide_run', autopsy })).toEqual({
    summary: expect.stringContaining('maxOpenSteps'),
    commands: ['runs show run_a'],
  });
});
