// The calls with which one run would end the whole process. Each is put off until the other runs have left.
import { constants } from 'node:os';
import { ownership } from '../execution/ownership.js';

/**
 * These signals are sent at once, because they end no process. SIGKILL does, but is left alone so that anyone can try a
 * real kill.
 */
const NOT_PUT_OFF = /^SIG(KILL|CHLD|CONT|URG|WINCH|PIPE|USR1|STOP|TSTP|TTIN|TTOU)$/;

/** An exception inside a listener of `uncaughtException` ends the process at once. */
let isInListener = false;

/** Unwinds the code that made the call, which does not expect it to return. */
export class ProcessExit extends Error {
  override readonly name = 'ProcessExit';
}

/** Makes the call that was put off. After a drain it is given a code to use in the place of 0. */
export type EndProcess = (codeForZero: number) => unknown;

export function guardExits(): void {
  process.on('uncaughtExceptionMonitor', () => {
    isInListener = true;
    process.nextTick(() => (isInListener = false));
  });
  const [exit, abort, kill] = [process.exit.bind(process), process.abort.bind(process), process.kill.bind(process)];
  process.exit = (code) => {
    if (ownership.getStore() === undefined) return exit(code);
    const wanted = Number(code ?? process.exitCode ?? 0);
    return crashRun(`exit(${code ?? ''})`, (codeForZero) => exit(wanted || codeForZero));
  };
  process.abort = () => crashRun('abort()', abort);
  process.kill = (pid, signal = 'SIGTERM') => {
    const [name] = Object.entries(constants.signals).find((entry) => entry.includes(signal)) ?? [];
    if (name === undefined || NOT_PUT_OFF.test(name)) return kill(pid, signal);
    // The pid 0 means the whole group, which also holds the processes that supervise the worker.
    const isFatal = pid === 0 || (pid === process.pid && process.listenerCount(name) === 0);
    return isFatal ? crashRun(`kill(${pid}, '${name}')`, () => kill(pid, signal)) : kill(pid, signal);
  };
}

/** Ends the process, whichever run's context the caller happens to be in. */
export function exitProcess(code: number): never {
  return ownership.exit(() => process.exit(code));
}

function crashRun(call: string, end: EndProcess): never {
  const execution = ownership.getStore()?.execution;
  if (execution === undefined) return end(0) as never;
  const unwinding = new ProcessExit(`${execution.attempt.runId} called process.${call}`);
  Error.captureStackTrace(unwinding, crashRun);
  console.error(`berthage: ${unwinding.stack?.replace(/^\w+: /, '') ?? ''}`);
  // Listeners of `exit` may call `process.exit` again, and that must not pass for the run's.
  execution.crash((codeForZero) => ownership.exit(end, codeForZero));
  if (isInListener) return undefined as never;
  throw unwinding;
}
