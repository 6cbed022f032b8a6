// Runs share a process. This turns what would end the process into a fault of the one run whose code did it.
import childProcess, { type ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { syncBuiltinESMExports } from 'node:module';
import { summarize } from '../execution/error-record.js';
import { type Owner, ownership } from '../execution/ownership.js';
import { exitProcess, guardExits, ProcessExit } from './exits.js';

/** A worker that lives in this process. */
export interface Guarded {
  readonly hasRuns: boolean;
  /** Hands the runs over, and then fails with the error. */
  failAfterDrain(error: unknown): void;
}

export const guardedWorkers = new Set<Guarded>();
let isInstalled = false;

/** Installs the guard for the life of the process, since a run's timers can fire long after the run has ended. */
export function guardProcess(): void {
  if (isInstalled) return;
  isInstalled = true;
  guardExits();
  // Node raises an unhandled rejection here too, unless the program listens for those or has switched that off.
  process.on('uncaughtException', onStrayError);
  subscribe('child_process', (message) =>
    ownership.getStore()?.step?.adopt((message as { process: ChildProcess }).process),
  );
  // Node does not announce the children of these blocking calls, although one may leave a job running in the
  // background.
  for (const name of ['execSync', 'execFileSync', 'spawnSync'] as const) {
    childProcess[name] = new Proxy(childProcess[name], {
      apply(original, self, args): unknown {
        const call = (): unknown => Reflect.apply(original, self, args);
        const step = ownership.getStore()?.step;
        return step ? step.adoptStartedBy(call) : call();
      },
    }) as never;
  }
  // Without this, `import { exit } from 'node:process'` would keep the original.
  syncBuiltinESMExports();
}

function onStrayError(error: unknown, origin: NodeJS.UncaughtExceptionOrigin): void {
  if (error instanceof ProcessExit) return;
  const owner = ownership.getStore();
  // With a listener of its own, the program has decided what such an error means.
  if (process.listenerCount('uncaughtException') > 1)
    return owner?.execution.warn(`${headline(owner, origin)}: ${summarize(error).message}`);
  if (owner === undefined) return onOwnerlessError(error);

  const { execution, step } = owner;
  console.error(`berthage: ${execution.attempt.runId}: ${headline(owner, origin)}:`, error);
  // A finished step may have opened a client that all the runs use, so the error need not be this run's.
  if (step?.isSettled) execution.warn(`${headline(owner, origin)}: ${summarize(error).message}`);
  // What an aborted step leaves behind is no longer the run's work, and often fails because of the abort itself.
  else if (!step?.wasAborted) execution.failByStrayError(headline(owner, origin), error);
  // An exception has cut a callback short, perhaps in a library that all the runs use, so the worker is replaced. A
  // rejection cuts nothing short.
  if (origin === 'uncaughtException') execution.retireHost();
}

function onOwnerlessError(error: unknown): void {
  if ([...guardedWorkers].some(({ hasRuns }) => hasRuns)) {
    console.error('berthage: this error belongs to no run, so the worker hands its runs over and ends:', error);
    for (const worker of guardedWorkers) worker.failAfterDrain(error);
  } else {
    // There is no run to protect, so the process ends as it would without the SDK.
    console.error(error);
    exitProcess(1);
  }
}

function headline({ step }: Owner, origin: NodeJS.UncaughtExceptionOrigin): string {
  const place = step ? `the ${step.header.kind} ${step.header.name}` : 'the workflow';
  return origin === 'unhandledRejection'
    ? `A promise that ${place} did not await was rejected`
    : `A callback of ${place} threw`;
}
