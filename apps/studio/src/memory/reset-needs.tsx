import type { ReactNode } from 'react';
import { useProject } from '../project/context';
import { FormButton } from '../ui/dialog';

export function ResetNeeds({ environment, workflow }: { environment: string; workflow: string }): ReactNode {
  const { projectId } = useProject();
  return (
    <FormButton
      label="Reset"
      title={`Forget what ${workflow} has needed?`}
      look="quiet"
      send={(_, api) => api.call('resetMemoryNeeds', { projectId, environment, query: { workflow } })}
    >
      <p>Until its runs have been measured again, only what its code states limits how many a worker takes.</p>
    </FormButton>
  );
}
