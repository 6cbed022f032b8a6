import type { Incident } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { RunLink } from './run-link';

/** The server's sentence, with a link for the run that it begins with, and the names that it quotes set as code. */
export function Summary({ incident: { summary, runs } }: { incident: Incident }): ReactNode {
  const runId = runs.find(({ id }) => summary.startsWith(`${id} `))?.id;
  const pieces = summary.slice(runId?.length).split(/`([^`]*)`/);
  return (
    <p className="summary">
      {runId && <RunLink id={runId} />}
      {pieces.map((piece, at) => (at % 2 === 1 ? <code key={at}>{piece}</code> : piece))}
    </p>
  );
}
