import { formatCpu, formatMemory, type Quota } from '@berthage/contracts';
import type { ReactNode } from 'react';

const RESOURCES = [
  ['Memory', 'memoryMib', formatMemory],
  ['CPU', 'cpuMillis', formatCpu],
] as const;

export function QuotaBars({ quota: { limit, used, environments } }: { quota: Quota }): ReactNode {
  const running = environments.filter((environment) => environment.used.memoryMib > 0).toReversed();
  return (
    <div className="card halves">
      {RESOURCES.map(([label, resource, format]) => (
        <div key={label} className="stack tight">
          <div className="row apart">
            <strong>{label}</strong>
            <span className={used[resource] > limit[resource] ? 'over' : 'muted'}>
              {format(used[resource])} of {format(limit[resource])}
            </span>
          </div>
          <div className="bar tall" aria-hidden>
            {running.map((environment, at) => (
              <span
                key={environment.name}
                className={`series-${at % 6}`}
                style={{ width: `${(100 * environment.used[resource]) / Math.max(limit[resource], used[resource])}%` }}
              />
            ))}
          </div>
          <ul className="legend">
            {running.map((environment, at) => (
              <li key={environment.name}>
                <i className={`series-${at % 6}`} /> {environment.name} {format(environment.used[resource])}
              </li>
            ))}
          </ul>
        </div>
      ))}
    </div>
  );
}
