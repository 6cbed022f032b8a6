import { countOf, type Deployment, formatMemory, type WorkerSamples } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Empty } from '../ui/loaded';
import { Chart, Marks, memoryAxis } from './chart';

const TIME_STEPS = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200].map(
  (seconds) => seconds * 1000,
);
const MIN_SPAN_MS = 30_000;

export function WorkingSetChart({
  samples,
  deployments,
}: {
  samples: WorkerSamples;
  deployments: readonly Deployment[];
}): ReactNode {
  const { workers } = samples;
  if (workers.length === 0) return <Empty>No worker has run in this time.</Empty>;

  // It begins with the first worker, so that a young environment is not a sliver at the right edge.
  const to = Date.parse(samples.to);
  const firstStart = Math.min(...workers.map(({ createdAt }) => Date.parse(createdAt)));
  const from = Math.min(to - MIN_SPAN_MS, Math.max(Date.parse(samples.from), firstStart - (to - firstStart) / 10));
  const top = Math.max(
    64,
    ...workers.flatMap(({ size, growths, samples: all }) => [
      size?.memoryMib ?? 0,
      ...growths.map(({ memoryMib }) => memoryMib),
      ...all.map((one) => one.peakMemoryMib),
    ]),
  );
  const killed = workers.filter(({ verdict }) => verdict?.startsWith('oom') === true || verdict === 'host_pressure');
  const rollouts = deployments
    .map(({ createdAt, reason }) => ({ value: Date.parse(createdAt), label: reason, kind: reason }))
    .filter(({ value }) => value >= from);
  const clock = (time: number): string => new Date(time).toTimeString().slice(0, to - from < 600_000 ? 8 : 5);

  return (
    <div className="card stack">
      <Chart
        label={`The working set of ${countOf(workers.length, 'worker')} against their ceilings, with ${countOf(killed.length, 'kill')}`}
        across={{ from, to, steps: TIME_STEPS, format: clock }}
        up={memoryAxis(top * 1.08)}
      >
        {({ x, y }) => (
          <>
            <Marks at={rollouts} scales={{ x, y }} />
            {workers.map(({ id, size, growths, createdAt, exitedAt, samples: points }, at) => {
              const [start, end] = [Date.parse(createdAt), exitedAt === null ? to : Date.parse(exitedAt)];
              const line = points.map(
                (point) =>
                  `${x(Math.min(end, Math.max(start, Date.parse(point.at) + samples.stepMs)))},${y(point.peakMemoryMib)}`,
              );
              return (
                <g key={id}>
                  <title>{`${id}: at most ${formatMemory(Math.max(0, ...points.map((point) => point.peakMemoryMib)))}`}</title>
                  {size && (
                    <line className="ceiling" x1={x(start)} x2={x(end)} y1={y(size.memoryMib)} y2={y(size.memoryMib)} />
                  )}
                  {growths.map((growth) => (
                    <line
                      key={growth.from}
                      className="ceiling"
                      x1={x(Math.max(from, Date.parse(growth.from)))}
                      x2={x(growth.to === null ? end : Date.parse(growth.to))}
                      y1={y(growth.memoryMib)}
                      y2={y(growth.memoryMib)}
                    />
                  ))}
                  <polyline
                    className={`series-${at % 6}`}
                    points={[...(start >= from ? [`${x(start)},${y(0)}`] : []), ...line].join(' ')}
                  />
                </g>
              );
            })}
            {killed.map(({ id, size, exitedAt, verdict, samples: points }) => {
              // The worker may have grown, and then its last peak lies above the size that it started with.
              const peakMib = points.at(-1)?.peakMemoryMib ?? 0;
              const level = verdict === 'host_pressure' ? peakMib : Math.max(peakMib, size?.memoryMib ?? 0);
              return (
                <circle key={id} className="kill" cx={x(Date.parse(exitedAt ?? ''))} cy={y(level)} r={5}>
                  <title>{`${id} was killed at ${new Date(exitedAt ?? '').toLocaleTimeString()}`}</title>
                </circle>
              );
            })}
          </>
        )}
      </Chart>
      <ul className="legend">
        <li>
          <i className="series-0" /> a worker’s highest working set
        </li>
        <li>
          <i className="ceiling" /> its ceiling
        </li>
        <li>
          <i className="kill" /> killed for memory
        </li>
      </ul>
    </div>
  );
}
