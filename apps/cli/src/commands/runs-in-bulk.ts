import { setTimeout as pause } from 'node:timers/promises';
import type { Answer } from '@berthage/client';
import {
  type BulkAction,
  type BulkActionKind,
  type BulkPreview,
  describeBulkPreview,
  describeBulkProgress,
  type RetryOptions,
} from '@berthage/contracts';
import type { Command } from 'commander';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { plain, sections, table } from '../terminal/text';
import { type FilterOptions, selectionOf, withRunFilters } from './run-filters';

const POLL_MS = 400;

export interface BulkOptions extends FilterOptions {
  all?: boolean;
  yes?: boolean;
  dryRun?: boolean;
  wait: boolean;
}

export function withBulkOptions(command: Command): Command {
  return withRunFilters(command)
    .option('--all', 'with no id and no filter, act on the whole project')
    .option('-y, --yes', 'do not ask')
    .option('--dry-run', 'show how many runs match, and change nothing')
    .option('--no-wait', 'return at once');
}

export function addBulkCommands(runs: Command): void {
  const group = runs.command('bulk').description('follow or stop a retry or cancel of many runs');
  for (const [name, operation, description] of [
    ['show', 'getBulkAction', 'show how far it is'],
    ['stop', 'stopBulkAction', 'stop it; what it has done stays done'],
  ] as const) {
    const run = async (context: Context, bulkActionId: string): Promise<void> => {
      const answer = await context.client.send(operation, { projectId: await context.projectId(), bulkActionId });
      context.print(answer, progressView);
    };
    group.command(`${name} <id>`).description(description).action(act(run));
  }
}

/** Refuses a filter or `--dry-run` beside a run's id. Ignoring one would have the command do more than was asked. */
export function refuseBulkOptions(runId: string, options: BulkOptions): void {
  if (hasFilter(options) || options.all || options.dryRun)
    throw new UsageFailure(`Filters, --all and --dry-run are for many runs. Leave out either them or ${plain(runId)}.`);
}

export async function actInBulk(
  context: Context,
  action: BulkActionKind,
  options: BulkOptions,
  body?: RetryOptions,
): Promise<void> {
  if (!hasFilter(options) && !options.all)
    throw new UsageFailure(`Which runs? Give an id, a filter such as --tag or --status, or --all.`);
  const { client } = context;
  const [projectId, filter] = [await context.projectId(), selectionOf(options)];
  const send = (more: { dryRun?: boolean; to?: string }): Promise<Answer<BulkAction | BulkPreview>> => {
    const request = { projectId, query: { ...filter, ...more } };
    return action === 'retry' ? client.send('retryRuns', { ...request, body }) : client.send('cancelRuns', request);
  };

  const preview = (await send({ dryRun: true })) as Answer<BulkPreview>;
  if (options.dryRun) return context.print(preview, previewView);
  if (!(context.isJson && options.yes)) context.say(`${previewView(preview.body)}\n`);
  if (preview.body.total > 0 || preview.body.isCapped) await context.confirm('Go ahead?', options.yes);
  else if (!context.isJson) return;

  let answer = (await send({ to: preview.body.to })) as Answer<BulkAction>;
  const bulkActionId = answer.body.id;
  if (!options.wait)
    return context.print(answer, () => `To see how far it is: berthage runs bulk show ${bulkActionId}`);
  await context.withProgress(async (progress) => {
    while (answer.body.status === 'running') {
      progress.update(
        plain(answer.body.message ?? `Waiting for ${bulkActionId}.`),
        ` ${describeBulkProgress(answer.body)}`,
      );
      await pause(POLL_MS);
      answer = await client.send('getBulkAction', { projectId, bulkActionId });
    }
  });
  context.print(answer, progressView);
  if (answer.body.status === 'stopped' || answer.body.skippedCount > 0) context.markFailed();
}

function hasFilter(options: FilterOptions): boolean {
  return Object.values(selectionOf(options)).some((value: unknown) => value !== undefined);
}

function previewView(preview: BulkPreview): string {
  const rows = preview.workflows.map(({ environment, workflow, count }) => [
    environment,
    plain(workflow),
    count.toLocaleString('en-US'),
  ]);
  return sections(describeBulkPreview(preview), rows.length > 0 && table(['ENVIRONMENT', 'WORKFLOW', 'RUNS'], rows));
}

function progressView(bulk: BulkAction): string {
  return sections(
    `${bulk.id} is ${bulk.status}: ${describeBulkProgress(bulk)} ${plain(bulk.message ?? '')}`.trimEnd(),
    bulk.skipped.map(({ runId, reason }) => `${runId} is not retried. ${plain(reason)}`).join('\n'),
  );
}
