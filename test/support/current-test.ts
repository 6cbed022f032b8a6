import { AsyncLocalStorage } from 'node:async_hooks';
import { onTestFinished as onLatestTestFinished } from 'vitest';

export const currentTest = new AsyncLocalStorage();

/** Vitest's own export goes by the test that started last, which is the wrong one when tests run concurrently. */
export function onTestFinished(cleanUp) {
  (currentTest.getStore()?.onTestFinished ?? onLatestTestFinished)(cleanUp);
}
