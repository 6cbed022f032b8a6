import type { ReactNode } from 'react';
import { FormButton } from '../ui/dialog';

export function LeaveOrg({ org, look }: { org: string; look?: 'quiet' }): ReactNode {
  return (
    <FormButton
      label="Leave"
      title={`Leave ${org}?`}
      look={look}
      isDangerous
      send={(_, api) => api.call('leaveOrg', { org })}
      onDone={() => location.assign('/')}
    >
      <p>
        You lose your roles in it and in its projects, and it takes a new invitation to come back. The tokens, webhooks
        and secrets that you set up go on working.
      </p>
    </FormButton>
  );
}
