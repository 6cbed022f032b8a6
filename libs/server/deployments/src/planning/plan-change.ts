import { createHash } from 'node:crypto';
import { type ChangeReport, countOf, type EnvironmentChange, formatResources } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { environmentIn, type ProjectState, targetOf } from '../project-state';
import { findOverrun } from '../quota/check-quota';
import { projectNeed, settled } from '../quota/need';
import { quotaRefusal } from '../quota/quota-refusal';
import { presentSize, resolveSize } from '../resolution/resolve-size';
import { type Change, transition } from './transition';

export interface Plan extends Omit<ChangeReport, 'dryRun'> {
  next: ProjectState;
  etag: string;
}

/** Every deploy, resize, scale, start and stop is decided here. Given `ifMatch`, only the plan that was previewed will do. */
export function planChange(state: ProjectState, change: Change, ifMatch?: string): Plan {
  const step = transition(state, change);
  const { next, reached } = step;

  const changes = reached.map((name): EnvironmentChange => {
    const [before, after] = [environmentIn(state, name), environmentIn(next, name)];
    const cannotStart = whyCannotStart(next, name);
    return {
      environment: name,
      from: presentSize(state, before),
      to: presentSize(next, after),
      source: resolveSize(next, after).source,
      replacesWorkers: after.lastNumber > before.lastNumber && targetOf(before) !== null,
      deploymentId: null,
      ...(cannotStart !== undefined && { cannotStart }),
    };
  });

  const etag = etagOf(state, change, changes);
  if (ifMatch !== undefined && !matches(ifMatch, etag)) {
    throw new Problem(
      'DRY_RUN_STALE',
      'Sizes, deployments or settings have changed since the preview. Nothing was changed; preview again.',
    );
  }
  // Workers that are added once a new size has rolled out need their room too.
  const end = change.kind === 'set_up' && settled(next, ({ name }) => name === change.environment);
  const overrun = findOverrun(state, next, reached) ?? (end && findOverrun(state, end, reached));
  if (overrun) throw quotaRefusal(state, change, step, overrun);

  const quota = {
    limit: state.quota,
    before: projectNeed(state),
    during: projectNeed(next),
    after: projectNeed(settled(next)),
  };
  return { next, changes, quota, etag };
}

/** A stopped environment counts for nothing in the quota, so it can be given settings with which it could not start. */
export function whyCannotStart(state: ProjectState, name: string): string | undefined {
  const environment = environmentIn(state, name);
  if (environment.stopped === null || targetOf(environment) !== null) return undefined;
  try {
    const { next, reached } = transition(state, { kind: 'start', environment: name });
    const overrun = findOverrun(state, next, reached);
    if (overrun === undefined) return undefined;
    const workers = `${countOf(environment.settings.maxReplicas, 'worker')} of ${presentSize(state, environment).label}`;
    return `${name} cannot start with ${workers}: the project would need ${formatResources(overrun.needed)}, and its quota is ${formatResources(state.quota)}.`;
  } catch (error) {
    if (error instanceof Problem) return `${name} cannot start. ${error.message}`;
    throw error;
  }
}

/** Covers the change and what its outcome rests on, but not a rollout merely finishing or a reservation coming and going. */
function etagOf(state: ProjectState, change: Change, changes: readonly EnvironmentChange[]): string {
  const environments = state.environments.map((environment) => {
    const { id, name, ownSize, settings, escalationSize } = environment;
    // These kinds write the concurrency and the ceiling too, and would undo a change to either.
    const isTuned = (change.kind === 'set_up' || change.kind === 'configure') && change.environment === name;
    const tuning = isTuned ? [settings.concurrency, escalationSize] : [];
    return [id, ownSize, settings.minReplicas, settings.maxReplicas, targetOf(environment)?.id, ...tuning];
  });
  const intent = change.kind === 'set_size' ? [change.environment, change.size] : change;
  const basis = JSON.stringify([state.id, intent, changes, state.defaultSizeName, state.quota, environments]);
  return `"${createHash('sha256').update(basis).digest('base64url').slice(0, 32)}"`;
}

/** Proxies that compress mark a tag as weak, and shells drop its quotes; neither makes it another tag. */
function matches(ifMatch: string, etag: string): boolean {
  const bare = (tag: string): string => tag.trim().replace(/^W\/|"/g, '');
  return ifMatch.split(',').some((tag) => bare(tag) === '*' || bare(tag) === bare(etag));
}
