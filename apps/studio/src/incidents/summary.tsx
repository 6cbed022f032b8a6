import type { Incident } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Sentence } from '../ui/text';
import { RunLink } from './run-link';

/** The server's sentence, with a link for the run that it begins with, and the names that it quotes set as code. */
export function Summary({ incident: { summary, runs } }: { incident: Incident }): ReactNode {
  const runId = runs.find(({ id }) => summary.startsWith(`${id} `))?.id;
  return (
    <p className="summary">
      {runId && <RunLink id={runId} />}
      <Sentence>{summary.slice(runId?.length)}</Sentence>
    </p>
  );
}
