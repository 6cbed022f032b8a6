import type { ReactNode } from 'react';
import { Logo } from '../shell/logo';

/** The frame of the pages that stand by themselves. */
export function EntryCard({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <main className="entry">
      <title>{`${title} · Berthage`}</title>
      <Logo />
      <h1>{title}</h1>
      {children}
    </main>
  );
}
