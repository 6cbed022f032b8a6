import { type Environment, sizeInEffect } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { SizeText } from '../ui/text';

/** The size that the workers have, and under it any other that is on its way or only set. */
export function EnvironmentSize({ environment }: { environment: Environment }): ReactNode {
  const { size = null, changingTo, setTo } = sizeInEffect(environment) ?? {};
  return (
    <>
      <SizeText of={size} />
      {changingTo && (
        <small className="wrapped">
          Changing to <SizeText of={changingTo} />
        </small>
      )}
      {setTo && (
        <small className="wrapped">
          Set to <SizeText of={setTo} />, which takes effect with the next rollout
        </small>
      )}
    </>
  );
}
