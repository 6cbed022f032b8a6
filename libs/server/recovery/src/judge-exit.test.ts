import { describe, expect, it } from 'vitest';
import { type ExitContext, type ExitEvidence, isOutOfMemory, judgeExit } from './judge-exit';

const quiet = {
  exitCode: null,
  signal: null,
  kernelKill: 'none',
  watchdogKill: false,
  heapAbort: false,
  lastLogLines: [],
};
const judge = (seen, context: Partial<ExitContext> = {}) =>
  judgeExit({ ...quiet, ...seen } as ExitEvidence, {
    memoryMib: 1024,
    stopRequested: false,
    draining: false,
    ...context,
  });
const killed = { exitCode: 137 };
const asked = { stopRequested: true, draining: true };

describe('judgeExit', () => {
  it.each([
    ['oom', 'a kill at its own ceiling', { ...killed, kernelKill: 'own_limit' }, {}],
    ['oom', 'a kill at its own ceiling, whatever the exit code', { exitCode: 0, kernelKill: 'own_limit' }, {}],
    ['oom', 'a kill at its own ceiling while it was being stopped', { ...killed, kernelKill: 'own_limit' }, asked],
    ['oom', 'a kill by the watchdog', { ...killed, kernelKill: 'unknown', watchdogKill: true }, {}],
    ['oom', 'an abort at the heap limit', { signal: 'SIGABRT', heapAbort: true }, {}],
    ['oom', 'its own limit and a shared one together', { heapAbort: true, kernelKill: 'shared_limit' }, {}],
    ['host_pressure', 'a kill at a shared limit', { ...killed, kernelKill: 'shared_limit' }, {}],
    ['host_pressure', 'a kill at a shared limit while it was being stopped', { kernelKill: 'shared_limit' }, asked],
    ['planned', 'a kill after it overran its drain', { ...killed, kernelKill: 'unknown' }, asked],
    ['planned', 'a clean exit while draining', { exitCode: 0 }, { draining: true }],
    ['oom_suspected', 'signal 9 where the runtime cannot tell why', { ...killed, kernelKill: 'unknown' }, {}],
    ['crashed', 'signal 9 that the kernel did not send', killed, {}],
    ['crashed', 'an abort', { signal: 'SIGABRT', kernelKill: 'unknown' }, {}],
    ['crashed', 'mere talk of memory', { exitCode: 1, lastLogLines: ['JavaScript heap out of memory'] }, {}],
    ['crashed', 'a clean exit that nobody asked for', { exitCode: 0 }, {}],
    ['crashed', 'a failure while draining', { exitCode: 1 }, { draining: true }],
    ['lost', 'no exit status', {}, {}],
  ])('says %s for %s', (verdict, _, seen, context) => {
    expect(judge(seen, context).verdict).toBe(verdict);
  });

  it('keeps the evidence', () => {
    expect(judge({ exitCode: 137, kernelKill: 'own_limit', lastLogLines: ['loading'] })).toEqual({
      verdict: 'oom',
      evidence: 'the kernel killed it at its ceiling of 1 GB',
      exitCode: 137,
      signal: null,
      lastLogLines: ['loading'],
    });
  });
});

it('treats a suspected kill, and no other verdict, like one for memory', () => {
  const verdicts = ['oom', 'host_pressure', 'planned', 'oom_suspected', 'crashed', 'lost'] as const;
  expect(verdicts.filter(isOutOfMemory)).toEqual(['oom', 'oom_suspected']);
});
