import { AsyncLocalStorage } from 'node:async_hooks';
import type { Execution } from './execution.js';
import type { Step } from './step.js';

/** The attempt, and the step if there is one, that started the code which is running: its timers and callbacks too. */
export interface Owner {
  execution: Execution;
  step?: Step;
}

export const ownership = new AsyncLocalStorage<Owner>();
