import { ApiError } from '@berthage/client';
import type { Fix } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Command } from './copy';

export function Notice({
  tone,
  children,
}: {
  tone: 'bad' | 'warn' | 'good' | 'plain';
  children: ReactNode;
}): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </div>
  );
}

export function Fixes({ fixes }: { fixes: readonly Fix[] }): ReactNode {
  return fixes.map(({ command, description }) => <Command key={command} text={command} note={description} />);
}

export function ErrorNotice({ error, children }: { error: Error | null; children?: ReactNode }): ReactNode {
  if (error === null) return null;
  const problem = error instanceof ApiError ? error.problem : undefined;
  return (
    <Notice tone="bad">
      <p>
        {error.message}
        {problem?.code === 'INTERNAL' && ` (${problem.requestId})`}
      </p>
      <Fixes fixes={problem?.fixes ?? []} />
      {children}
    </Notice>
  );
}
