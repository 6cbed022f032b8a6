import { formatDuration, formatHeld, type History, type HistoryFigures } from '@berthage/contracts';
import type { Command } from 'commander';
import { durationMs, fromOf } from '../arguments';
import { act, type Context } from '../context';
import { sections, table } from '../terminal/text';

const BAR_WIDTH = 20;

export function addHistoryCommand(program: Command): void {
  program
    .command('history')
    .description('show runs, failures and memory over time')
    .option('--env <name>', 'only this environment')
    .option('--since <time>', 'how far to look back, such as 1h or 30d (default: 1d)', durationMs)
    .action(act(history));
}

async function history(context: Context, options: { env?: string; since?: number }): Promise<void> {
  const query = { environment: options.env, from: fromOf(options) };
  context.print(await context.client.send('getHistory', { projectId: await context.projectId(), query }), view);
}

const runsOf = ({ completed, failed, cancelled }: HistoryFigures): number => completed + failed + cancelled;

function view({ from, stepMs, points, total }: History): string {
  const busy = points.filter((point) => runsOf(point) + point.kills > 0 || point.peakMemoryMib !== null);
  if (busy.length === 0) return `No run has ended since ${from}.`;
  const most = Math.max(1, ...busy.map(runsOf));
  const cells = (figures: HistoryFigures): string[] => [
    ...[figures.completed, figures.failed, figures.cancelled, figures.kills].map((n) => n.toLocaleString('en-US')),
    ...[figures.meanMemoryMib, figures.peakMemoryMib].map((mib) => (mib === null ? '' : formatHeld(mib))),
  ];
  const rows = busy.map((point) => [
    point.at.slice(0, 16).replace('T', ' '),
    ...cells(point),
    '█'.repeat(Math.ceil((BAR_WIDTH * runsOf(point)) / most)),
  ]);
  return sections(
    `Since ${from}, in steps of ${formatDuration(stepMs)}. Steps in which nothing ended are left out.`,
    table(
      ['FROM (UTC)', 'COMPLETED', 'FAILED', 'CANCELLED', 'KILLS', 'MEAN', 'PEAK', 'RUNS'],
      [...rows, ['Total', ...cells(total)]],
    ),
  );
}
