import { SPARE } from '@berthage/workers';
import { expect, it } from 'vitest';
import { backlog, exited, fleet, NEW, NOW, OLD, size, worker } from './fleet.fixture';
import { nextReconcileAt } from './next-reconcile';
import { planFleet } from './plan-fleet';
import { planOnHost } from './plan-on-host';
import { expectsAnotherKill } from './plan-spare-worker';

const HOST = { isLow: false, parkAfterMs: 3_600_000, parked: [], heldBackSince: null };
const MAIN = worker('wrk_main', OLD);
const THE_SPARE = worker('wrk_spare', OLD, { placement: SPARE });
const LEAVES = [{ kind: 'drain', workerId: 'wrk_spare', graces: { drainGraceMs: 0, unsafeDrainGraceMs: 0 } }];

function withSpare(min, max, more) {
  const state = fleet(min, max, more);
  return { ...state, settings: { ...state.settings, spareWorker: true } };
}
const plan = (state, host) => planOnHost(state, { ...HOST, ...host }).actions;

it('starts a spare once the other workers are ready, and then neither acts nor polls', () => {
  expect(plan(withSpare(1, 1, { workers: [{ ...MAIN, status: 'starting' }] }))).toEqual([]);
  expect(plan(withSpare(1, 1, { workers: [MAIN] }))).toMatchObject([{ kind: 'start', placement: SPARE }]);
  const settled = withSpare(1, 1, { workers: [MAIN, THE_SPARE] });
  expect([plan(settled), nextReconcileAt(settled, HOST)]).toEqual([[], null]);
});

it('expects another kill after one that runs shared, for 30 s and while ordinary runs are queued or fill a worker', () => {
  const kill = (more) => exited(OLD, 'oom', { wasReady: true, runsAtExit: 2, ...more });
  const expects = (exit, queued = backlog(1)) =>
    expectsAnotherKill(fleet(1, 1, { recentExits: [exit], backlog: [queued] }));
  const holding = (runs) => expectsAnotherKill(fleet(1, 1, { recentExits: [kill()], workers: [{ ...MAIN, runs }] }));
  expect([holding(9), holding(10)]).toEqual([false, true]);
  expect(expects(kill({ exitedAt: NOW - 29_999 }))).toBe(true);
  expect([
    expects(kill({ exitedAt: NOW - 30_000 })),
    expects(kill({ runsAtExit: 1 })),
    expects(exited(OLD, 'crashed', { wasReady: true, runsAtExit: 2 })),
    expects(kill(), backlog(1, { maxSharing: 1 })),
  ]).toEqual([false, false, false, false]);
});

it('keeps an unasked spare from runs that keep dying alone, unless they have a place of their own', () => {
  const alone = { artifactId: null, size: null, maxSharing: 1 };
  const loneKill = exited(OLD, 'oom', { placement: alone, wasReady: true, runsAtExit: 1, exitedAt: NOW - 10_000 });
  const state = { workers: [MAIN, THE_SPARE], backlog: [backlog(1, alone)], recentExits: [loneKill] };
  const kinds = (max, more) => plan(withSpare(1, max, { ...state, ...more })).map(({ kind }) => kind);
  expect(kinds(1, { isSpareUnasked: true })).toEqual([]);
  expect(kinds(1, { isSpareUnasked: true, recentExits: [] })).toEqual(['assign_spare']);
  expect(kinds(2, { isSpareUnasked: true })).toEqual(['assign_spare']);
  expect(kinds(1)).toEqual(['assign_spare']);
});

it('starts none past the quota, or straight after one has died', () => {
  expect(plan(withSpare(1, 1, { workers: [MAIN], roomToRun: size(512) }))).toEqual([]);
  const recentExits = [exited(OLD, 'crashed', { placement: SPARE })];
  expect(plan(withSpare(1, 1, { workers: [MAIN], recentExits }))).toEqual([]);
});

it('gives the spare to the runs that wait, and to ordinary ones first', () => {
  const alone = backlog(1, { maxSharing: 1 });
  expect(plan(withSpare(1, 1, { workers: [THE_SPARE], backlog: [alone] }))).toMatchObject([
    { kind: 'start', placement: null },
    { kind: 'assign_spare', placement: { maxSharing: 1 } },
  ]);
  expect(plan(withSpare(1, 1, { workers: [THE_SPARE], backlog: [alone, backlog(9)] }))).toMatchObject([
    { kind: 'assign_spare', placement: null },
    { kind: 'start', placement: { maxSharing: 1 } },
  ]);
});

it('keeps the spare while a worker of another kind has a place of its own', () => {
  const state = withSpare(1, 2, { workers: [MAIN, THE_SPARE], backlog: [backlog(1, { size: size(4096) })] });
  expect(plan(state)).toMatchObject([{ kind: 'start', size: { memoryMib: 4096 } }]);
});

it.each([
  ['a rollout begins', withSpare(1, 1, { workers: [MAIN, THE_SPARE], rollingOut: NEW })],
  [
    'a larger worker needs its place',
    withSpare(1, 1, { workers: [MAIN, THE_SPARE], backlog: [backlog(1, { size: size(4096) })] }),
  ],
  [
    'older code needs its place',
    withSpare(1, 1, { workers: [MAIN, THE_SPARE], backlog: [backlog(1, { artifactId: 'art_0' })] }),
  ],
  ['the environment has scaled to zero', withSpare(0, 1, { workers: [THE_SPARE] })],
  ['the environment is stopped', withSpare(1, 1, { workers: [THE_SPARE], active: null })],
  ['it is switched off', fleet(1, 1, { workers: [MAIN, THE_SPARE] })],
  ['the host is short of memory', withSpare(1, 1, { workers: [MAIN, THE_SPARE] }), { isLow: true }],
])('drains the spare at once when %s', (_, state, host) => {
  expect(plan(state, host)).toMatchObject(LEAVES);
});

it('gives the places of idle main workers that are not needed to runs that wait for side workers', () => {
  const young = { readyAt: NOW - 1000 };
  const mains = ['wrk_1', 'wrk_2', 'wrk_3'].map((id) => worker(id, OLD, young));
  const side = worker('wrk_side', OLD, { ...young, placement: { ...SPARE, maxSharing: 1 }, runs: 1, lastBusyAt: NOW });
  const state = fleet(1, 3, { workers: [...mains, side], backlog: [backlog(12, { maxSharing: 1 })] });
  expect(planFleet(state)).toMatchObject([
    { kind: 'drain', workerId: 'wrk_1', graces: null },
    { kind: 'drain', workerId: 'wrk_2', graces: null },
  ]);
  expect(planFleet({ ...state, settings: { ...state.settings, minReplicas: 3 } })).toEqual([]);
});
