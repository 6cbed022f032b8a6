import { expect, test } from 'vitest';
import { historyOf } from './step-history';

test.each([
  [{ attempt: 3 }, ''],
  [{ attempt: 1 }, 'replayed 2 times, not run again'],
  [{ attempt: 2, interruptions: 1 }, 'cut off once, and repeated; replayed once, not run again'],
  [{ attempt: 3, interruptions: 1, status: 'abandoned' }, 'cut off once'],
  [{ attempt: 3, interruptions: 3, status: 'abandoned' }, 'cut off 3 times, and repeated'],
  [{ attempt: 1, interruptions: 1, status: 'unknown_outcome' }, 'cut off and not repeated: it may have taken effect'],
  [{ attempt: 1, interruptions: 1, settledBy: 'check' }, 'cut off, then confirmed by its check'],
  [{ attempt: 0 }, 'kept from the run before'],
  [{ attempt: 0, status: 'unknown_outcome' }, 'cut off in the run before: it may have taken effect'],
  [{ attempt: 0, status: 'held' }, 'cut off in the run before: it may have taken effect'],
])('in a run of three attempts, %j reads "%s"', (step, history) => {
  expect(historyOf({ status: 'completed', interruptions: 0, settledBy: 'worker', ...step }, 3)).toBe(history);
});
