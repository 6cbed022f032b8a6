import { type Caller, requireAsExpected } from '@berthage/access';
import { markedIn } from '@berthage/catalogue';
import type { Environment } from '@berthage/contracts';
import { whyCannotStart } from './planning/plan-change';
import { environmentIn, type EnvironmentState, type ProjectState, targetOf } from './project-state';
import { resolveSize } from './resolution/resolve-size';

export function toEnvironment(state: ProjectState, environment: EnvironmentState): Environment {
  const { id, name, hosting, settings, legacyResources, escalationSize } = environment;
  const resolved = hosting === 'managed' ? resolveSize(state, environment) : undefined;
  const target = targetOf(environment);
  return {
    id,
    projectId: state.id,
    name,
    hosting,
    ...settings,
    legacyResources,
    status: target || hosting !== 'managed' ? 'running' : environment.stopped ? 'stopped' : 'not_deployed',
    size: resolved ? markedIn(state.catalogue, resolved.size) : null,
    sizeSource: resolved?.source ?? null,
    deployedSize: target?.size ?? null,
    activeSize: environment.active?.size ?? null,
    deploymentId: target?.id ?? null,
    escalation: escalationSize === null ? null : { maxSize: escalationSize },
    cannotStart: whyCannotStart(state, name),
    createdAt: new Date(environment.createdAtMs).toISOString(),
  };
}

export function requireEnvironmentAsExpected(caller: Caller, state: ProjectState, name: string): void {
  if (caller.expected !== undefined) requireAsExpected(caller, name, toEnvironment(state, environmentIn(state, name)));
}
