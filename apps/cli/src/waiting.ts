import { setTimeout as pause } from 'node:timers/promises';
import type { Answer, Client } from '@berthage/client';
import type { Deployment, Run } from '@berthage/contracts';
import type { Progress } from './terminal/progress';
import { plain } from './terminal/text';
import { workerCounts } from './views/deployment';
import { signalLines, statusView } from './views/waits';

const POLL_MS = 150;
const RUN_WAIT_SECONDS = 1;
/** What a rollout waits for is printed only after this long, since most waits are over sooner. */
const TELL_WAIT_AFTER_MS = 3000;

export async function waitForRollout(
  client: Client,
  deploymentId: string,
  progress?: Progress,
): Promise<Answer<Deployment>> {
  let cursor: string | undefined;
  let wait = { reason: null as string | null, tellAt: Infinity };
  for (let mayInstall = progress !== undefined; ;) {
    const answer = await client.send('getDeployment', { deploymentId });
    // Read after the status, so that the last lines of an install that has ended are among them.
    while (mayInstall) {
      const page = await client.call('listDeploymentLogs', { deploymentId, query: { cursor, limit: 1000 } });
      for (const { stream, text } of page.items) if (stream === 'install') progress?.print(`  ${plain(text)}`);
      cursor = page.followCursor;
      mayInstall = page.items.every(({ stream }) => stream === 'install');
      if (page.nextCursor === null) break;
    }
    if (answer.body.status !== 'rolling_out') return answer;
    progress?.update(`Rolling out to ${answer.body.environment}`, `; new workers: ${workerCounts(answer.body)}`);
    const { waitingFor: reason } = answer.body;
    if (reason !== wait.reason) wait = { reason, tellAt: Date.now() + TELL_WAIT_AFTER_MS };
    if (reason !== null && Date.now() >= wait.tellAt) {
      progress?.print(`Waiting for ${reason}.`);
      wait.tellAt = Infinity;
    }
    await pause(POLL_MS);
  }
}

/** Waits until the run has ended, or is held, which takes somebody to settle. */
export async function waitForRun(client: Client, runId: string, progress: Progress): Promise<Answer<Run>> {
  let stepsSeen = 0;
  for (;;) {
    const answer = await client.send('getRun', { runId, query: { wait: RUN_WAIT_SECONDS } });
    const { status, endedAt, waitingFor, attempts, stepCount } = answer.body;
    if (endedAt !== null || status === 'held') return answer;
    const last = attempts.findLast(({ endReason }) => endReason !== null);
    const history = last && !last.endedInWait ? ` (attempt ${last.number} ended: ${last.endReason ?? ''})` : '';
    progress.update(`${runId} is ${statusView(answer.body, String)}${history}`);
    if (waitingFor === 'signal' && stepCount > stepsSeen) {
      const query = { cursor: stepsSeen === 0 ? undefined : String(stepsSeen - 1) };
      for (const line of signalLines(runId, await client.all('listSteps', { runId, query }))) progress.print(line);
      stepsSeen = stepCount;
    }
  }
}
