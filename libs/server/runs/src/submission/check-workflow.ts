import { Problem } from '@berthage/platform';
import { deployed, type EnvironmentState } from '@berthage/deployments';

/** A deployment lists no workflows until one of its workers is ready, and until then any name may be right. */
export function checkWorkflow(workflow: string, { workflows }: { workflows: string[] }, where: string): void {
  if (workflows.length === 0 || workflows.includes(workflow)) return;
  throw new Problem(
    'WORKFLOW_UNKNOWN',
    `${where} has no workflow ${JSON.stringify(workflow)}. It has ${workflows.slice(0, 50).join(', ')}.`,
  );
}

/** In mid-rollout the old workers still take new runs, so it is their workflows that count. */
export function checkEnvironmentRuns(environment: EnvironmentState, workflow: string): void {
  // In a customer-hosted or serverless environment, only the worker that takes the run knows which workflows exist.
  if (environment.hosting !== 'managed') return;
  checkWorkflow(workflow, environment.active ?? deployed(environment), environment.name);
}
