import { type Advice, type CatalogueSize, countOf, formatHeld } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Chart, Swatch } from '../charts/chart';
import type { ChartData } from '../charts/series';
import { COUNT, MEMORY } from '../charts/units';
import { useZoom, ZoomButtons } from '../charts/zoom';
import { Empty } from '../ui/loaded';
import { Facts } from '../ui/page';

export function PeaksChart({ advice, catalogue }: { advice: Advice; catalogue: readonly CatalogueSize[] }): ReactNode {
  const { peaks, present } = advice;
  const { histogram } = peaks;
  const step = histogram[0]?.toMib ?? 1;
  const reach = Math.max(histogram.at(-1)?.toMib ?? 0, present.size.memoryMib, advice.size?.memoryMib ?? 0);
  const zoom = useZoom({ from: 0, to: reach * 1.04 }, 4 * step);
  if (peaks.count === 0) return <Empty>No run has ended in the last 7 days.</Empty>;

  const ceilings = new Map(
    [...catalogue.filter(({ offered }) => offered), present.size].map((size) => [size.memoryMib, size]),
  );
  const data: ChartData = {
    across: MEMORY,
    up: COUNT,
    at: histogram.map(({ fromMib }) => fromMib + step / 2),
    step,
    series: [
      { label: 'Killed', colour: 'bad', look: 'bars', values: histogram.map(({ killedRuns }) => killedRuns || null) },
      { label: 'Runs', colour: 'series-0', look: 'bars', values: histogram.map((one) => one.runs - one.killedRuns) },
    ],
  };
  return (
    <div className="card stack">
      <Facts
        of={{
          Runs: peaks.count.toLocaleString('en-US'),
          Mean: formatHeld(peaks.meanMib),
          p50: formatHeld(peaks.p50Mib),
          p95: formatHeld(peaks.p95Mib),
          p99: formatHeld(peaks.p99Mib),
          Highest: formatHeld(peaks.maxMib),
        }}
      />
      <Chart
        label={`The peaks of ${countOf(peaks.count, 'run')}, of which the highest is ${formatHeld(peaks.maxMib)}`}
        data={data}
        zoom={zoom}
        marks={[...ceilings].map(([at, size]) => ({ at, label: size.label, isStressed: size === present.size }))}
      />
      <div className="row apart">
        <ul className="legend">
          <li>
            <Swatch colour="series-0" /> runs
          </li>
          <li>
            <Swatch colour="bad" /> killed there, and wanted more
          </li>
        </ul>
        <ZoomButtons zoom={zoom} />
      </div>
    </div>
  );
}
