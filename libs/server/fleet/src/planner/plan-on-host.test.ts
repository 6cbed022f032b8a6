import { expect, test } from 'vitest';
import { backlog, fleet, NEW, NOW, OLD, worker } from './fleet.fixture';
import { HELD_BACK_ROLLOUT_MS, planOnHost } from './plan-on-host';

const PARKED = [{ id: 'p', deploymentId: OLD.id }];
const plan = (state, host) =>
  planOnHost(fleet(1, 1, state), { isLow: false, parkAfterMs: 10_000, parked: [], heldBackSince: null, ...host });
const kinds = (state, host) => plan(state, host).actions.map(({ kind }) => kind);

test.each([
  ['an idle worker is parked under pressure', { workers: [worker('a', OLD)] }, { isLow: true }, ['park']],
  ['but not without it', { workers: [worker('a', OLD)] }, {}, []],
  ['nor one with a run', { workers: [worker('a', OLD, { runs: 1 })] }, { isLow: true }, []],
  ['nor one that had a run lately', { workers: [worker('a', OLD, { lastBusyAt: NOW - 9999 })] }, { isLow: true }, []],
  ['a parked worker counts toward the minimum', { workers: [] }, { parked: PARKED }, []],
  ['a run wakes it', { workers: [], backlog: [backlog(1)] }, { parked: PARKED }, ['start']],
  ['its successor releases it', { workers: [worker('a', OLD)] }, { parked: PARKED }, ['unpark']],
  ['so does a stop', { workers: [], active: null }, { parked: PARKED }, ['unpark']],
  ['and another deployment', { workers: [], active: NEW }, { parked: PARKED }, ['unpark', 'start']],
])('%s', (_, state, host, expected) => {
  expect(kinds(state, host)).toEqual(expected);
});

test('no worker starts near the limit, and a rollout that waits too long fails', () => {
  const state = { workers: [], active: null, rollingOut: { ...NEW, createdAt: 0 } };
  const since = NOW - HELD_BACK_ROLLOUT_MS;
  expect(plan(state, { isLow: true, heldBackSince: since + 1 })).toEqual({ actions: [], isHeldBack: true });
  expect(plan(state, { isLow: true, heldBackSince: since }).actions).toMatchObject([
    { kind: 'fail', error: { code: 'HOST_MEMORY_LOW' } },
  ]);
});
