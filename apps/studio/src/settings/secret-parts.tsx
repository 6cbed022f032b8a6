import { environmentsOverriding, type SecretChange } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useAll } from '../api/hooks';
import { together } from '../api/reading';
import { Rollouts } from '../deployments/rollouts';
import { useEnvironments, useProject } from '../project/context';
import { Check, useTyped } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';

/** The choice of whether to replace workers, with the environments that it would reach. A null environment is the whole project. */
export function RestartField({
  names,
  environment,
}: {
  names: readonly string[];
  environment: string | null;
}): ReactNode {
  const query = together(useEnvironments(), useAll('listProjectSecrets', { projectId: useProject().projectId }));
  const isWanted = useTyped()?.has('restart') ?? true;
  return (
    <>
      <Check name="restart" label="Replace running workers" defaultChecked />
      <Loaded query={query} isInline>
        {([environments, secrets]) => {
          const unreached = environment === null ? environmentsOverriding(names, secrets) : [];
          const reached = environments
            .filter(
              ({ name, deploymentId }) =>
                deploymentId !== null && name === (environment ?? name) && !unreached.includes(name),
            )
            .map(({ name }) => name)
            .join(', ');
          if (reached === '') return <p className="muted">No running worker is replaced.</p>;
          return (
            <Notice tone={isWanted ? 'warn' : 'plain'}>
              {isWanted
                ? `The workers of ${reached} are replaced, one at a time.`
                : `The workers of ${reached} keep what they have until they are next replaced.`}
            </Notice>
          );
        }}
      </Loaded>
    </>
  );
}

/** Nothing if no rollout began. */
export function secretRollouts({ changes }: Pick<SecretChange, 'changes'>): ReactNode {
  const ifFailed = ({ environment }: { environment: string }): string =>
    `The secrets stay changed. The running workers of ${environment} still have the old ones, but any worker that starts there gets the new ones, and may fail in the same way.`;
  return changes.length > 0 && <Rollouts changes={changes} ifFailed={ifFailed} />;
}
