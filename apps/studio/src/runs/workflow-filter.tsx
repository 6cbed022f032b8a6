import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { useProject } from '../project/context';
import { SelectFilter, TextFilter } from '../ui/filters';
import { Trouble } from '../ui/loaded';

const EVERY_MS = 15_000;

export function WorkflowFilter(): ReactNode {
  const query = useApi('listWorkflows', { projectId: useProject().projectId }, { everyMs: EVERY_MS });
  const { names = [], isCapped } = lastKnown(query) ?? {};
  if (isCapped) return <TextFilter name="workflow" label="Workflow" />;
  return (
    <>
      <SelectFilter name="workflow" label="Workflow" choices={[['', 'All workflows'], ...names]} />
      <Trouble with={query} />
    </>
  );
}
