import { describe, expect, test } from 'vitest';
import { planHosted } from './plan-hosted';

const NOW = 1_000_000;
const ago = (ms) => NOW - ms;
const worker = (fields) => ({
  ...{
    id: 'w',
    status: 'ready',
    createdAt: ago(1000),
    readyAt: ago(900),
    lastBusyAt: ago(800),
    runs: 1,
    unsafeCalls: 0,
  },
  ...{ stopAfter: null, killAfter: null, holdsEndedRunSince: null, ...fields },
});
const starting = worker({ status: 'starting', readyAt: null, lastBusyAt: null, runs: 0 });
const failed = (...msAgo) => msAgo.map((ms) => ({ exitedAt: ago(ms), wasReady: false }));

const plan = (workers, endpoint) =>
  planHosted({
    now: NOW,
    timing: { readyTimeoutMs: 60_000, cancelGraceMs: 5000 },
    settings: { concurrency: 4, drainGraceMs: 5000, unsafeDrainGraceMs: 300_000 },
    workers,
    endpoint: endpoint ? { timeoutMs: 100_000, queued: 0, recentExits: [], ...endpoint } : null,
  });

test.each([
  ['is left alone however old', { createdAt: 0 }, null, []],
  ['is given up if it never registers', { ...starting, createdAt: ago(60_000) }, null, ['give_up']],
  ['may leave by itself within the short grace', { status: 'draining', runs: 0, stopAfter: NOW + 1 }, null, []],
  ['is stopped after the short grace', { status: 'draining', stopAfter: NOW }, null, ['stop']],
  ['keeps an unsafe call past it', { status: 'draining', stopAfter: NOW, unsafeCalls: 1 }, null, []],
  ['but not past the long one', { status: 'draining', stopAfter: NOW, killAfter: NOW, unsafeCalls: 1 }, null, ['stop']],
  ['is drained if it keeps a cancelled run', { holdsEndedRunSince: ago(5000) }, null, ['drain']],
  ['goes on early in its call', { createdAt: ago(79_999) }, {}, []],
  ['hands over late in its call', { createdAt: ago(80_000) }, {}, ['drain']],
  ['is given up at its timeout', { status: 'draining', createdAt: ago(100_000) }, {}, ['give_up']],
])('a worker %s', (_, fields, endpoint, kinds) => {
  expect(plan([worker(fields)], endpoint).endings.map(({ kind }) => kind)).toEqual(kinds);
});

describe('the endpoint is called', () => {
  test.each([
    ['once for each queued run', [], { queued: 3 }, 3],
    ['not again for a run that a call is on its way to', [starting], { queued: 3 }, 2],
    ['up to the concurrency', [worker()], { queued: 9 }, 3],
    ['not at once after a failure', [], { queued: 9, recentExits: failed(249) }, 0],
    ['once, soon after many failed together', [], { queued: 9, recentExits: failed(250, 251, 252, 253) }, 1],
    ['not while a probe is out', [starting], { queued: 9, recentExits: failed(5000) }, 0],
    ['later the longer it has failed', [], { queued: 9, recentExits: failed(3999, 7999) }, 0],
    ['at least every 30 s', [], { queued: 9, recentExits: failed(30_000, 290_000) }, 1],
    ['in full once a probe gets through', [worker()], { queued: 9, recentExits: failed(2000, 9000) }, 3],
    [
      'at once after a death in mid-run',
      [],
      { queued: 2, recentExits: [{ exitedAt: NOW, wasReady: true }, ...failed(9)] },
      2,
    ],
  ])('%s', (_, workers, endpoint, calls) => {
    expect(plan(workers, endpoint).calls).toBe(calls);
  });
});
