import type { Client } from '@berthage/client';
import { Berthage, BerthageError, type RunEvent } from '@berthage/sdk/client';
import type { Progress } from './terminal/progress';
import { plain } from './terminal/text';

/** Once the run is over, a stream that stays silent this long is not waited for. */
const LAST_EVENTS_MS = 3000;

/** Prints a run's live output while `wait` lasts, and then the rest of it. The command's outcome never depends on that. */
export async function withLiveOutput<Result>(
  { url, token = '' }: Client,
  runId: string,
  progress: Progress,
  wait: () => Promise<Result>,
): Promise<Result> {
  const stop = new AbortController();
  let giveUp: NodeJS.Timeout | undefined;
  const print = printerTo(progress);
  const printAll = async (): Promise<void> => {
    for await (const event of new Berthage({ url, token }).run(runId).follow({ steps: false, signal: stop.signal })) {
      giveUp?.refresh();
      print(event);
      if (event.type === 'run' && event.run.status === 'held') return;
    }
  };
  const printing = printAll().catch((error: unknown) => {
    // A 0.1.0 server has no live output, and does not know the query.
    if (stop.signal.aborted || (error instanceof BerthageError && error.status === 400)) return;
    progress.print(`The live output cannot be shown: ${plain((error as Error).message)}`);
  });
  try {
    const result = await wait();
    giveUp = setTimeout(() => stop.abort(), LAST_EVENTS_MS);
    await printing;
    return result;
  } finally {
    clearTimeout(giveUp);
    stop.abort();
  }
}

/** Strings run on as text, and any other value is a line of JSON. Each step's output begins on a new line. */
function printerTo(progress: Progress): (event: RunEvent) => void {
  let lastStepId: string | undefined;
  /** Text that is cut by its length may end in the first half of an emoji, which waits for the second. */
  let firstHalf = '';
  return (event) => {
    const isText = event.type === 'chunk' && typeof event.value === 'string';
    const goesOn = event.type === 'run' ? event.run.status === 'running' : isText && event.stepId === lastStepId;
    if (!goesOn) progress.endLine();
    if (event.type === 'chunk') {
      lastStepId = event.stepId;
      const text = typeof event.value === 'string' ? event.value : `${JSON.stringify(event.value)}\n`;
      const joined = (goesOn ? firstHalf : '') + text;
      const whole = joined.replace(/[\ud800-\udbff]$/, '');
      firstHalf = joined.slice(whole.length);
      progress.write(plain(whole.replaceAll('\r\n', '\n'), { keepLines: true }));
    } else if (event.type === 'reset') {
      progress.write(`[Step ${event.stepId} starts again, and what it wrote above no longer counts.]\n`);
    } else if (event.type === 'truncated') {
      progress.write('[The live output has reached its limit. The run goes on without it.]\n');
    }
  };
}
