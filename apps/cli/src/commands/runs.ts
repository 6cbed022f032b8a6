import type { Answer } from '@berthage/client';
import {
  countOf,
  type PageQuery,
  type RequestBodyOf,
  type Resolution,
  type RetryOptions,
  type Run,
} from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { durationMs, jsonArgument, jsonList, memoryMib, startTime, wholeNumber } from '../arguments';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { withLiveOutput } from '../live-output';
import { plain } from '../terminal/text';
import { errorView, heldView, payloadText, runTable, runView, warningsView } from '../views/run';
import { waitForRun } from '../waiting';
import { type FilterOptions, selectionOf, withRunFilters } from './run-filters';
import { actInBulk, addBulkCommands, type BulkOptions, refuseBulkOptions, withBulkOptions } from './runs-in-bulk';

export function withRetryOptions(command: Command): Command {
  return command
    .addOption(
      new Option('--artifact <which>', 'the code to go on with').choices(['current', 'original']).default('current'),
    )
    .option('--from-start', 'keep no step, and use new idempotency keys', false)
    .option('--repeat-unknown', 'make a call of unknown outcome again', false);
}

interface StartOptions {
  env: string;
  timeout?: number;
  memory?: number;
  startAt?: string;
  tag?: string[];
  concurrencyKey?: string;
}

function withStartOptions(command: Command): Command {
  return command
    .option('--env <name>', 'the environment', 'preview')
    .option('--timeout <time>', 'fail the run after this long (default: 24h)', durationMs)
    .option('--memory <amount>', 'the memory that the run needs, such as 1.5GB', memoryMib)
    .option('--start-at <time>', 'start at a time such as 2030-01-31T09:00Z, or after a duration such as 2h', startTime)
    .option('--tag <tag>', 'a label of your own; give it up to 10 times', (tag, tags?: string[]) => [
      ...(tags ?? []),
      tag,
    ])
    .option('--concurrency-key <key>', "runs with equal keys share the workflow's perKey limit");
}

function submissionOf(workflow: string, input: unknown, options: StartOptions): RequestBodyOf<'submitRun'> {
  const { timeout, memory, startAt, tag, concurrencyKey } = options;
  return { workflow, input, timeoutMs: timeout, memoryMib: memory, startAt, tags: tag, concurrencyKey };
}

export function addRunCommands(program: Command): void {
  withStartOptions(program.command('run <workflow>'))
    .description('start a run, wait for it and print its output')
    .option('--input <json>', 'JSON, @FILE, or - for standard input')
    .option('--no-wait', 'print its id at once')
    .action(act(run));

  const group = program.command('runs').description('list, inspect, signal, cancel, retry and resolve runs');
  withRunFilters(group.command('list'))
    .description('list runs, newest first')
    .option('--limit <n>', 'how many, up to 1000', wholeNumber, 20)
    .option('--cursor <cursor>', 'go on from the nextCursor of a --json listing')
    .action(act(list));
  withStartOptions(group.command('batch <workflow>'))
    .description('start a run for each of up to 1000 inputs, all or none')
    .requiredOption('--inputs <file>', 'a JSON array, or one JSON value on each line; - for standard input')
    .action(act(batch));
  group.command('show <id>').description('show a run with its attempts and steps').action(act(show));
  group
    .command('signal <id> <name>')
    .description('send a run a signal')
    .option('--value <json>', 'JSON, @FILE, or - for standard input')
    .option('--step <id>', 'answer only this wait, and fail if it has ended')
    .action(act(signal));
  withBulkOptions(group.command('cancel [id]'))
    .description('cancel a run, or all that match the filters')
    .action(act(cancel));
  withBulkOptions(withRetryOptions(group.command('retry [id]')))
    .description('start a linked run from the finished steps, for a run or all that match the filters')
    .action(act(retry));
  addBulkCommands(group);
  group
    .command('resolve <id> [step]')
    .description('say what became of a held call')
    .addOption(new Option('--outcome <outcome>').choices(['succeeded', 'not_applied', 'failed']).makeOptionMandatory())
    .option('--result <json>', 'what the call returned, or why it failed: JSON, @FILE or -')
    .action(act(resolve));

  program
    .command('experiment <deployment> <workflow>')
    .description("run a set of inputs on a deployment's own code and size")
    .requiredOption('--inputs <file>', 'a JSON array, or one JSON value on each line; - for standard input')
    .option('--no-wait', 'print the runs at once')
    .action(act(experiment));
}

async function run(
  context: Context,
  workflow: string,
  options: StartOptions & { input?: string; wait: boolean },
): Promise<void> {
  const body = submissionOf(workflow, await jsonArgument(context.invocation, '--input', options.input), options);
  await finish(
    context,
    await context.client.send('submitRun', { projectId: await context.projectId(), environment: options.env, body }),
    options.wait,
  );
}

async function batch(context: Context, workflow: string, options: StartOptions & { inputs: string }): Promise<void> {
  const runs = (await jsonList(context.invocation, options.inputs)).map((input) =>
    submissionOf(workflow, input, options),
  );
  const request = { projectId: await context.projectId(), environment: options.env, body: { runs } };
  context.print(await context.client.send('submitRunBatch', request), ({ items }) => runTable(items));
}

/** Standard output gets the run's output alone, so that it can be piped on. */
async function finish(context: Context, started: Answer<Run>, wait: boolean): Promise<void> {
  const runId = started.body.id;
  if (!wait) return context.print(started, () => runId);
  const { client } = context;
  const answer = await context.withProgress((progress) =>
    withLiveOutput(client, runId, progress, () => waitForRun(client, runId, progress)),
  );
  const { status, warnings } = answer.body;
  context.print(answer, () => (status === 'completed' ? payloadText(answer.text, 'output') : ''));
  if (warnings.length > 0) context.console.error(warningsView(answer.body));
  if (status === 'completed') return;

  context.markFailed();
  if (status === 'failed') context.console.error(`${runId} failed with ${errorView(answer.body)}`);
  else if (status === 'held')
    context.console.error(
      `${runId} is held. ${heldView(answer.body, await context.client.all('listSteps', { runId }))}`,
    );
  else context.console.error(`${runId} was ${status}.`);
}

async function list(context: Context, options: FilterOptions & PageQuery): Promise<void> {
  const answer = await context.client.send('listRuns', {
    projectId: await context.projectId(),
    query: { ...selectionOf(options), limit: options.limit, cursor: options.cursor },
  });
  context.print(answer, ({ items }) => runTable(items));
}

async function cancel(context: Context, runId: string | undefined, options: BulkOptions): Promise<void> {
  if (runId === undefined) return actInBulk(context, 'cancel', options);
  refuseBulkOptions(runId, options);
  context.print(await context.client.send('cancelRun', { runId }), () => `${runId} is cancelled.`);
}

async function retry(context: Context, runId: string | undefined, options: BulkOptions & RetryOptions): Promise<void> {
  const body = { artifact: options.artifact, fromStart: options.fromStart, repeatUnknown: options.repeatUnknown };
  if (runId === undefined) return actInBulk(context, 'retry', options, body);
  refuseBulkOptions(runId, options);
  await finish(context, await context.client.send('retryRun', { runId, body }), options.wait);
}

async function show(context: Context, runId: string): Promise<void> {
  const answer = await context.client.send('getRun', { runId });
  const steps = context.isJson ? [] : await context.client.all('listSteps', { runId });
  context.print(answer, (body) => runView(body, answer.text, steps));
}

async function signal(
  context: Context,
  runId: string,
  name: string,
  options: { value?: string; step?: string },
): Promise<void> {
  const body = { name, value: await jsonArgument(context.invocation, '--value', options.value), stepId: options.step };
  context.print(await context.client.send('signalRun', { runId, body }), ({ stepId }) =>
    stepId === null
      ? `${runId} is not waiting for ${plain(name)} now. The signal is stored until it does.`
      : `Step ${stepId} of ${runId} took the signal.`,
  );
}

async function resolve(
  context: Context,
  runId: string,
  step: string | undefined,
  options: { outcome: Resolution['outcome']; result?: string },
): Promise<void> {
  const body = { outcome: options.outcome, result: await jsonArgument(context.invocation, '--result', options.result) };
  const held =
    step === undefined
      ? (await context.client.all('listSteps', { runId })).filter(({ status }) => status === 'held')
      : [{ id: step }];
  const [only] = held;
  if (only === undefined || held.length > 1)
    throw new UsageFailure(
      `${runId} has ${countOf(held.length, 'held call')}. "berthage runs show ${runId}" lists its steps.`,
    );
  context.print(
    await context.client.send('resolveStep', { runId, stepId: only.id, body }),
    ({ status }) => `Step ${only.id} is resolved, and ${runId} is ${status}.`,
  );
}

async function experiment(
  context: Context,
  deploymentId: string,
  workflow: string,
  options: { inputs: string; wait: boolean },
): Promise<void> {
  const started = await context.client.send('startExperiment', {
    deploymentId,
    body: { workflow, inputs: await jsonList(context.invocation, options.inputs) },
  });
  if (!options.wait) return context.print(started, ({ runs }) => runTable(runs));

  const ended = await context.withProgress(async (progress) => {
    const answers = [];
    for (const { id } of started.body.runs) answers.push(await waitForRun(context.client, id, progress));
    return answers;
  });
  const runs = ended.map(({ body }) => body);
  const completed = runs.filter(({ status }) => status === 'completed').length;
  const peakMib = Math.max(
    0,
    ...runs.flatMap(({ attempts }) => attempts.map(({ peakMemoryMib }) => peakMemoryMib ?? 0)),
  );
  const text = `{"deploymentId":${JSON.stringify(deploymentId)},"runs":[${ended.map((answer) => answer.text).join(',')}]}`;
  context.print(
    { body: runs, text },
    () =>
      `${runTable(runs)}\n\n${completed} of ${countOf(runs.length, 'run')} completed. The highest peak was ${peakMib} MiB.`,
  );
  if (completed < runs.length) context.markFailed();
}
