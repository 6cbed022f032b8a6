import { expect, test } from 'vitest';
import { fleet, NOW, OLD, worker } from './fleet.fixture';
import { planEndings } from './plan-endings';

test.each([
  [true, 'has just lost its last run', {}],
  [true, 'has been idle for 3 s', { stopRequestedAt: NOW - 3000 }],
  [false, 'has been idle for the short grace', { stopRequestedAt: NOW - 5000 }],
  [true, "is within its rollout's longer grace", { stopRequestedAt: NOW - 5000, stopAfter: NOW + 1 }],
  [false, 'has been idle for 30 s, whatever the grace', { stopRequestedAt: NOW - 30_000, stopAfter: NOW + 1 }],
  [false, 'is past the long grace', { killAfter: NOW }],
  [false, 'never served', { readyAt: null }],
])('time to clean up is %s for a draining worker that %s', (isCleaningUp, _, more) => {
  const workers = [worker('a', OLD, { status: 'draining', ...more })];
  expect(planEndings(fleet(1, 1, { workers }))).toMatchObject([{ kind: 'stop', isCleaningUp }]);
});
