import { createHostileTenant, startHostileTenant } from '../support/hostile-tenant';
import { until } from '../support/wait';

/** Seven readers are one more than a project's memory has room for. The rests leave the CPU to the faults. */
const PACE = { restMs: 10_000, slowReaders: 7, eventStreams: 20 };

/**
 * Keeps a hostile tenant and its slow readers at work beside the runs that are checked. Resolves with a function that stops it
 * and deletes its projects, whose runs would never end.
 */
export async function startHostileNeighbour(site) {
  const projects = await createHostileTenant(site);
  const stop = await startHostileTenant(projects, PACE);
  return async () => {
    const tally = await stop();
    for (const { projectId } of projects) {
      const isDeleted = () =>
        site.call('deleteProject', { projectId, query: { force: true } }).then(
          () => true,
          ({ problem }) => problem?.code === 'NOT_FOUND',
        );
      await until(isDeleted);
    }
    return tally;
  };
}
