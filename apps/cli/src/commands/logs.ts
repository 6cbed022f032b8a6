import { setTimeout as pause } from 'node:timers/promises';
import type { Answer } from '@berthage/client';
import type { LogLine, LogPage, QueryOf } from '@berthage/contracts';
import type { Command } from 'commander';
import { wholeNumber } from '../arguments';
import { act, type Context } from '../context';
import { paint, plain } from '../terminal/text';

const FOLLOW_POLL_MS = 500;
/** A container's output is collected once a second, so a run's last lines are stored a little after its end. */
const LAST_LINES_WITHIN_MS = 2500;

interface LogOptions {
  env: string;
  run?: string;
  worker?: string;
  tail: number;
  follow?: boolean;
}

type ReadLogs = (query: Partial<QueryOf<'listRunLogs'>>) => Promise<Answer<LogPage>>;

export function addLogsCommand(program: Command): void {
  program
    .command('logs')
    .description("print what an environment's workers, or one run, wrote")
    .option('--env <name>', 'the environment', 'preview')
    .option('--run <id>', 'only this run, in whichever environment; --follow ends with it')
    .option('--worker <id>', 'only this worker')
    .option('--tail <n>', 'how many lines to start with, up to 1000', wholeNumber, 100)
    .option('-f, --follow', 'go on printing; with --json, one object for each line')
    .action(act(logs));
}

async function logs(context: Context, options: LogOptions): Promise<void> {
  const read = await readerFor(context, options);
  const render = (line: LogLine): string =>
    context.isJson ? JSON.stringify(line) : `${paint('dim', originOf(line, options))} ${plain(line.text)}`;

  let answer = await read({ tail: true, limit: options.tail });
  if (!options.follow) return context.print(answer, ({ items }) => items.map(render).join('\n'));
  // Following may have no end of its own, so it ends when its reader leaves.
  context.invocation.io.stdout.once('error', () => process.exit());
  for (let quietMs = 0; ;) {
    const { items, nextCursor, followCursor } = answer.body;
    for (const line of items) context.console.log(render(line));
    const isOver = items.length === 0 && options.run !== undefined && (await hasLeftForGood(context, options.run));
    quietMs = isOver ? quietMs + FOLLOW_POLL_MS : 0;
    if (quietMs > LAST_LINES_WITHIN_MS) return;
    if (nextCursor === null) await pause(FOLLOW_POLL_MS);
    answer = await read({ cursor: followCursor, limit: 1000 });
  }
}

async function readerFor(context: Context, { env, run: runId, worker: workerId }: LogOptions): Promise<ReadLogs> {
  const { client } = context;
  if (runId !== undefined) return (query) => client.send('listRunLogs', { runId, query: { ...query, workerId } });
  const target = { projectId: await context.projectId(), environment: env };
  return (query) => client.send('listEnvironmentLogs', { ...target, query: { ...query, workerId } });
}

/** A cancelled run's code may go on writing until its worker has stopped it. */
async function hasLeftForGood({ client }: Context, runId: string): Promise<boolean> {
  const run = await client.call('getRun', { runId });
  return run.endedAt !== null && run.attempts.every(({ endedAt }) => endedAt !== null);
}

/** A 0.1.0 server sends neither `runId` nor `stepId`. */
function originOf({ at, workerId, runId, stepId }: LogLine, { run }: LogOptions): string {
  const author = run === undefined ? runId : stepId && `step ${stepId}`;
  return [at, workerId.slice(-6), author].filter(Boolean).join(' ');
}
