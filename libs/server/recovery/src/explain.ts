import { type Autopsy, countOf, formatHeld, formatSite, type MemoryCause } from '@berthage/contracts';
import type { Diagnosis, KillEvidence } from './diagnose';

const MAX_COMMAND_LENGTH = 80;

/** What an incident, or one of its deaths, says of a kill. */
export interface Explanation {
  cause: MemoryCause;
  autopsy: Autopsy | null;
  summary: string;
}

type Kill = Pick<KillEvidence, 'limitMib' | 'runs' | 'exit'>;

export function explain(diagnosis: Diagnosis, kill: Kill): Explanation {
  return { cause: diagnosis.cause, autopsy: diagnosis.autopsy, summary: sentenceOf(diagnosis, kill) };
}

function sentenceOf(diagnosis: Diagnosis, { limitMib, runs, exit }: Kill): string {
  const { cause, autopsy } = diagnosis;
  const [hogId] = diagnosis.hogs;
  const limit = limitMib === null ? 'the worker' : formatHeld(limitMib);
  const who = hogId ?? 'A run';
  const request = autopsy?.refusedRequest;
  if (request && cause === 'one_run' && (request.memoryMib ?? Infinity) > (limitMib ?? 0))
    return `${who} asked for more memory at once than ${request.fitsNoSize ? 'any size' : 'its worker'} has: "${request.message}".`;

  const hog = autopsy?.runs.find(({ runId }) => runId === hogId);
  switch (cause) {
    case 'startup':
      return `The code does not load in ${limit}: the worker ran out of memory before it took a run.`;
    case 'crowding':
      return `Each of these ${runs.length} runs fits in ${limit} alone, but not ${runs.length === 2 ? 'both' : `all ${runs.length}`} together.`;
    case 'leak':
      return `The worker filled up because each run left about ${formatHeld(autopsy?.leakMibPerRun ?? 0)} behind${allocatedIn(autopsy)}.`;
    case 'unknown':
      return `A worker with ${countOf(runs.length, 'run')} ${exit.verdict === 'oom' ? 'ran' : 'probably ran'} out of memory, and nothing shows which run held it.`;
    case 'wide_run':
      return `${who} had ${hog?.openSteps ?? 0} steps open at once, which together held ${formatHeld(hog?.memoryMib ?? 0)}${allocatedIn(autopsy)}.`;
    case 'child_process':
      return `${who} held ${formatHeld(hog?.memoryMib ?? 0)}, most of it in ${processOf(autopsy)}.`;
    case 'one_run':
      if (!autopsy || !hog) return `${who} filled ${limit} by itself, faster than it could be measured.`;
      if ((autopsy.tmpfsMib ?? 0) > autopsy.memoryMib / 2)
        return `${who} held ${formatHeld(autopsy.tmpfsMib ?? 0)} of files in tmpfs, which count as memory.`;
      if (hog.memoryMib < autopsy.memoryMib / 5)
        return `${who} was alone on a worker that ran out of memory, and held ${formatHeld(hog.memoryMib)} of its ${formatHeld(autopsy.memoryMib)}.`;
      return `${who} held ${formatHeld(hog.memoryMib)}${kindOf(autopsy, hog.memoryMib)}${allocatedIn(autopsy)}${besideLeftovers(diagnosis)}.`;
  }
}

/**
 * Says whether a run's memory was objects or buffers. Those are measured only for the whole worker, so one is named
 * only if the other is too small to be most of this run.
 */
function kindOf({ heapMib, buffersMib }: Autopsy, heldMib: number): string {
  // Python has one heap for both kinds.
  if (buffersMib === null) return '';
  const [hasObjects, hasBuffers] = [heapMib, buffersMib].map((mib) => (mib ?? 0) > heldMib / 2);
  if (hasObjects === hasBuffers) return '';
  return hasBuffers ? ' of buffers' : ' of objects';
}

function allocatedIn(autopsy: Autopsy | null): string {
  const site = autopsy?.sites[0];
  return site ? `, allocated in \`${site.function}\`, ${formatSite(site)}` : '';
}

function besideLeftovers({ hadLeftovers, autopsy }: Diagnosis): string {
  if (!hadLeftovers || autopsy === null) return '';
  const restMib = autopsy.runs.reduce((rest, { memoryMib }) => rest - memoryMib, autopsy.memoryMib);
  return `, beside ${formatHeld(restMib)} that the worker had kept from earlier runs`;
}

function processOf(autopsy: Autopsy | null): string {
  const processes = autopsy?.processes ?? [];
  const command = processes[0]?.command;
  if (command === undefined) return 'child processes';
  const copies = processes.filter((process) => process.command === command).length;
  const what = copies === 1 ? 'the child process' : `${copies} child processes of`;
  const isLong = command.length > MAX_COMMAND_LENGTH;
  return `${what} \`${isLong ? `${command.slice(0, MAX_COMMAND_LENGTH).toWellFormed()}…` : command}\``;
}

/** An explanation, with the run that had died alone when it was given. */
export interface Account extends Explanation {
  culpritRunId: string | null;
}

/** Whether a later death explains the incident better. A run that died alone is proof, and all else is an estimate. */
export function explainsBetter(next: Account, known: Account): boolean {
  if (next.cause === 'unknown') return known.cause === 'unknown' && known.autopsy === null && next.autopsy !== null;
  if (known.culpritRunId !== null && known.culpritRunId !== next.culpritRunId) return false;
  if (known.cause === 'unknown') return true;
  // The advice is half the width of the explaining death, which cures only if that death is the narrowest.
  const widthOf = ({ autopsy }: Account): number => autopsy?.runs[0]?.openSteps ?? 0;
  if (next.cause === 'wide_run' && known.cause === 'wide_run' && widthOf(next) !== widthOf(known))
    return widthOf(next) < widthOf(known);
  const seenMib = ({ autopsy }: Account): number => autopsy?.memoryMib ?? 0;
  if (next.culpritRunId === null) return seenMib(next) > 1.2 * seenMib(known);

  const namedIt = known.culpritRunId !== null || known.autopsy?.runs[0]?.runId === next.culpritRunId;
  if (!namedIt || known.cause === 'crowding' || known.cause === 'leak') return true;
  if (next.autopsy === null) return known.cause === 'wide_run';
  if (next.cause !== known.cause) return true;
  const namesCode = ({ autopsy }: Account): boolean => (autopsy?.sites.length ?? 0) > 0;
  return namesCode(next) === namesCode(known) ? seenMib(next) >= seenMib(known) : namesCode(next);
}
