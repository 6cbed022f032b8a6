import { formatDuration, formatWaitingFor, type RunSummary, type StepSummary } from '@berthage/contracts';
import { plain, status } from '../terminal/text';

/** A run's status, with what it waits for and until when. */
export function statusView({ status: value, waitingFor, wakeAt }: RunSummary, paint = status): string {
  if (waitingFor === null) return paint(value);
  if (value !== 'waiting') return `${paint(value)}, waiting for ${formatWaitingFor(waitingFor)}`;
  const awaited = waitingFor === 'time' ? '' : ` for ${formatWaitingFor(waitingFor)}`;
  return `${paint(value)}${awaited}${wakeAt === null ? '' : ` until ${wakeAt}`}`;
}

export function timeLeft(until: string): string {
  return formatDuration(Math.max(0, Date.parse(until) - Date.now()));
}

/** For each open wait for a signal, the command that answers it. */
export function signalLines(runId: string, steps: readonly StepSummary[]): string[] {
  return steps
    .filter(({ kind, status }) => kind === 'signal' && status === 'waiting')
    .map(({ id, name }) => {
      const word = plain(/^[\w.:/-]+$/.test(name) ? name : `'${name.replaceAll("'", `'\\''`)}'`);
      const flags = `--step ${id} --value JSON`;
      const words = name.startsWith('-') ? `${flags} -- ${runId} ${word}` : `${runId} ${word} ${flags}`;
      return `To send the signal: berthage runs signal ${words}`;
    });
}
