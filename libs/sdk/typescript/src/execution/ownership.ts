import { AsyncLocalStorage } from 'node:async_hooks';
import type { Execution } from './execution.js';
import type { Step } from './step.js';

/** The attempt, and the step if there is one, that started the code which is running: its timers and callbacks too. */
export interface Owner {
  execution: Execution;
  step?: Step;
}

export const ownership = new AsyncLocalStorage<Owner>();

/** Runs the owner's code, and tells the meter of memory, which otherwise hears only of callbacks. */
export function runAs<Result>(owner: Owner, work: () => Result): Result {
  const { memory } = owner.execution;
  memory?.enter(owner);
  try {
    return ownership.run(owner, work);
  } finally {
    memory?.leave();
  }
}
