import { availableSizes, copyOf, findSize } from '@berthage/catalogue';
import { formatMemory, type Size } from '@berthage/contracts';
import { type EnvironmentState, presentSize, type ProjectState } from '@berthage/deployments';
import { Problem, type Rows } from '@berthage/platform';

export interface InitialPlacement {
  /** What the run states, or what its workflow does if that takes it to a larger size. */
  memoryMib: number | null;
  size: Size | null;
  maxSharing: number | null;
  escalated: boolean;
  /** A size remembered for the workflow applies if its memory is above the first figure and within the second. */
  rememberedWithinMib: [number, number] | null;
}

/**
 * Where a new run goes. One that states more memory than the environment's size has gets a side worker, on which as many
 * as share it all fit: 1500 MiB goes alone on the 2 GB size, if escalation allows it. One that states less is an ordinary
 * run, which the claim weighs. Only on an SDK that does not measure runs does that one need a side worker too.
 */
export function placeRun(
  state: ProjectState,
  environment: EnvironmentState,
  statedMib: number | null,
  workflow?: Pick<Rows.WorkflowOptions, 'memoryMib' | 'isMeasured'>,
): InitialPlacement {
  const ordinary = { memoryMib: statedMib, size: null, maxSharing: null, escalated: false, rememberedWithinMib: null };
  if (environment.hosting !== 'managed') {
    if (statedMib === null) return ordinary;
    throw new Problem(
      'SIZE_NOT_APPLICABLE',
      `Berthage does not run the workers of ${environment.name}, so a run there cannot ask for memory.`,
    );
  }
  const own = presentSize(state, environment);
  const ceilingMib = findSize(state.catalogue, environment.escalationSize)?.memoryMib ?? 0;
  const workflowMib = workflow?.memoryMib ?? 0;
  const memoryMib = statedMib ?? (workflowMib > own.memoryMib ? workflowMib : null);
  if (memoryMib === null)
    return { ...ordinary, rememberedWithinMib: ceilingMib > own.memoryMib ? [own.memoryMib, ceilingMib] : null };

  const escalated = memoryMib > own.memoryMib;
  if (!escalated && workflow?.isMeasured) return ordinary;
  const size = escalated ? availableSizes(state.catalogue).find((offered) => offered.memoryMib >= memoryMib) : own;
  if (size === undefined || (escalated && size.memoryMib > ceilingMib)) {
    // The ceiling itself may have been retired since it was set.
    const largest = availableSizes(state.catalogue).findLast((offered) => offered.memoryMib <= ceilingMib);
    const most = formatMemory(Math.max(own.memoryMib, largest?.memoryMib ?? 0));
    const command = `berthage worker-size escalate ${size?.name ?? ''} --env ${environment.name}`;
    throw new Problem(
      'SIZE_TOO_LARGE',
      `The ${statedMib === null ? 'workflow' : 'run'} asks for ${formatMemory(memoryMib)} of memory, and ${environment.name} allows a run ${most}.`,
      {
        fixes: size ? [{ command, description: `lets a run have up to ${formatMemory(size.memoryMib)}` }] : [],
      },
    );
  }
  const fitting = Math.floor(size.memoryMib / memoryMib);
  const maxSharing = fitting < environment.settings.concurrency ? fitting : null;
  return { memoryMib, size: escalated ? copyOf(size) : null, maxSharing, escalated, rememberedWithinMib: null };
}
