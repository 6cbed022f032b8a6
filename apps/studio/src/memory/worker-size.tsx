import type { Worker } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { SizeText } from '../ui/text';

/** The size of a worker, or of an attempt on one. */
export function WorkerSize({ of: { size, grownFrom } }: { of: Pick<Worker, 'size' | 'grownFrom'> }): ReactNode {
  return (
    <>
      <SizeText of={size} />
      {grownFrom && <small> grown from {grownFrom.label}</small>}
    </>
  );
}
