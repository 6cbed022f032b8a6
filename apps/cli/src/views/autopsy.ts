import { type Autopsy, chartOf, countOf, formatDuration, formatHeld, formatSite, partsOf } from '@berthage/contracts';
import { paint, plain, sections, table } from '../terminal/text';

const BAR_WIDTH = 48;
const MAX_BARS = 8;
const MAX_ROWS = 5;
const COLOURS = ['red', 'yellow', 'cyan', 'green', 'bold'] as const;

export function autopsyView(autopsy: Autopsy): string {
  const { sites, processes, leakMibPerRun } = autopsy;
  return sections(
    chartView(autopsy),
    runsView(autopsy),
    sites.length > 0 &&
      table(
        [leakMibPerRun === null ? 'ALLOCATED IN' : 'LEAKED FROM', 'WHERE', 'MEMORY'],
        sites
          .slice(0, MAX_ROWS)
          .map((site) => [plain(site.function), plain(formatSite(site)), formatHeld(site.memoryMib)]),
      ),
    processes.length > 0 &&
      table(
        ['MEMORY', 'CHILD PROCESS'],
        processes.slice(0, MAX_ROWS).map(({ command, memoryMib }) => [formatHeld(memoryMib), plain(command)]),
      ),
  );
}

/** Each run has a letter as well as a colour, so that the chart can be read in a file too. */
function markOf(run: number, width = 1): string {
  return paint(COLOURS[run] ?? 'bold', String.fromCharCode(65 + run).repeat(width));
}

/** A bar for each of a few moments, with time running down. */
function chartView(autopsy: Autopsy): string {
  const { limitMib, memoryMib } = autopsy;
  const parts = partsOf(autopsy).map(([name, mib]) => `${name} ${formatHeld(mib)}`);
  const limit = limitMib === null ? '' : ` of ${formatHeld(limitMib)}`;
  const title = `Last measured: ${formatHeld(memoryMib)}${limit}${parts.length > 0 ? ` (${parts.join(', ')})` : ''}`;

  const { moments } = chartOf(autopsy);
  if (moments.length < 2) return title;
  const count = Math.min(MAX_BARS, moments.length);
  const shown = Array.from(
    { length: count },
    (_, bar) => moments[Math.round((bar * (moments.length - 1)) / (count - 1))] ?? [],
  ).flat();
  const fullMib = Math.max(1, limitMib ?? 0, ...shown.map((moment) => moment.memoryMib));
  const bars = shown.map(({ agoMs, memoryMib, restMib, runsMib }) => {
    // The edges are rounded, and not the widths, so that rounding errors do not add up.
    let [reachedMib, edge] = [0, 0];
    const widthOf = (mib: number): number => {
      const from = edge;
      edge = Math.min(BAR_WIDTH, Math.round(((reachedMib += mib) / fullMib) * BAR_WIDTH));
      return edge - from;
    };
    const bar =
      paint('dim', '.'.repeat(widthOf(restMib))) + runsMib.map((mib, run) => markOf(run, widthOf(mib))).join('');
    const when = agoMs === 0 ? 'last' : `-${formatDuration(agoMs)}`;
    return `${when.padStart(9)} |${bar}${' '.repeat(BAR_WIDTH - edge)}| ${formatHeld(memoryMib).padStart(8)}`;
  });
  return [title, ...bars].join('\n');
}

function runsView(autopsy: Autopsy): string {
  const { runs, moments } = chartOf(autopsy);
  const charted = moments.length < 2 ? 0 : runs.length;
  const rows = autopsy.runs
    .slice(0, MAX_ROWS)
    .map(({ runId, stepName, openSteps, memoryMib }, at) => [
      at < charted ? markOf(at) : '',
      runId,
      formatHeld(memoryMib),
      plain(stepName ?? '') + (openSteps > 1 ? ` (${openSteps} open)` : ''),
    ]);
  const more = autopsy.runs.length - rows.length;
  const rest = more > 0 ? `${countOf(more, 'more run')}, and all else` : 'all else';
  if (charted > 0) rows.push([paint('dim', '.'), rest, formatHeld(moments.at(-1)?.restMib ?? 0)]);
  return rows.length === 0 ? '' : table(['', 'RUN', 'HELD', 'IN STEP'], rows);
}
