import { AsyncLocalStorage } from 'node:async_hooks';
import type { Execution } from './execution.js';
import type { Step } from './step.js';

/** The attempt, and the step if there is one, that started the code which is running: its timers and callbacks too. */
export interface Owner {
  execution: Execution;
  step?: Step;
}

export const ownership = new AsyncLocalStorage<Owner>();

/** Runs code as this owner's, and tells the memory meter, which would otherwise notice only when a callback begins. */
export function runAs<Result>(owner: Owner, work: () => Result): Result {
  const { memory } = owner.execution;
  memory?.enter(owner);
  try {
    return ownership.run(owner, work);
  } finally {
    memory?.leave();
  }
}
