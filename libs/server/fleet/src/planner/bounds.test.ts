import { SPARE } from '@berthage/workers';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { brokenBound } from './bounds.fixture';
import { backlog, exited, fleet, goal, NEW, NOW, OLD, size, worker } from './fleet.fixture';
import { planFleet } from './plan-fleet';
import { planWithSpareWorker } from './plan-spare-worker';

const SEEDED = { seed: 1, numRuns: 4000 };
const deployment = fc.constantFrom(OLD, NEW, goal('dep_abandoned', 4096, 'art_2'));
const past = fc.constantFrom(NOW, NOW - 4000, NOW - 20_000, NOW - 90_000);
const rarely = (value) => fc.oneof({ arbitrary: fc.constant(null), weight: 4 }, { arbitrary: value, weight: 1 });
const placement = fc.record({
  artifactId: fc.constantFrom(null, null, 'art_1', 'art_0'),
  size: fc.constantFrom(null, null, size(4096)),
  maxSharing: fc.constantFrom(null, null, 1, 3),
});
const room = fc.record({
  cpuMillis: fc.constantFrom(0, 1000, 99_000, 99_000),
  memoryMib: fc.constantFrom(0, 2048, 5000, 99_000),
});

const anyWorker = fc
  .record({
    of: deployment,
    placement: rarely(placement),
    status: fc.constantFrom('starting', 'ready', 'ready', 'ready', 'draining'),
    since: past,
    runs: fc.constantFrom(0, 1, 10),
    unsafeCalls: fc.nat(1),
    stopAfter: fc.constantFrom(null, NOW + 1, NOW, NOW - 10_000),
    crowdedSince: rarely(past),
    holdsEndedRunSince: rarely(past),
  })
  .map(({ of, placement, status, since, runs, unsafeCalls, stopAfter, crowdedSince, holdsEndedRunSince }) => {
    const common = { placement, status, createdAt: since, launchedAt: since };
    if (status === 'starting') return worker('', of, common);
    return worker('', of, {
      ...common,
      ...(runs > 0 && { runs, unsafeCalls, holdsEndedRunSince }),
      ...(status === 'draining' && stopAfter !== null && { stopAfter, killAfter: stopAfter + 5000 }),
      readyAt: since,
      lastBusyAt: since,
      crowdedSince,
    });
  });

/** Also states that the planner would not bring about itself, as after a scale-down or a restart. */
const anyFleet = fc
  .record({
    min: fc.nat(3),
    max: fc.integer({ min: 1, max: 4 }),
    active: fc.constantFrom(OLD, OLD, OLD, null),
    rollingOut: fc.constantFrom(NEW, null),
    workers: fc.array(anyWorker, { maxLength: 6 }),
    lanes: fc.array(fc.tuple(fc.integer({ min: 1, max: 40 }), placement, past), { maxLength: 4 }),
    deaths: fc.array(fc.tuple(deployment, past), { maxLength: 3 }),
    roomToRun: room,
    roomToReserve: room,
  })
  .map(({ min, max, workers, lanes, deaths, ...rest }) =>
    fleet(Math.min(min, max), max, {
      ...rest,
      workers: workers.map((one, at) => ({ ...one, id: `wrk_${at}` })),
      backlog: lanes.map(([queued, lane, waitingSince]) =>
        backlog(queued, { ...lane, waitingSince, escalated: lane.size !== null }),
      ),
      recentExits: deaths.map(([of, exitedAt]) => exited(of, 'crashed', { exitedAt })),
    }),
  );

it('keeps within its places, the quota and the graces, and drains no worker that is still needed', () => {
  fc.assert(
    fc.property(anyFleet, (state) => {
      expect(brokenBound(state, planFleet(state))).toBeUndefined();
    }),
    SEEDED,
  );
});

it('keeps the same bounds with a spare worker, whether or not it has one yet', () => {
  const spare = fc.option(fc.tuple(deployment, fc.constantFrom('starting', 'ready', 'ready', 'draining')));
  fc.assert(
    fc.property(anyFleet, spare, (without, has) => {
      const spares = has ? [worker('wrk_spare', has[0], { placement: SPARE, status: has[1] })] : [];
      const settings = { ...without.settings, spareWorker: true };
      const state = { ...without, settings, workers: [...without.workers, ...spares] };
      expect(brokenBound(state, planWithSpareWorker(state))).toBeUndefined();
    }),
    SEEDED,
  );
});

it('leaves the state that it is given untouched', () => {
  fc.assert(
    fc.property(anyFleet, (state) => {
      const before = JSON.stringify(state);
      planFleet(state);
      expect(JSON.stringify(state)).toBe(before);
    }),
    { ...SEEDED, numRuns: 500 },
  );
});
