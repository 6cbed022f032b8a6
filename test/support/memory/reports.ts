// What a scripted worker needs to give an account of its memory.
import { until } from '../wait';

let sequence = 0;

export const memoryReport = (fields) => ({
  sequence: ++sequence,
  memoryMib: 245,
  baseMib: 50,
  heapMib: 20,
  buffersMib: null,
  childrenMib: null,
  tmpfsMib: null,
  runs: [],
  sites: [],
  processes: [],
  timeline: [],
  floors: [],
  leakSites: [],
  refusal: null,
  ...fields,
});

export const openRun = ({ token }, memoryMib, fields) => ({
  token,
  memoryMib,
  childrenMib: 0,
  openSteps: 1,
  step: { index: 0, name: 'load', memoryMib },
  ...fields,
});

export const sendReport = (worker, fields) => worker.client.call('workerReportMemory', { body: memoryReport(fields) });

/** Ends a customer-hosted worker, and resolves with the incident that has its death. */
export async function dieOfMemory(agent, worker) {
  await worker.client.call('workerLeave', { body: { reason: 'out_of_memory' } });
  return until(async () => {
    const [latest] = (await agent.call('listIncidents', { query: { project: agent.projectId } })).items;
    const incident = latest && (await agent.call('getIncident', { incidentId: latest.id }));
    return incident?.deaths.some(({ workerId }) => workerId === worker.id) ? incident : undefined;
  });
}
