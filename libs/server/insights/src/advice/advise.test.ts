import { describe, expect, test } from 'vitest';
import { adviceOn, peaks, size, SIZES } from './advise.fixture';

const DAY_MS = 86_400_000;
const commands = ({ fixes }) => fixes.map(({ command }) => command.replace('berthage ', ''));
const killed = { killed: true };

describe('the ceiling', () => {
  test('covers one spike among 999 light runs, with the headroom that was asked for', () => {
    const story = { on: 'small-2x', peaks: [peaks(999, 150), peaks(1, 900)] };
    expect(adviceOn(story)).toMatchObject({
      diagnosis: 'near_ceiling',
      neededMemoryMib: 1125,
      neededRequestMib: 160,
      size: { name: 'medium-1x' },
      peaks: { count: 1000, meanMib: 151, p50Mib: 150, p99Mib: 150, maxMib: 900 },
    });
    expect(['0', '50', 'half'].map((headroom) => adviceOn({ ...story, headroom }).neededMemoryMib)).toEqual([
      900, 1350, 1800,
    ]);
  });

  test('comes down on 100 runs, and not on 99', () => {
    expect(adviceOn({ on: 'medium-2x', peaks: [peaks(99, 100)], concurrency: 50 })).toMatchObject({
      findings: ['not_enough_data'],
      fixes: [],
    });
    expect(adviceOn({ on: 'medium-2x', peaks: [peaks(100, 100)] })).toMatchObject({
      findings: ['oversized'],
      size: { name: 'micro' },
      quota: { before: { memoryMib: 8192 }, after: { memoryMib: 512 } },
    });
  });

  test('stays where it fits, on a retired size too, and no retired size is advised', () => {
    const sizes = [...SIZES, size('old', 500, 768, { offered: false })];
    expect(adviceOn({ on: 'old', sizes, peaks: [peaks(100, 600)] })).toMatchObject({
      findings: ['right_sized'],
      fixes: [],
    });
    expect(adviceOn({ on: 'medium-1x', sizes, peaks: [peaks(100, 600)] }).size.name).toBe('small-2x');
  });

  test('is above one that was hit, even with no headroom', () => {
    const advice = adviceOn({ on: 'small-1x', peaks: [peaks(500, 60), peaks(1, 512, killed)], headroom: '0' });
    expect(advice).toMatchObject({
      diagnosis: 'out_of_memory',
      size: { name: 'small-2x' },
      peaks: { abovePresent: { runs: 1 } },
    });
  });

  test('is not to be had after 50 kills on the largest size', () => {
    const advice = adviceOn({ on: 'medium-2x', peaks: [peaks(50, 4096, killed)] });
    expect(advice).toMatchObject({ diagnosis: 'out_of_memory', size: null, neededMemoryMib: 5122, fixes: [] });
    expect(advice.reasons.at(-1)).toContain('No size fits');
  });

  test('does not go back to where workers were killed at start-up', () => {
    const advice = adviceOn({
      on: 'small-2x',
      peaks: [peaks(100, 90)],
      time: { size: SIZES[0], kills: 3, emptyKills: 3 },
    });
    expect(advice).toMatchObject({ findings: ['oversized'], size: { name: 'small-1x' } });
  });

  test('is that of a burstable size only if its request covers p95', () => {
    const sizes = [
      ...SIZES,
      size('thin', 1000, 4096, { memoryRequestMib: 256 }),
      size('burst', 1000, 4096, { memoryRequestMib: 512 }),
    ];
    const advice = adviceOn({ on: 'medium-2x', sizes, peaks: [peaks(990, 400), peaks(10, 3000)] });
    expect(advice).toMatchObject({ findings: ['oversized'], size: { name: 'burst' }, neededRequestMib: 416 });
  });

  test('keeps the CPU that the runs use', () => {
    const advice = adviceOn({ on: 'medium-2x', peaks: [peaks(100, 100)], activity: { cpuMs: 0.9 * DAY_MS } });
    expect(advice.size.name).toBe('small-2x');
  });
});

describe('runs per worker', () => {
  test('come down with the size, where more were allowed than ever met', () => {
    const advice = adviceOn({ on: 'medium-1x', concurrency: 10, peaks: [peaks(200, 220, { runsOnWorker: 2 })] });
    expect(commands(advice)).toEqual([
      'env update production --concurrency 3',
      'worker-size set small-1x --env production',
    ]);
  });

  test('come down on the largest size, and the advice then rests', () => {
    const story = { on: 'medium-2x', peaks: [peaks(10, 4096, { ...killed, runsOnWorker: 10 }), peaks(100, 1020)] };
    expect(commands(adviceOn({ ...story, concurrency: 10 }))).toEqual(['env update production --concurrency 3']);
    expect(adviceOn({ ...story, concurrency: 3 })).toMatchObject({ findings: ['right_sized'], fixes: [] });
  });

  test('are not taken to share a peak that may be one run’s', () => {
    const shared = { runsOnWorker: 10 };
    expect(
      adviceOn({ on: 'medium-2x', concurrency: 10, peaks: [peaks(990, 220, shared), peaks(10, 4000, shared)] }).size,
    ).toBeNull();
  });
});

describe('the quota', () => {
  const story = { on: 'small-2x', peaks: [peaks(100, 1000)], minReplicas: 3, maxReplicas: 3 };

  test('is met by fewer workers, which are set first', () => {
    const advice = adviceOn({ ...story, quota: { cpuMillis: 8000, memoryMib: 6144 } });
    expect(commands(advice)).toEqual([
      'env update production --min-replicas 2 --max-replicas 2',
      'worker-size set medium-1x --env production',
    ]);
    expect(advice.quota).toMatchObject({ fits: true, after: { memoryMib: 6144 } });
  });

  test('is named as the obstacle where nothing fits it', () => {
    const advice = adviceOn({ ...story, minReplicas: 1, maxReplicas: 1, quota: { cpuMillis: 8000, memoryMib: 3000 } });
    expect(advice.quota.fits).toBe(false);
    expect(commands(advice)[0]).toBe('admin quota set --project acme/agent --cpu 8 --memory 4Gi');
  });
});

describe('the diagnosis', () => {
  const fitting = { on: 'micro', peaks: [peaks(100, 60)] };

  test('is throttling, which only a higher limit helps, and which is not gone back to', () => {
    const activity = { throttledMs: DAY_MS / 4, cpuMillis: 250 };
    const sizes = [...SIZES, size('compute', 4000, 4096)];
    expect(adviceOn({ ...fitting, activity, sizes })).toMatchObject({
      diagnosis: 'cpu_throttled',
      size: { name: 'compute' },
    });
    expect(adviceOn({ ...fitting, activity })).toMatchObject({ diagnosis: 'cpu_throttled', fixes: [] });
    expect(adviceOn({ ...fitting, on: 'compute', activity, sizes })).toMatchObject({
      findings: ['right_sized'],
      fixes: [],
    });
  });

  test('is a queue, eased on the same workers if the runs only wait, and else by more', () => {
    const activity = { backlogMs: DAY_MS, slots: 1 };
    expect(adviceOn({ ...fitting, activity }).diagnosis).toBe('queued');
    expect(commands(adviceOn({ ...fitting, activity }))).toEqual(['env update production --max-replicas 2']);
    expect(commands(adviceOn({ ...fitting, activity: { ...activity, toolMs: DAY_MS } }))).toEqual([
      'env update production --concurrency 2',
    ]);
    expect(adviceOn({ ...fitting, activity, maxReplicas: 2 }).findings).toEqual(['right_sized']);
    expect(adviceOn({ ...fitting, activity, quota: { cpuMillis: 500, memoryMib: 512 } }).fixes).toEqual([]);
  });

  test('raises the workers only once a smaller size has rolled out', () => {
    const advice = adviceOn({
      ...fitting,
      on: 'medium-2x',
      activity: { backlogMs: DAY_MS },
      quota: { cpuMillis: 4000, memoryMib: 8192 },
    });
    expect(commands(advice)).toEqual([
      'worker-size set micro --env production --watch',
      'env update production --max-replicas 2',
    ]);
  });

  test('is waiting on tools only where little CPU is used', () => {
    const activity = { toolMs: DAY_MS / 2, stepMs: DAY_MS / 3 };
    expect(adviceOn({ ...fitting, activity }).diagnosis).toBe('waiting_on_tools');
    expect(adviceOn({ ...fitting, activity: { ...activity, cpuMs: DAY_MS } }).diagnosis).toBe('right_sized');
  });

  test('is mostly idle, and a minimum of 0 saves what the idle time cost', () => {
    const sizes = SIZES.map((one) => ({ ...one, priceMicrosPerHour: 10 * one.memoryMib }));
    const advice = adviceOn({ ...fitting, sizes, activity: { runMs: 44 * 60_000 } });
    expect(advice).toMatchObject({
      diagnosis: 'mostly_idle',
      monthlyCostMicros: { before: 2560 * 730, after: 256 * 730 },
    });
    expect(commands(advice)).toEqual(['env update production --min-replicas 0']);
  });
});

describe('where the SDK measures each run', () => {
  const features = ['memory', 'grow'];
  const own = (runs, mib, more = {}) => peaks(runs, mib, { isOwn: true, runsOnWorker: 10, ...more });
  const alone = { ...killed, runsOnWorker: 1 };
  const measured = (story) => adviceOn({ concurrency: 10, ...story, facts: { features, ...story.facts } });
  const CEILING = 'worker-size escalate medium-2x --env production';

  test('a rare kill gets a ceiling as high as the quota allows, and then the advice rests', () => {
    const story = { on: 'micro', peaks: [own(9, 70), own(1, 256, alone)] };
    expect(measured(story)).toMatchObject({
      diagnosis: 'out_of_memory',
      headline: expect.stringMatching(/^Let the workers of production grow up to medium-2x.* It would reserve about/),
      size: { name: 'micro' },
      concurrency: 10,
      peaks: { abovePresent: { runs: 1 }, aboveAdvised: { runs: 0 } },
    });
    expect(commands(measured(story))).toEqual([CEILING]);
    expect(commands(measured({ ...story, quota: { cpuMillis: 500, memoryMib: 1500 } }))).toEqual([
      'worker-size escalate small-2x --env production',
    ]);
    expect(measured({ ...story, ceiling: 'medium-2x' })).toMatchObject({ findings: ['not_enough_data'], fixes: [] });
  });

  test('common kills get a larger size and a ceiling, unless the size would leave the ceiling no quota', () => {
    const story = { on: 'micro', peaks: [own(5, 70), own(5, 256, alone)] };
    expect(commands(measured(story))).toEqual(['worker-size set small-1x --env production', CEILING]);
    expect(commands(measured({ ...story, quota: { cpuMillis: 8000, memoryMib: 4400 } }))).toEqual([CEILING]);
  });

  test.each([
    ['crowding', {}, 'Nothing needs to change'],
    ['wide_run', {}, 'maxOpenSteps'],
    ['one_run', { refusedRequest: { fitsNoSize: true } }, 'A larger size will not help'],
  ])('a kill by %s (%j) changes no setting', (cause, autopsy, words) => {
    expect(measured({ on: 'micro', peaks: [own(200, 230)], facts: { kill: { cause, autopsy } } })).toMatchObject({
      findings: ['out_of_memory'],
      headline: expect.stringContaining(words),
      fixes: [],
    });
  });

  test('a kill that no run was blamed for gets the larger size that its incident offers', () => {
    const advice = measured({ on: 'micro', peaks: [own(10, 70)], facts: { kill: { cause: 'unknown' } } });
    expect(commands(advice)).toEqual(['worker-size set small-1x --env production', CEILING]);
  });

  test('a leak is named with its sites, and gets no other size', () => {
    const leak = { mibPerRun: 4.2, sites: [{ function: 'remember', file: 'worker.js', line: 7, memoryMib: 90 }] };
    expect(measured({ on: 'medium-1x', peaks: [own(200, 40)], facts: { leak } })).toMatchObject({
      findings: ['leak'],
      leakMibPerRun: 4.2,
      leakSites: leak.sites,
      headline: expect.stringContaining('4.2 MiB per run, allocated in `remember` (worker.js:7)'),
      fixes: [],
    });
  });

  test('runs that fit alone are no ground for a larger size or a lower concurrency', () => {
    expect(measured({ on: 'micro', peaks: [own(200, 130)] })).toMatchObject({ findings: ['right_sized'], fixes: [] });
  });

  describe('a small size with a ceiling', () => {
    const tail = [own(990, 300, { runsOnWorker: 2 }), own(10, 2000, { runsOnWorker: 2 })];

    test('wins where heavy runs are rare, with the workers to keep as many runs going', () => {
      const advice = measured({ on: 'medium-2x', peaks: tail });
      expect(advice.options).toMatchObject([
        { kind: 'one_size', setup: { size: { name: 'medium-2x' }, escalation: null }, memoryGibHours: 96 },
        { kind: 'small_with_ceiling', setup: advice.advised },
      ]);
      expect(advice.options[1].memoryGibHours).toBeLessThan(25);
      expect(commands(advice)).toEqual([
        CEILING,
        'worker-size set small-1x --env production --watch',
        'env update production --max-replicas 2',
      ]);
      expect(advice.headline).toMatch(/small-1x.*a ceiling of medium-2x and up to 2 workers\. .* \d+% less memory/);
      // Set by itself, the small size would kill the heavy runs.
      expect(advice.size.name).toBe('medium-2x');
    });

    test('is not advised on too few runs, or where heavy runs are common', () => {
      expect(measured({ on: 'medium-2x', peaks: [own(90, 300), own(1, 2000)] }).fixes).toEqual([]);
      expect(measured({ on: 'medium-2x', peaks: [own(500, 300), own(500, 2000)] }).fixes).toEqual([]);
    });

    test('is left alone once it is set up', () => {
      const advice = measured({ on: 'small-1x', ceiling: 'medium-2x', maxReplicas: 2, peaks: tail });
      expect(advice).toMatchObject({ findings: ['right_sized'], fixes: [], headline: 'Leave production as it is.' });
    });
  });
});
