import { judgeOwnDrain } from '@berthage/recovery';
import { expect, test } from 'vitest';
import { exited, fleet, GRACES, NEW, NOW, OLD, worker } from './fleet.fixture';
import { planFleet } from './plan-fleet';

const leaving = worker('a', OLD, { status: 'draining', runs: 2, killAfter: NOW + 1 });
const judged = (work, stopRequested = false) =>
  judgeOwnDrain(
    exited(OLD, 'planned').exit,
    { didWork: true, heldRuns: 0, holdsStartedRun: false, holdsRunLeftBefore: false, ...work },
    stopRequested,
  );

test('a worker that drains itself is replaced while it still holds runs, if the quota has room', () => {
  expect(planFleet(fleet(1, 1, { workers: [leaving] }))).toMatchObject([{ kind: 'start' }]);
  expect(planFleet(fleet(1, 1, { workers: [leaving], roomToRun: { cpuMillis: 0, memoryMib: 0 } }))).toEqual([]);
});

test('a rollout gives it the short grace', () => {
  expect(planFleet(fleet(1, 1, { workers: [leaving, worker('b', OLD)], rollingOut: NEW }))).toMatchObject([
    { kind: 'drain', workerId: 'a', graces: GRACES },
  ]);
});

test('its replacement waits only if it had done no work', () => {
  const after = (work) =>
    fleet(1, 1, { recentExits: [exited(OLD, 'planned', { wasReady: true, exit: judged(work) })] });
  expect(planFleet(after({ didWork: true }))).toMatchObject([{ kind: 'start' }]);
  expect(planFleet(after({ didWork: false }))).toEqual([]);
});

test('at the end of its grace several runs become suspects, and a single one is not blamed', () => {
  expect([2, 1].map((heldRuns) => judged({ heldRuns, holdsStartedRun: true }, true).verdict)).toEqual([
    'crashed',
    'planned',
  ]);
});
