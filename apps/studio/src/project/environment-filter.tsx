import type { ReactNode } from 'react';
import { SelectFilter } from '../ui/filters';
import { Trouble } from '../ui/loaded';
import { useEnvironmentChoices, useEnvironments } from './context';

export function EnvironmentFilter(): ReactNode {
  return (
    <>
      <SelectFilter name="environment" label="Environment" choices={useEnvironmentChoices()} />
      <Trouble with={useEnvironments()} />
    </>
  );
}
