import { times, until } from './wait';

export async function submitMany(agent, count, fields) {
  const runs = times(count, () => ({ workflow: 'script', ...fields }));
  return (await agent.call('submitRunBatch', { body: { runs } })).items.map(({ id }) => id);
}

/** Oldest first. */
export async function runsMatching(agent, query) {
  return (await agent.site.client.all('listRuns', { projectId: agent.projectId, query })).reverse();
}

export function bulkActionOnce(agent, { id }, holds = ({ status }) => status !== 'running') {
  return until(() => agent.call('getBulkAction', { bulkActionId: id }), holds);
}

/** Resolves with the bulk action once it has ended. */
export async function inBulk(agent, operation, query, body) {
  return bulkActionOnce(agent, await agent.call(operation, { query, body }));
}
