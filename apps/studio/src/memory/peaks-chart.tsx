import { type Advice, type CatalogueSize, countOf, formatMemory } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Empty } from '../ui/loaded';
import { Facts } from '../ui/page';
import { Chart, Marks, memoryAxis } from './chart';

const COUNT_STEPS = Array.from({ length: 9 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
/** The tail is what kills, and would not show beside a tall bar. */
const LEAST_BAR_PX = 3;

export function PeaksChart({ advice, catalogue }: { advice: Advice; catalogue: readonly CatalogueSize[] }): ReactNode {
  const { peaks, present } = advice;
  if (peaks.count === 0) return <Empty>No run has ended in the last 7 days.</Empty>;

  const reach = Math.max(peaks.maxMib, present.size.memoryMib, advice.size?.memoryMib ?? 0);
  const ceilings = new Map(
    [...catalogue.filter(({ offered }) => offered), present.size].map((size) => [size.memoryMib, size]),
  );
  const marks = [...ceilings.values()]
    .filter(({ memoryMib }) => memoryMib <= reach)
    .map((size) => ({ value: size.memoryMib, label: size.label, kind: size === present.size ? 'resize' : 'size' }));
  return (
    <div className="card stack">
      <Chart
        label={`The peaks of ${countOf(peaks.count, 'run')}, of which the highest is ${formatMemory(peaks.maxMib)}`}
        across={memoryAxis(reach * 1.04)}
        up={{
          from: 0,
          to: Math.max(...peaks.histogram.map(({ runs }) => runs)),
          steps: COUNT_STEPS,
          format: (runs) => runs.toLocaleString('en-US'),
        }}
      >
        {({ x, y }) => (
          <>
            <Marks at={marks} scales={{ x, y }} />
            {peaks.histogram.map(({ fromMib, toMib, runs, killedRuns }) => {
              const bar = (count: number, className: string): ReactNode => {
                const height = Math.max(LEAST_BAR_PX, y(0) - y(count));
                const width = Math.max(2, x(toMib) - x(fromMib) - 1);
                return (
                  count > 0 && (
                    <rect className={className} x={x(fromMib)} y={y(0) - height} width={width} height={height} />
                  )
                );
              };
              return (
                <g key={fromMib}>
                  <title>{`${countOf(runs, 'run')} from ${formatMemory(fromMib)} to ${formatMemory(toMib)}`}</title>
                  {bar(runs, 'series-0')}
                  {bar(killedRuns, 'kill')}
                </g>
              );
            })}
          </>
        )}
      </Chart>
      <ul className="legend">
        <li>
          <i className="series-0" /> runs
        </li>
        <li>
          <i className="kill" /> killed there, and wanted more
        </li>
      </ul>
      <Facts
        of={{
          Runs: peaks.count.toLocaleString('en-US'),
          Mean: formatMemory(peaks.meanMib),
          p50: formatMemory(peaks.p50Mib),
          p95: formatMemory(peaks.p95Mib),
          p99: formatMemory(peaks.p99Mib),
          Highest: formatMemory(peaks.maxMib),
        }}
      />
    </div>
  );
}
