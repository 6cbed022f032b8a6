import { serve, tool, UnknownOutcomeError, workflow } from '@berthage/sdk';
import { countMatches, loadLogs } from './logs.js';

// Reading is safe to repeat, so after a kill Berthage runs the search again.
const searchLogs = tool(
  'search_logs',
  { recoveryPolicy: 'idempotent_retry' },
  async ({ service, pattern, logsMib }) => {
    const logs = await loadLogs(service, logsMib);
    return { searchedMib: logs.length, matches: countMatches(logs, pattern) };
  },
);

// Paging someone twice is not, so this keeps the default policy: a call that is cut off is never repeated.
const createIncident = tool('create_incident', {}, (title, call) => {
  console.log(`Paging the on-call engineer: ${title}`);
  return { title, key: call.idempotencyKey };
});

const triage = workflow('triage', async (alert, ctx) => {
  const { service = 'checkout', logsMib = 1536 } = alert ?? {};
  // A real agent would ask a model here. The answer is recorded, so it is paid for once however often the run is moved.
  const pattern = await ctx.step('plan', () => `${service} ERROR upstream timeout`);
  const found = await ctx.call(searchLogs, { service, pattern, logsMib });
  try {
    const incident = await ctx.call(createIncident, `${found.matches} upstream timeouts in ${service}`);
    return { ...found, incident: incident.title };
  } catch (error) {
    if (!(error instanceof UnknownOutcomeError)) throw error;
    return { ...found, incident: 'may or may not have been opened; check the pager' };
  }
});

await serve({ workflows: [triage] });
