import type { Answer } from '@berthage/client';
import type { SizeChangeReport } from '@berthage/contracts';
import { client } from '../api/client';

const ROLLOUT_POLL_MS = 400;

/** With no environment it is the project's default. An empty size clears the setting. */
export interface SizeChoice {
  projectId: string;
  environment: string | undefined;
  size: string;
}

/** Without `ifMatch` it only previews. With a preview's tag it applies exactly that, or nothing. */
export function sendSize(
  { projectId, environment, size }: SizeChoice,
  ifMatch?: string,
): Promise<Answer<SizeChangeReport>> {
  const request = { projectId, ifMatch, query: { dryRun: ifMatch === undefined } };
  if (environment === undefined)
    return size
      ? client.send('setProjectSize', { ...request, body: { size } })
      : client.send('clearProjectSize', request);
  return size
    ? client.send('setEnvironmentSize', { ...request, environment, body: { size } })
    : client.send('clearEnvironmentSize', { ...request, environment });
}

export async function untilActive(deploymentId: string): Promise<void> {
  for (;;) {
    const { status, error, environment } = await client.call('getDeployment', { deploymentId });
    if (status === 'active') return;
    if (status !== 'rolling_out')
      throw new Error(error?.message ?? `The rollout to ${environment} was ${status} before it ended.`);
    await new Promise((resolve) => setTimeout(resolve, ROLLOUT_POLL_MS));
  }
}
