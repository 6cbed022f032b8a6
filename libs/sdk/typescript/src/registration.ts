import type { Description, Registration } from '@berthage/contracts';
import type { Workflow } from './definitions.js';

declare const BERTHAGE_VERSION: string;

export function byName(workflows: readonly Workflow[]): Map<string, Workflow> {
  if (!areWorkflows(workflows))
    throw new TypeError('The options must be like { workflows: [hello] }, each made by workflow(name, function).');
  const named = new Map(workflows.map((workflow) => [workflow.name, workflow]));
  if (named.size === 0) throw new TypeError('At least one workflow is needed.');
  const repeated = workflows.find((workflow) => named.get(workflow.name) !== workflow);
  if (repeated) throw new TypeError(`Two workflows are named ${repeated.name}.`);
  return named;
}

function areWorkflows(given: unknown): boolean {
  return Array.isArray(given) && given.every((one?: { run?: unknown } | null) => typeof one?.run === 'function');
}

export function registrationOf(workflows: ReadonlyMap<string, Workflow>): Registration {
  return { protocol: 1, sdk: `typescript/${BERTHAGE_VERSION}`, workflows: [...workflows.keys()] };
}

export function descriptionOf(workflows: ReadonlyMap<string, Workflow>, features: string[]): Description {
  return {
    features: [...features, 'waits'],
    workflows: [...workflows.values()].map(({ name, memoryMib, maxOpenSteps, concurrency }) => ({
      name,
      memoryMib,
      maxOpenSteps,
      concurrency,
    })),
  };
}
