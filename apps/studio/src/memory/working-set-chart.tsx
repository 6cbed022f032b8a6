import { countOf, type Deployment, type WorkerSamples } from '@berthage/contracts';
import { type ReactNode, useMemo } from 'react';
import { Chart, Swatch } from '../charts/chart';
import type { ChartData, Series } from '../charts/series';
import { MEMORY, TIME } from '../charts/units';
import { type Range, useZoom, ZoomButtons } from '../charts/zoom';
import { Empty } from '../ui/loaded';
import { wordsFor } from '../ui/text';

const MIN_SPAN_MS = 30_000;

type Worker = WorkerSamples['workers'][number];

const wasKilled = ({ verdict }: Worker): boolean => verdict?.startsWith('oom') === true || verdict === 'host_pressure';

export function WorkingSetChart({
  samples,
  deployments,
}: {
  samples: WorkerSamples;
  deployments: readonly Deployment[];
}): ReactNode {
  const { workers } = samples;
  const data = useMemo(() => dataOf(samples), [samples]);
  const zoom = useZoom(timeOf(samples), MIN_SPAN_MS / 2);
  if (workers.length === 0) return <Empty>No worker has run in this time.</Empty>;

  const kills = countOf(workers.filter(wasKilled).length, 'kill');
  return (
    <div className="card stack">
      <Chart
        label={`The working set of ${countOf(workers.length, 'worker')} against their ceilings, with ${kills}`}
        data={data}
        zoom={zoom}
        marks={deployments.map(({ createdAt, reason }) => ({
          at: Date.parse(createdAt),
          label: wordsFor(reason),
          isStressed: reason === 'resize',
        }))}
      />
      <div className="row apart">
        <ul className="legend">
          <li>
            <Swatch colour="series-0" /> a worker’s highest working set
          </li>
          <li>
            <Swatch colour="muted" isLimit /> its ceiling
          </li>
          <li>
            <Swatch colour="bad" /> killed for memory
          </li>
        </ul>
        <ZoomButtons zoom={zoom} />
      </div>
    </div>
  );
}

/** It begins with the first worker, so that a young environment is not a sliver at the right edge. */
function timeOf(samples: WorkerSamples): Range {
  const to = Date.parse(samples.to);
  const firstStart = Math.min(to, ...samples.workers.map(({ createdAt }) => Date.parse(createdAt)));
  return {
    from: Math.min(to - MIN_SPAN_MS, Math.max(Date.parse(samples.from), firstStart - (to - firstStart) / 10)),
    to,
  };
}

function dataOf(samples: WorkerSamples): ChartData {
  const { workers, stepMs } = samples;
  const { from, to } = timeOf(samples);
  const spanOf = (start: string, end: string | null): Range => ({
    from: Math.max(from, Date.parse(start)),
    to: Math.min(to, end === null ? to : Date.parse(end)),
  });

  const lines = workers.map(({ id, createdAt, exitedAt, samples: points }) => {
    const life = spanOf(createdAt, exitedAt);
    const within = (time: number): number => Math.min(life.to, Math.max(life.from, time));
    // A sample is drawn where its step ends. The first also stands at its start, so that a short life is a line and not a speck.
    const placed = (afterMs: number) => (one: Worker['samples'][number]) =>
      [within(Date.parse(one.at) + afterMs), one.peakMemoryMib] as const;
    return { id, mibAt: new Map([...points.slice(0, 1).map(placed(0)), ...points.map(placed(stepMs))]) };
  });
  const ceilings = workers.flatMap(({ size, growths, createdAt, exitedAt }) => [
    ...(size ? [{ mib: size.memoryMib, ...spanOf(createdAt, exitedAt) }] : []),
    ...growths.map((growth) => ({ mib: growth.memoryMib, ...spanOf(growth.from, growth.to ?? exitedAt) })),
  ]);
  const kills = new Map(
    workers.filter(wasKilled).map((worker) => [Date.parse(worker.exitedAt ?? ''), mibAtKill(worker)]),
  );

  const times = [...lines.flatMap(({ mibAt }) => [...mibAt.keys()]), ...ceilings.flatMap((one) => [one.from, one.to])];
  const at = [...new Set([...times, ...kills.keys()])].sort((a, b) => a - b);
  const valuesOf = (mibAt: Map<number, number>): Series['values'] => at.map((time) => mibAt.get(time) ?? null);
  const hasCeiling = (mib: number, time: number): boolean =>
    ceilings.some((one) => one.mib === mib && one.from <= time && time <= one.to);
  return {
    across: TIME,
    up: MEMORY,
    at,
    series: [
      { label: 'Killed at', colour: 'bad', look: 'points', values: valuesOf(kills) },
      ...[...new Set(ceilings.map(({ mib }) => mib))].map((mib): Series => {
        const values = at.map((time) => (hasCeiling(mib, time) ? mib : null));
        return { label: 'Ceiling', colour: 'muted', look: 'limit', values };
      }),
      ...lines.map(({ id, mibAt }, index): Series => {
        return { label: `wrk_…${id.slice(-6)}`, colour: `series-${index % 6}`, look: 'trace', values: valuesOf(mibAt) };
      }),
    ],
  };
}

/** The worker may have grown, and then its last peak lies above the size that it started with. */
function mibAtKill({ size, verdict, samples }: Worker): number {
  const peakMib = samples.at(-1)?.peakMemoryMib ?? 0;
  return verdict === 'host_pressure' ? peakMib : Math.max(peakMib, size?.memoryMib ?? 0);
}
