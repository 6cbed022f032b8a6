import { isDeepStrictEqual } from 'node:util';
import { findSize, sameNumbers } from '@berthage/catalogue';
import type { EnvironmentState, OwnSize, ProjectState } from '../project-state';
import { resolveSize } from './resolve-size';

/**
 * The environment's own size once its rollout has failed. A resize is taken back unless the setting has been changed
 * since. If that alone does not lead back to the size that is still serving, as under a new project default, the
 * environment is pinned to that size.
 */
export function ownSizeAfterFailure(state: ProjectState, environment: EnvironmentState): OwnSize {
  const { active, ownSize } = environment;
  const undo = environment.rollingOut?.sizeUndo;
  if (!undo || !isDeepStrictEqual(undo.to, ownSize)) return ownSize;

  const restored = resolveSize(state, { ...environment, rollingOut: null, ownSize: undo.from });
  if (active === null || sameNumbers(restored.size, active.size)) return undo.from;
  const entry = findSize(state.catalogue, active.size.name);
  return entry && sameNumbers(entry, active.size) ? { name: entry.name, pinned: false } : { name: null, pinned: true };
}
