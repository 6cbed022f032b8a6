import { isDeepStrictEqual } from 'node:util';
import { sameNumbers } from '@berthage/catalogue';
import { type DrainGraces, type EnvironmentSettings, formatResources } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import {
  type Deployed,
  environmentIn,
  type EnvironmentState,
  NO_OWN_SIZE,
  type OwnSize,
  type ProjectState,
  targetOf,
  type Tuning,
  withEnvironment,
} from '../project-state';
import { chooseSize, requireFit, requireManaged } from '../resolution/choose-size';
import { presentSize, resolveSize } from '../resolution/resolve-size';
import { tuningDuringRollout, tuningOf, withTuning } from './pending-tuning';

/** What a new deployment runs, and why. */
export type Release = Pick<Deployed, 'reason' | 'artifactId' | 'source'> &
  Partial<Pick<Deployed, 'rolledBackFrom' | 'workflows'> & DrainGraces>;

export type Change =
  /** A null environment means the project's default; a null size clears the setting. */
  | { kind: 'set_size'; environment: string | null; size: string | null; graces: Partial<DrainGraces> }
  | { kind: 'deploy'; environment: string; release: Release; settings: Partial<EnvironmentSettings> }
  /** A null `escalationSize` switches escalation off, and none leaves it as it is. */
  | { kind: 'configure'; environment: string; settings: Partial<EnvironmentSettings>; escalationSize?: string | null }
  /** A size, workers and a ceiling as one change. A null size keeps the present one. */
  | { kind: 'set_up'; environment: string; size: string | null; tuning: Tuning }
  /** A null environment means all but those named in `except`. */
  | { kind: 'secrets'; environment: string | null; except: readonly string[] }
  | { kind: 'start' | 'stop'; environment: string };

export interface Transition {
  next: ProjectState;
  /** The names of the managed environments that the change applies to. */
  reached: string[];
}

/** The project after a change, with no regard to quota. Throws if the change makes no sense. */
export function transition(state: ProjectState, change: Change): Transition {
  if (change.kind === 'set_size') return setSize(state, change);
  if (change.kind === 'set_up') return setUp(state, change);
  if (change.kind === 'secrets') return renewSecrets(state, change);

  const environment = environmentIn(state, change.environment);
  if (change.kind !== 'configure') requireManaged(environment, 'INVALID_STATE');
  const to = (changed: EnvironmentState): Transition => ({
    next: withEnvironment(state, changed),
    reached: changed.hosting === 'managed' ? [changed.name] : [],
  });

  switch (change.kind) {
    case 'deploy':
      return to(rollOut(state, configure(environment, change.settings), change.release));
    case 'configure':
      return to(configure(withCeiling(state, environment, change.escalationSize), change.settings));
    case 'stop':
      return to({
        ...environment,
        rollingOut: null,
        active: null,
        stopped: environment.active ?? deployed(environment),
      });
    case 'start':
      return to(
        targetOf(environment) ? environment : rollOut(state, environment, sameRelease(deployed(environment), 'start')),
      );
  }
}

export function notDeployed(name: string): Problem {
  return new Problem('NOT_DEPLOYED', `Nothing is deployed to ${name}.`, {
    fixes: [{ command: `berthage deploy --env ${name}`, description: 'deploys the current folder' }],
  });
}

/** The deployment that the environment is running, or was when it was stopped. */
export function deployed(environment: EnvironmentState): Deployed {
  const deployment = targetOf(environment) ?? environment.stopped;
  if (deployment === null) throw notDeployed(environment.name);
  return deployment;
}

function setSize(state: ProjectState, { environment: name, size, graces }: Change & { kind: 'set_size' }): Transition {
  let next: ProjectState;
  let reached: EnvironmentState[];
  if (name === null) {
    if (size !== null) chooseSize(state.catalogue, size, null);
    next = { ...state, defaultSizeName: size };
    reached = state.environments.filter(
      ({ hosting, ownSize }) => hosting === 'managed' && isDeepStrictEqual(ownSize, NO_OWN_SIZE),
    );
  } else {
    const environment = environmentIn(state, name);
    requireManaged(environment, 'SIZE_NOT_APPLICABLE');
    if (size !== null)
      chooseSize(state.catalogue, size, environment.ownSize.name ?? presentSize(state, environment).name);
    const changed = { ...environment, ownSize: { name: size, pinned: false } };
    next = withEnvironment(state, changed);
    reached = [changed];
  }

  for (const environment of reached) {
    const running = targetOf(environment);
    const resolved = resolveSize(next, environment);
    // With no setting left to follow, an environment keeps what it runs at.
    const follows = resolved.source === 'environment' || resolved.source === 'project';
    if (running === null || !follows || sameNumbers(running.size, resolved.size)) continue;
    const release = { ...sameRelease(running, 'resize'), ...graces };
    next = withEnvironment(next, rollOut(next, environment, release, environmentIn(state, environment.name).ownSize));
  }
  return { next, reached: reached.map((environment) => environment.name) };
}

function setUp(state: ProjectState, { environment: name, size, tuning }: Change & { kind: 'set_up' }): Transition {
  const before = environmentIn(state, name);
  requireManaged(before, 'SIZE_NOT_APPLICABLE');
  const resized =
    size === null ? state : setSize(state, { kind: 'set_size', environment: name, size, graces: {} }).next;
  const environment = environmentIn(resized, name);
  const to = (changed: EnvironmentState): Transition => ({ next: withEnvironment(resized, changed), reached: [name] });
  if (environment.rollingOut === null || environment.rollingOut === before.rollingOut)
    return to(withTuning(environment, tuning));

  const pendingTuning = { before: tuningOf(before), after: tuning };
  const during = withTuning(environment, tuningDuringRollout(pendingTuning.before, tuning));
  return to({ ...during, rollingOut: { ...environment.rollingOut, pendingTuning } });
}

function renewSecrets(state: ProjectState, { environment: only, except }: Change & { kind: 'secrets' }): Transition {
  const reached = state.environments.filter(
    (one) => targetOf(one) !== null && one.name === (only ?? one.name) && !except.includes(one.name),
  );
  const next = reached.reduce(
    (sofar, one) => withEnvironment(sofar, rollOut(sofar, one, sameRelease(deployed(one), 'secrets'))),
    state,
  );
  return { next, reached: reached.map(({ name }) => name) };
}

function sameRelease({ artifactId, source, workflows, rolledBackFrom }: Deployed, reason: Release['reason']): Release {
  return { reason, artifactId, source, workflows, rolledBackFrom };
}

function withCeiling(state: ProjectState, environment: EnvironmentState, size?: string | null): EnvironmentState {
  if (size === undefined) return environment;
  requireManaged(environment, 'SIZE_NOT_APPLICABLE');
  if (size !== null) chooseSize(state.catalogue, size, environment.escalationSize);
  return { ...environment, escalationSize: size };
}

function configure(environment: EnvironmentState, changes: Partial<EnvironmentSettings>): EnvironmentState {
  if (changes.spareWorker) requireManaged(environment, 'INVALID_STATE');
  const settings = { ...environment.settings, ...changes };
  if (settings.minReplicas > settings.maxReplicas) {
    throw Problem.invalid({
      field: 'minReplicas',
      message: `${settings.minReplicas} is above maxReplicas, which is ${settings.maxReplicas}`,
    });
  }
  return { ...environment, settings };
}

/** `resizedFrom` is the environment's own size before a resize. */
function rollOut(
  state: ProjectState,
  environment: EnvironmentState,
  release: Release,
  resizedFrom?: OwnSize,
): EnvironmentState {
  // Whoever may only set secrets must not bring in an edit of the catalogue, nor be refused for one.
  const kept = release.reason === 'secrets' ? targetOf(environment) : null;
  const { size, source } = kept ? { size: kept.size, source: kept.sizeSource } : resolveSize(state, environment);
  requireFit(state.catalogue, size);

  // A resize that this rollout supersedes has not been proved, so a failure must undo that one too.
  const ownBefore = resizedFrom ?? environment.ownSize;
  const pending = environment.rollingOut?.sizeUndo;
  const undoTo = pending && isDeepStrictEqual(pending.to, ownBefore) ? pending.from : resizedFrom;

  const last = environment.lastActive?.size;
  const wasEdited = last !== undefined && last.name === size.name && !sameNumbers(last, size);
  const rollingOut: Deployed = {
    // The id and the time are given when it is written.
    id: '',
    createdAtMs: 0,
    number: environment.lastNumber + 1,
    rolledBackFrom: null,
    workflows: [],
    ...release,
    drainGraceMs: release.drainGraceMs ?? null,
    unsafeDrainGraceMs: release.unsafeDrainGraceMs ?? null,
    size,
    sizeSource: source,
    sizeUndo: undoTo ? { from: undoTo, to: environment.ownSize } : null,
    // A deploy that supersedes a rollout keeps its size, and so takes over the settings that came with that size.
    pendingTuning: resizedFrom ? null : (environment.rollingOut?.pendingTuning ?? null),
    notes: wasEdited
      ? [
          `${size.label} has been edited since the last deployment: it was ${formatResources(last)}, and is now ${formatResources(size)}.`,
        ]
      : [],
  };
  return { ...environment, rollingOut, stopped: null, lastNumber: rollingOut.number };
}
