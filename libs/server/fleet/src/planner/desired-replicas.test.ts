import { expect, test } from 'vitest';
import { desiredReplicas } from './desired-replicas';
import { backlog, fleet, goal, NOW, OLD, size, worker } from './fleet.fixture';

// The fixture's concurrency is 10.
test.each([
  { min: 0, max: 5, running: 0, queued: 0, desired: 0 },
  { min: 2, max: 5, running: 0, queued: 0, desired: 2 },
  { min: 0, max: 5, running: 0, queued: 1, desired: 1 },
  { min: 1, max: 5, running: 10, queued: 0, desired: 1 },
  { min: 1, max: 5, running: 10, queued: 1, desired: 2 },
  { min: 1, max: 5, running: 10, queued: 1000, desired: 5 },
])('$running running and $queued queued runs need $desired of $min to $max workers', (row) => {
  const load = { workers: [worker('a', OLD, { runs: row.running })], backlog: [backlog(row.queued)] };
  expect(desiredReplicas(fleet(row.min, row.max, load))).toBe(row.desired);
});

test('a worker that is short of memory counts as full only while runs are queued', () => {
  const workers = ['a', 'b'].map((id) => worker(id, OLD, { runs: 1, crowdedSince: NOW }));
  expect(desiredReplicas(fleet(0, 5, { workers }))).toBe(1);
  expect(desiredReplicas(fleet(0, 5, { workers, backlog: [backlog(1)] }))).toBe(3);
});

test('queued runs are counted by the places that a worker whose memory is full really has', () => {
  const full = worker('a', OLD, { runs: 2, isPassingOver: true });
  const desiredFor = (queued) => desiredReplicas(fleet(0, 9, { workers: [full], backlog: [backlog(queued)] }));
  expect([0, 1, 2, 3, 7].map(desiredFor)).toEqual([1, 2, 2, 3, 5]);
});

test('the runs of draining workers and of side workers are not counted', () => {
  const placement = { artifactId: null, size: size(4096), maxSharing: null };
  const workers = [worker('a', OLD, { runs: 10, status: 'draining' }), worker('b', OLD, { runs: 10, placement })];
  expect(desiredReplicas(fleet(0, 5, { workers }))).toBe(0);
});

test('queued runs count only if a main worker can serve them, which in a rollout may run either artifact', () => {
  const rollingOut = goal('dep_next', 1024, 'art_2');
  const desiredFor = (placement) => desiredReplicas(fleet(0, 5, { rollingOut, backlog: [backlog(1, placement)] }));
  expect([{ artifactId: 'art_1' }, { artifactId: 'art_2' }].map(desiredFor)).toEqual([1, 1]);
  expect([{ artifactId: 'art_0' }, { size: size(4096) }, { maxSharing: 1 }].map(desiredFor)).toEqual([0, 0, 0]);
});
