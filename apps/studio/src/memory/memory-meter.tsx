import { formatHeld, type Worker } from '@berthage/contracts';
import type { ReactNode } from 'react';

/** Above this share of its size a worker takes no more runs. */
const CROWDED_SHARE = 0.8;

export function MemoryMeter({ worker: { id, workingSetMib, size, grownFrom } }: { worker: Worker }): ReactNode {
  if (size === null || workingSetMib === null) return null;
  const share = Math.min(1, workingSetMib / size.memoryMib);
  return (
    <div className="meter" title={id}>
      <div className="bar" aria-hidden>
        <span data-status={share > CROWDED_SHARE ? 'crowded' : 'running'} style={{ width: `${100 * share}%` }} />
      </div>
      <small>
        {formatHeld(workingSetMib)} of {formatHeld(size.memoryMib)}
        {grownFrom && `, grown from ${formatHeld(grownFrom.memoryMib)}`}
      </small>
    </div>
  );
}
