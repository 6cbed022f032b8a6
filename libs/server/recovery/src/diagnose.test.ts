import { describe, expect, it } from 'vitest';
import { diagnose } from './diagnose';
import { explain, explainsBetter } from './explain';

const NOW = new Date('2026-01-01T12:00:00Z');
const SITE = { function: 'loadLogs', file: 'worker.js', line: 12, memoryMib: 180 };
const total = (mibs) => mibs.reduce((sum, mib) => sum + mib, 0);

/** A kill on 256 MiB. Each run holds `mib`, and held `before` half a second earlier. */
function kill(runs, report = {}, more = {}) {
  const [now, before] = [runs.map(({ mib }) => mib), runs.map(({ mib, before = mib / 2 }) => before)];
  const floorMib = report?.floors?.at(-1).memoryMib ?? 50;
  const moment = (agoMs, mibs) => ({ agoMs, memoryMib: floorMib + total(mibs), runsMib: mibs.slice(0, 8) });
  return {
    exit: { verdict: 'oom', signal: 'SIGKILL' },
    exitedAt: NOW,
    limitMib: 256,
    largestSizeMib: 4096,
    isMeasured: true,
    hadEarlierRuns: true,
    runs: runs.map(({ maxOpenSteps = null }, at) => ({ id: `run_${at}`, attempt: 1, maxOpenSteps, openSteps: [] })),
    report: report && {
      at: NOW,
      memoryMib: floorMib + total(now),
      baseMib: 50,
      ...{ heapMib: 10, buffersMib: total(now), childrenMib: 0, tmpfsMib: null, refusal: null },
      runs: runs.map(({ mib, childrenMib = 0, openSteps = 1, stepMib = mib }, at) => ({
        token: `run_${at}.1`,
        memoryMib: mib,
        childrenMib,
        openSteps,
        step: { index: 0, name: 'load', memoryMib: stepMib },
      })),
      ...{ sites: [SITE], leakSites: [{ ...SITE, function: 'remember' }], processes: [], floors: [] },
      timeline: [moment(500, before), moment(0, now)],
      ...report,
    },
    ...more,
  };
}
const many = (count, run) => Array(count).fill(run);
const lights = many(9, { mib: 1, before: 1 });
const floors = (...mibs) => ({ floors: mibs.map((memoryMib, at) => ({ endedRuns: at + 1, memoryMib })) });
const sameSite = { leakSites: [SITE] };
const refusal = { message: 'Unable to allocate 182 TiB', memoryMib: 182 * 2 ** 20, token: 'run_1.1' };

describe('the cause', () => {
  it.each([
    ['a hog among light runs', kill([{ mib: 190 }, ...lights]), 'one_run', [0]],
    ['a hog among 99', kill([{ mib: 100 }, ...many(99, { mib: 1 })]), 'one_run', [0]],
    ['a hog whose last reports were lost', kill([{ mib: 70 }, ...lights]), 'one_run', [0]],
    ['a hog beside a medium run', kill([{ mib: 140 }, { mib: 60, before: 60 }]), 'one_run', [0]],
    ['a child', kill([{ mib: 190, childrenMib: 180 }, ...lights]), 'child_process', [0]],
    ['medium runs side by side', kill(many(10, { mib: 20 })), 'crowding', []],
    ['medium runs in turn', kill([...many(3, { mib: 60, before: 60 }), { mib: 25, before: 0 }]), 'crowding', []],
    [
      'a run that fitted, and a newcomer',
      kill([
        { mib: 170, before: 170 },
        { mib: 35, before: 0 },
      ]),
      'crowding',
      [],
    ],
    ['two that may be hogs', kill([...many(2, { mib: 95 }), ...lights]), 'crowding', [0, 1]],
    ['many open steps', kill([{ mib: 200, openSteps: 20, stepMib: 12 }]), 'wide_run', [0]],
    ['one heavy step among many', kill([{ mib: 200, openSteps: 20, stepMib: 190 }]), 'one_run', [0]],
    ['light steps of a heavy workflow', kill([{ mib: 200, openSteps: 5, stepMib: 1 }]), 'one_run', [0]],
    ['a run narrowed to one step', kill([{ mib: 200, openSteps: 2, stepMib: 100, maxOpenSteps: 1 }]), 'one_run', [0]],
    [
      'an SDK that cannot narrow',
      kill([{ mib: 200, openSteps: 9, stepMib: 25 }], {}, { isMeasured: false }),
      'one_run',
      [0],
    ],
    ['a leak', kill([{ mib: 20 }], floors(80, 110, 140, 170, 200, 230)), 'leak', []],
    ['a leak that kills the second run', kill([{ mib: 80 }], { ...floors(170), ...sameSite }), 'leak', []],
    ['a model that the first run loaded', kill([{ mib: 80 }], floors(170)), 'one_run', [0]],
    ['a hog after a small leak', kill([{ mib: 170 }], floors(60, 70, 80)), 'one_run', [0]],
    ['a full cache', kill([{ mib: 80 }], floors(170, 170, 171, 171, 171)), 'one_run', [0]],
    [
      'floors of a worker that had no other run',
      kill([{ mib: 80 }], floors(170), { hadEarlierRuns: false }),
      'one_run',
      [0],
    ],
    ['an absurd request', kill(lights, { refusal }), 'one_run', [1]],
    [
      'a request of no stated size',
      kill(lights, { refusal: { message: 'MemoryError', memoryMib: null } }),
      'one_run',
      [],
    ],
    ['code that does not load', kill([], null, { hadEarlierRuns: false, isMeasured: false }), 'startup', []],
    ['a lone run with no report', kill([{ mib: 0 }], null), 'one_run', [0]],
    ['the same on an SDK that never reports', kill([{ mib: 0 }], null, { isMeasured: false }), 'unknown', []],
    ['several with no report', kill(lights, null), 'unknown', []],
    ['a stale report', kill([{ mib: 190 }, ...lights], { at: new Date(NOW - 60_000) }), 'unknown', []],
    ['a calm report before a sudden kill', kill([{ mib: 90, before: 90 }, ...lights]), 'unknown', []],
    ['memory that no run accounts for', kill(lights, { memoryMib: 250 }), 'unknown', []],
  ])('of %s', (_, evidence, cause, hogs) => {
    expect(diagnose(evidence)).toMatchObject({ cause, hogs: hogs.map((at) => `run_${at}`) });
  });

  it('is null if memory had no part in the death', () => {
    for (const verdict of ['crashed', 'lost', 'planned', 'host_pressure'])
      expect(diagnose(kill([{ mib: 200 }], {}, { exit: { verdict } }))).toBeNull();
  });
});

it('drops what a report says of attempts that the worker did not hold, also from the timeline', () => {
  const evidence = kill([{ mib: 100 }, { mib: 60 }, { mib: 40 }]);
  evidence.runs = [{ ...evidence.runs[1], attempt: 2 }, evidence.runs[2]];
  const { autopsy, ownMemoryMib } = diagnose(evidence);
  expect(autopsy.runs).toEqual([{ runId: 'run_2', stepId: '0', stepName: 'load', openSteps: 1, memoryMib: 40 }]);
  expect(autopsy.timeline).toEqual([
    { at: '2026-01-01T11:59:59.500Z', memoryMib: 150, runsMib: [20] },
    { at: '2026-01-01T12:00:00.000Z', memoryMib: 250, runsMib: [40] },
  ]);
  expect(ownMemoryMib).toEqual({ run_2: 40 });
});

const explained = (evidence, culpritRunId = null) => ({ ...explain(diagnose(evidence), evidence), culpritRunId });

it.each([
  [
    kill([{ mib: 1430 }], {}, { limitMib: 1536 }),
    'run_0 held 1.4 GB of buffers, allocated in `loadLogs`, worker.js:12.',
  ],
  [kill([{ mib: 190 }], { heapMib: null, buffersMib: null, sites: [] }), 'run_0 held 190 MiB.'],
  [kill(many(10, { mib: 20 })), 'Each of these 10 runs fits in 256 MiB alone, but not all 10 together.'],
  [
    kill([{ mib: 40 }], floors(130, 210)),
    'The worker filled up because each run left about 80 MiB behind, allocated in `remember`, worker.js:12.',
  ],
  [
    kill([{ mib: 80 }], floors(170, 170, 170)),
    'run_0 held 80 MiB of buffers, allocated in `loadLogs`, worker.js:12, beside 170 MiB that the worker had kept from earlier runs.',
  ],
  [
    kill([{ mib: 190, childrenMib: 180 }], { processes: many(4, { command: 'python3 pool.py', memoryMib: 45 }) }),
    'run_0 held 190 MiB, most of it in 4 child processes of `python3 pool.py`.',
  ],
  [kill(lights, { refusal }), 'run_1 asked for more memory at once than any size has: "Unable to allocate 182 TiB".'],
])('has one sentence for the kill (%#)', (evidence, sentence) => {
  expect(explained(evidence).summary).toBe(sentence);
});

it('lets a later death explain the incident only if its evidence is better', () => {
  const unknown = explained(kill(lights, null));
  const crowding = explained(kill(many(10, { mib: 20 })));
  const estimate = explained(kill([{ mib: 190 }, ...lights], { sites: [] }));
  const proof = explained(kill([{ mib: 180 }]), 'run_0');
  const unmeasured = explained(kill([{ mib: 0 }], null), 'run_0');
  const ladder = [unknown, crowding, unmeasured, proof];
  for (const [at, next] of ladder.entries())
    for (const [other, known] of ladder.entries())
      if (at !== other) expect(explainsBetter(next, known)).toBe(at > other);
  expect([explainsBetter(proof, estimate), explainsBetter(unmeasured, estimate)]).toEqual([true, false]);
  expect(explainsBetter({ ...proof, culpritRunId: 'run_7' }, proof)).toBe(false);
});

it('lets the narrowest death explain a wide run, however much each was seen to hold', () => {
  const wide = (openSteps, mib) => explained(kill([{ mib, openSteps, stepMib: 30 }]), 'run_0');
  expect([explainsBetter(wide(10, 180), wide(20, 200)), explainsBetter(wide(20, 200), wide(10, 180))]).toEqual([
    true,
    false,
  ]);
});
