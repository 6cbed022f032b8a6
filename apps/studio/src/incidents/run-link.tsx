import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { ShortId } from '../ui/text';

export function RunLink({ id }: { id: string }): ReactNode {
  return (
    <Link href={`/runs/${id}`}>
      <ShortId of={id} />
    </Link>
  );
}
