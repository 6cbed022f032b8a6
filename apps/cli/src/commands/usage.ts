import {
  type Activity,
  formatCost,
  formatDuration,
  formatShare,
  formatSize,
  type Usage,
  type UsagePage,
  type WorkerTime,
} from '@berthage/contracts';
import type { Command } from 'commander';
import { fromOf, withSince } from '../arguments';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { plain, sections, table } from '../terminal/text';

export function addUsageCommand(program: Command): void {
  withSince(program.command('usage').description('show size-hours, cost, peaks and where runs spend their time'))
    .option('--env <name>', 'one environment, by workflow and size')
    .option('--all', 'every project that you can see')
    .action(act(usage));
}

async function usage(context: Context, options: { env?: string; all?: true; since?: number }): Promise<void> {
  const { client } = context;
  const { env: environment, all } = options;
  if (all && environment !== undefined) throw new UsageFailure('Give either --all or --env.');
  const from = fromOf(options);
  if (environment !== undefined) {
    const request = { projectId: await context.projectId(), environment, query: { from } };
    return context.print(await client.send('getUsage', request), environmentView);
  }
  const query = { from, project: all ? undefined : await context.projectId(), limit: 1000 };
  let body = await client.call('listUsage', { query });
  while (body.nextCursor !== null) {
    const { items, nextCursor } = await client.call('listUsage', { query: { ...query, cursor: body.nextCursor } });
    body = { ...body, items: [...body.items, ...items], nextCursor };
  }
  context.print({ body, text: JSON.stringify(body) }, overview);
}

const hours = (amount: number): string => amount.toFixed(2);
const cost = (micros: number | null): string => (micros === null ? '' : formatCost(micros));
const peak = ({ peakMemoryMib }: Activity): string => (peakMemoryMib === null ? '' : `${peakMemoryMib} MiB`);

function overview({ items, total, from }: UsagePage): string {
  const row = (name: string, { activity, workers }: { activity: Activity; workers: WorkerTime }): string[] => [
    name,
    activity.runs.toLocaleString('en-US'),
    peak(activity),
    String(workers.kills),
    ...[workers.workerHours, workers.cpuHours, workers.memoryGibHours].map(hours),
    cost(workers.costMicros),
    hours(activity.savedWorkerHours),
  ];
  return sections(
    `Since ${from}`,
    table(
      ['ENVIRONMENT', 'RUNS', 'PEAK', 'KILLS', 'WORKER-HOURS', 'VCPU-HOURS', 'GB-HOURS', 'COST', 'HOURS SAVED'],
      [...items.map((item) => row(`${item.org}/${item.project} ${item.environment}`, item)), row('Total', total)],
    ),
  );
}

function environmentView({ from, workflows, workers, activity: { savedWorkerHours } }: Usage): string {
  const rows = workflows.map(({ workflow, activity, peaks }) => [
    plain(workflow),
    activity.runs.toLocaleString('en-US'),
    peaks.count > 0 ? `${peaks.p95Mib} MiB` : '',
    peak(activity),
    String(activity.killedAttempts),
    activity.meanQueueMs === null ? '' : formatDuration(activity.meanQueueMs),
    formatDuration(activity.runMs / Math.max(1, activity.runs)),
    ...[activity.toolMs, activity.stepMs].map((ms) => formatShare(ms / Math.max(1, activity.runMs))),
    activity.throttledShare === null ? '' : formatShare(activity.throttledShare),
  ]);
  return sections(
    `Since ${from}`,
    table(['WORKFLOW', 'RUNS', 'P95', 'PEAK', 'KILLED', 'QUEUED', 'RAN', 'IN TOOLS', 'IN STEPS', 'THROTTLED'], rows),
    table(
      ['SIZE', 'HOURS', 'COST'],
      workers.sizes.map((one) => [one.size ? formatSize(one.size) : 'no size', hours(one.hours), cost(one.costMicros)]),
    ),
    savedWorkerHours > 0 && `Waiting saved ${hours(savedWorkerHours)} worker-hours.`,
  );
}
