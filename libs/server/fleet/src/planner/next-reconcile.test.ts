import { expect, test } from 'vitest';
import { backlog, exited, fleet, NEW, NOW, OLD, worker } from './fleet.fixture';
import { FAST_POLL_MS, nextReconcileAt, SLOW_POLL_MS } from './next-reconcile';
import { planFleet } from './plan-fleet';

const nextAt = (state, host = {}) => nextReconcileAt(state, { parked: [], heldBackSince: null, ...host });
const withWorker = (more, min = 1, max = 1) => fleet(min, max, { workers: [worker('a', OLD, more)] });

test('an environment at rest asks for no reconcile', () => {
  expect(nextAt(withWorker({ runs: 3, lastBusyAt: NOW }))).toBeNull();
  expect(nextAt(fleet(0, 3))).toBeNull();
  expect(nextAt(fleet(1, 1), { parked: [{ id: 'a', deploymentId: OLD.id }] })).toBeNull();
  expect(nextAt(fleet(1, 1, { active: null, backlog: [backlog(5)] }))).toBeNull();
});

test.each([
  ['give_up', withWorker({ status: 'starting' })],
  ['stop', withWorker({ status: 'draining', runs: 1, stopAfter: NOW + 100, killAfter: NOW + 9000 }, 0)],
  ['stop', withWorker({ status: 'draining', runs: 1, unsafeCalls: 1, stopAfter: NOW - 1, killAfter: NOW + 100 }, 0)],
  ['drain', withWorker({ runs: 1, holdsEndedRunSince: NOW })],
  ['drain', withWorker({ readyAt: NOW - 59_000 }, 0)],
  ['drain', withWorker({ readyAt: NOW - 90_000, lastBusyAt: NOW - 59_000 }, 0)],
  ['start', fleet(1, 1, { recentExits: [exited(OLD, 'crashed'), exited(OLD, 'crashed')] })],
])('a reconcile is asked for at the very time when a %s falls due (%#)', (kind, state) => {
  const kindsAt = (now) => planFleet({ ...state, now }).map((action) => action.kind);
  expect(kindsAt(nextAt(state) - 1)).not.toContain(kind);
  expect(kindsAt(nextAt(state))).toContain(kind);
});

test.each([
  ['a rollout', { ...withWorker({}), rollingOut: NEW }, FAST_POLL_MS],
  [
    'a rollout whose worker is starting',
    fleet(1, 1, { rollingOut: NEW, workers: [worker('a', NEW, { status: 'starting', launchedAt: NOW })] }),
    SLOW_POLL_MS,
  ],
  ['a drain with no grace', withWorker({ status: 'draining', runs: 1 }), FAST_POLL_MS],
  ['a launch', withWorker({ status: 'starting', launchedAt: null }), FAST_POLL_MS],
  ['a worker that is short of memory', withWorker({ crowdedSince: NOW }), FAST_POLL_MS],
  ['a burst of runs that may need more workers', withWorker({ lastBusyAt: NOW - 10 }, 1, 3), FAST_POLL_MS],
  ['a new backlog', { ...withWorker({}), backlog: [backlog(1)] }, FAST_POLL_MS],
  ['an old backlog', { ...withWorker({}), backlog: [backlog(1, { waitingSince: 0 })] }, SLOW_POLL_MS],
  ['a missing worker', fleet(1, 1), SLOW_POLL_MS],
  ['a busy worker above the minimum', withWorker({ runs: 1, readyAt: 0, lastBusyAt: 0 }, 0), SLOW_POLL_MS],
])('%s is polled', (_what, state, everyMs) => {
  expect(nextAt(state)).toBe(NOW + everyMs);
});
