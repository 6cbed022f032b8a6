import { describe, expect, it } from 'vitest';
import { backlog, exited, fleet, goal, GRACES, NEW, NOW, OLD, size, worker } from './fleet.fixture';
import { planFleet } from './plan-fleet';

const steps = (state) =>
  planFleet(state).map((action) => {
    if (action.kind === 'start') return `start ${action.placement ? 'side' : action.deploymentId}`;
    return 'workerId' in action ? `${action.kind} ${action.workerId}` : action.kind;
  });
const room = (memoryMib) => ({ cpuMillis: 100_000, memoryMib });
const alone = { artifactId: null, size: null, maxSharing: 1 };

describe('a rollout', () => {
  const rollout = (workers, more = {}) => fleet(2, 2, { rollingOut: NEW, workers, ...more });
  const [a, b] = [worker('a', OLD), worker('b', OLD, { runs: 1 })];

  it('replaces workers one at a time', () => {
    expect(steps(rollout([a, b]))).toEqual(['start dep_new']);
    expect(steps(rollout([a, b, worker('c', NEW, { status: 'starting' })]))).toEqual([]);
    expect(steps(rollout([a, b, worker('c', NEW)]))).toEqual(['drain a']);
    expect(steps(rollout([{ ...a, status: 'draining', runs: 1, stopAfter: NOW + 1 }, b, worker('c', NEW)]))).toEqual(
      [],
    );
    expect(steps(rollout([b, worker('c', NEW)]))).toEqual(['start dep_new']);
    expect(steps(rollout([b, worker('c', NEW), worker('d', NEW)]))).toEqual(['drain b']);
    expect(steps(rollout([worker('c', NEW), worker('d', NEW)]))).toEqual(['activate']);
  });

  it('drains with its own graces', () => {
    const graces = { drainGraceMs: 1, unsafeDrainGraceMs: 2 };
    expect(planFleet(rollout([a, b, worker('c', NEW)], { rollingOut: { ...NEW, graces } }))).toMatchObject([
      { graces },
    ]);
  });

  it('proves one worker even at min 0', () => {
    expect(steps(fleet(0, 2, { rollingOut: NEW }))).toEqual(['start dep_new']);
    expect(steps(fleet(0, 2, { rollingOut: NEW, workers: [worker('c', NEW)] }))).toEqual(['activate']);
  });

  it('makes up for a lost worker from the active deployment until the new one is proved', () => {
    expect(steps(rollout([a, worker('c', NEW, { status: 'starting' })]))).toEqual(['start dep_old']);
  });

  it('drops the unready worker of the deployment that it supersedes', () => {
    expect(steps(rollout([a, b, worker('c', goal('dep_between', 512), { status: 'starting' })]))).toEqual(['drain c']);
  });

  it("replaces a superseded deployment's workers before the active one's, which a failure goes back to", () => {
    expect(steps(rollout([a, b, worker('c', goal('dep_between', 512), { runs: 5 })]))).toEqual(['drain c']);
  });

  it('does not count on a worker that is leaving for its own condition', () => {
    const crowded = { crowdedSince: NOW - 9000, lastBusyAt: NOW - 9000 };
    expect(steps(rollout([a, b, worker('c', NEW, crowded)]))).toEqual(['drain c']);
    expect(steps(rollout([a, { ...b, holdsEndedRunSince: NOW - 9000 }, worker('c', NEW)]))).toEqual(['drain b']);
    expect(steps(fleet(1, 1, { rollingOut: NEW, workers: [worker('c', NEW, crowded)] }))).not.toContain('activate');
  });

  it('waits for room in the quota, and takes none from a worker that the quota counts', () => {
    expect(steps(rollout([a, b], { roomToRun: room(2047) }))).toEqual([]);
    expect(steps(rollout([a, b], { roomToRun: room(2048) }))).toEqual(['start dep_new']);
  });

  it("drains an abandoned deployment's larger worker when that fills the room which its replacement needs", () => {
    const workers = [worker('large', goal('dep_between', 4096))];
    expect(steps(fleet(1, 1, { rollingOut: NEW, workers, roomToRun: room(0) }))).toEqual(['drain large']);
    expect(steps(fleet(1, 1, { workers, roomToRun: room(0) }))).toEqual(['drain large']);
    expect(steps(fleet(1, 1, { workers, roomToRun: room(1024) }))).toEqual(['start dep_old']);
  });

  it.each([
    ['oom', 'STARTUP_OOM'],
    ['crashed', 'STARTUP_FAILED'],
  ] as const)('fails after three starts that end in %s, and leaves the old workers serving', (verdict, code) => {
    const deaths = (count) => ({ recentExits: Array(count).fill(exited(NEW, verdict)) });
    expect(steps(rollout([a, b], deaths(2)))).toEqual([]);
    expect(planFleet(rollout([a, b], deaths(3)))).toMatchObject([
      { kind: 'fail', error: { code, lastLogLines: ['last words'] } },
    ]);
  });

  it('fails once a worker has not become ready in time', () => {
    const late = worker('c', NEW, { status: 'starting', launchedAt: NOW - 60_000 });
    const [giveUp] = planFleet(rollout([a, b, late]));
    expect(giveUp).toMatchObject({ kind: 'give_up', workerId: 'c' });
    const recentExits = [exited(NEW, 'lost', {}, giveUp?.reason)];
    expect(planFleet(rollout([a, b], { recentExits }))).toMatchObject([{ error: { code: 'STARTUP_TIMED_OUT' } }]);
  });

  it.each([null, NOW - 1000])('gives a worker its full time after an outage of the api (up since %s)', (apiUpSince) => {
    const late = worker('c', NEW, { status: 'starting', launchedAt: NOW - 600_000 });
    expect(steps(rollout([a, b, late], { apiUpSince }))).toEqual([]);
  });

  it('is not failed by workers that died with runs', () => {
    const recentExits = Array(5).fill(exited(NEW, 'oom', { wasReady: true, runsAtExit: 1 }));
    expect(steps(rollout([a, b], { recentExits }))).toEqual(['start dep_new']);
  });
});

describe('a draining worker', () => {
  it.each([
    ['holds no run', { runs: 0, stopAfter: NOW + 1 }, ['stop a']],
    ['is within the short grace', { stopAfter: NOW + 1 }, []],
    ['is past the short grace', { stopAfter: NOW }, ['stop a']],
    ['has an unsafe call open past the short grace', { stopAfter: NOW, unsafeCalls: 1 }, []],
    ['is past the long grace', { stopAfter: NOW, killAfter: NOW, unsafeCalls: 1 }, ['stop a']],
    ['only hands its runs over', { stopAfter: null, killAfter: null }, []],
  ])('that %s', (_, more, expected) => {
    const draining = worker('a', OLD, { status: 'draining', runs: 1, killAfter: NOW + 1, ...more });
    expect(steps(fleet(1, 1, { workers: [draining, worker('b', OLD)] }))).toEqual(expected);
  });

  it('is given deadlines when the environment stops', () => {
    const workers = [worker('a', OLD, { status: 'draining', runs: 1 })];
    expect(planFleet(fleet(1, 1, { active: null, workers, backlog: [backlog(5)] }))).toMatchObject([
      { kind: 'drain', graces: GRACES },
    ]);
  });
});

describe('scaling', () => {
  it.each([
    [0, 0],
    [1, 1],
    [10, 1],
    [11, 2],
    [1000, 3],
  ])('gives %i queued runs %i workers between min 0 and max 3', (queued, workers) => {
    expect(steps(fleet(0, 3, { backlog: [backlog(queued)] }))).toEqual(Array(workers).fill('start dep_old'));
  });

  it('lets the last worker go only after it has been idle for a while', () => {
    const idleFor = (ms) => fleet(0, 1, { workers: [worker('a', OLD, { readyAt: 0, lastBusyAt: NOW - ms })] });
    expect(steps(idleFor(59_999))).toEqual([]);
    expect(steps(idleFor(60_000))).toEqual(['drain a']);
  });

  it('backs off after idle deaths, twice as long each time', () => {
    const thirdDeath = (agoMs) =>
      fleet(1, 1, { recentExits: Array(3).fill(exited(OLD, 'crashed', { exitedAt: NOW - agoMs })) });
    expect(steps(thirdDeath(999))).toEqual([]);
    expect(steps(thirdDeath(1000))).toEqual(['start dep_old']);
  });

  it('replaces at once a worker that died with runs', () => {
    const recentExits = [exited(OLD, 'oom', { wasReady: true, runsAtExit: 3 }), exited(OLD, 'crashed')];
    expect(steps(fleet(1, 1, { recentExits }))).toEqual(['start dep_old']);
  });
});

describe('side workers', () => {
  const main = worker('main', OLD);

  it('run old code at the present size', () => {
    const state = fleet(1, 1, { workers: [main], backlog: [backlog(1, { artifactId: 'art_0' })] });
    expect(planFleet(state)).toMatchObject([{ kind: 'start', artifactId: 'art_0', size: OLD.size }]);
  });

  it('rest for 10 s after a run has run out of memory alone, but only while ordinary runs are queued', () => {
    const afterDeath = (agoMs, ...ordinary) => {
      const death = { placement: alone, wasReady: true, runsAtExit: 1 };
      const recentExits = [exited(OLD, 'oom', { ...death, exitedAt: NOW - agoMs })];
      return planFleet(fleet(1, 1, { workers: [main], recentExits, backlog: [backlog(1, alone), ...ordinary] })).length;
    };
    expect([afterDeath(0), afterDeath(9999, backlog(1)), afterDeath(10_000, backlog(1))]).toEqual([1, 0, 1]);
  });

  it('leave ordinary runs a place, even at min 0', () => {
    expect(steps(fleet(0, 2, { backlog: [backlog(9, alone), backlog(9, { maxSharing: 2 })] }))).toEqual([
      'start side',
      'start side',
    ]);
  });

  describe('for suspects that have waited 10 s', () => {
    const mains = (count) => Array.from({ length: count }, (_, at) => worker(`main${at}`, OLD, { runs: 10 }));
    const busy = (min, workers, lane, more) =>
      steps(fleet(min, 7, { workers, backlog: [backlog(100), lane], ...more })).join();
    const suspects = (queued, waitedMs = 10_000) => backlog(queued, { ...alone, waitingSince: NOW - waitedMs });
    const starts = (main, side) => [...Array(main).fill('start dep_old'), ...Array(side).fill('start side')].join();

    it('get up to half of the places, however many ordinary runs are queued', () => {
      expect(busy(1, mains(3), suspects(6, 9999))).toBe(starts(4, 1));
      expect(busy(1, mains(3), suspects(1))).toBe(starts(4, 1));
      expect(busy(1, mains(3), suspects(2))).toBe(starts(3, 2));
      expect(busy(1, mains(3), suspects(6))).toBe(starts(1, 4));
      expect(busy(6, mains(3), suspects(6))).toBe(starts(3, 2));
    });

    it('take no busy main worker away', () => {
      expect(busy(1, mains(7), suspects(6))).toBe(starts(0, 1));
    });

    it('hold no place back while they rest', () => {
      const recentExits = [exited(OLD, 'oom', { placement: alone, wasReady: true, runsAtExit: 1 })];
      expect(busy(1, mains(3), suspects(6), { recentExits })).toBe(starts(4, 0));
    });

    it('go on beside a rollout', () => {
      const workers = [...mains(4), worker('new', NEW, { status: 'starting' })];
      expect(busy(1, workers, suspects(6), { rollingOut: NEW })).toBe(starts(0, 3));
    });
  });

  it('are fresh for each run that must be alone', () => {
    const used = worker('used', OLD, { placement: alone, lastBusyAt: NOW });
    expect(steps(fleet(1, 2, { workers: [main, used], backlog: [backlog(1, alone)] }))).toEqual([
      'drain used',
      'start side',
    ]);
  });

  it('give their place up, cutting nothing, to one that has waited 10 s', () => {
    const workers = [main, worker('side', OLD, { placement: alone, runs: 1, lastBusyAt: NOW })];
    const waited = (ms) => fleet(1, 1, { workers, backlog: [backlog(1, { maxSharing: 2, waitingSince: NOW - ms })] });
    expect(steps(waited(9999))).toEqual([]);
    expect(planFleet(waited(10_000))).toMatchObject([{ kind: 'drain', workerId: 'side', graces: null }]);
  });

  it('make way for a rollout at once, under its graces and one at a time', () => {
    const side = (id, more) => worker(id, OLD, { placement: alone, runs: 1, lastBusyAt: NOW, ...more });
    const rollingOut = { ...NEW, createdAt: NOW, graces: { drainGraceMs: 1, unsafeDrainGraceMs: 2 } };
    const plan = (max, sides, more) => planFleet(fleet(1, max, { rollingOut, workers: [main, ...sides], ...more }));
    const cut = (workerId) => [{ kind: 'drain', workerId, graces: rollingOut.graces }];
    expect(plan(1, [side('a')])).toMatchObject(cut('a'));
    expect(plan(1, [side('a', { status: 'draining' })])).toMatchObject(cut('a'));
    expect(plan(2, [side('a', { unsafeCalls: 1 }), side('b')])).toMatchObject(cut('b'));
    expect(plan(2, [side('a')], { roomToRun: room(0) })).toMatchObject(cut('a'));
    expect(plan(2, [side('a'), side('b', { status: 'draining', stopAfter: NOW + 1, killAfter: NOW + 1 })])).toEqual([]);
    expect(plan(2, [side('a')])).toMatchObject([{ kind: 'start', placement: null }]);
    // The place that has come free is the rollout's, however long a lane has waited.
    expect(plan(1, [], { backlog: [backlog(1, { ...alone, waitingSince: 0 })] })).toMatchObject([{ placement: null }]);
  });

  it('fail a rollout that has waited an hour for room in the quota', () => {
    const busy = worker('side', OLD, { placement: alone, runs: 1, status: 'draining' });
    const waited = (ms, more) => planFleet(fleet(1, 1, { rollingOut: { ...NEW, createdAt: NOW - ms }, ...more }));
    const failure = (cause) => [{ error: { code: 'ROLLOUT_TIMED_OUT', message: expect.stringContaining(cause) } }];
    expect(waited(3_599_999, { workers: [main], roomToRun: room(0) })).toEqual([]);
    expect(waited(3_600_000, { workers: [main], roomToRun: room(0) })).toMatchObject(failure('quota'));
    // A grace is a deadline of its own, and a free place is taken however late it comes.
    expect(waited(3_600_000, { workers: [main, { ...busy, stopAfter: NOW + 1, killAfter: NOW + 1 }] })).toEqual([]);
    expect(waited(3_600_000, { workers: [main] })).toMatchObject([{ kind: 'start' }]);
  });

  it('serve the longest waiter first', () => {
    const lanes = [backlog(1, alone), backlog(1, { maxSharing: 2, waitingSince: NOW - 1 })];
    expect(planFleet(fleet(1, 1, { workers: [main], backlog: lanes }))).toMatchObject([
      { placement: { maxSharing: 2 } },
    ]);
  });

  it('reserve what they take above the size, and escalation is skipped without that room', () => {
    const lanes = [backlog(1, { ...alone, size: size(4096), escalated: true })];
    const withRoom = (memoryMib) => fleet(1, 1, { workers: [main], backlog: lanes, roomToReserve: room(memoryMib) });
    expect(planFleet(withRoom(3072))).toMatchObject([{ reservation: { cpuMillis: 0, memoryMib: 3072 } }]);
    expect(steps(withRoom(3071))).toEqual(['skip_escalation']);
  });
});
