import { readFileSync } from 'node:fs';
import { until } from '../wait';

const source = (name) => readFileSync(`test/support/logging/${name}`, 'utf8');

export const LOGGING_AGENTS = {
  TypeScript: { 'worker.js': source('worker.js') },
  Python: { 'berthage.yaml': 'command: python3 worker.py\n', 'worker.py': source('worker.py') },
};

/** Each step is a list of `[way, text]`. */
export const startLogging = async (agent, ...steps) =>
  (await agent.call('submitRun', { body: { workflow: 'logs', input: { world: agent.world.url, steps } } })).id;

/** A run's lines once `last` is among them. A line that had to wait a second for its end is also shown unfinished, with "…". */
export async function linesOf(agent, runId, last) {
  const lines = await until(
    () => agent.site.client.all('listRunLogs', { runId }),
    (items) => items.some(({ text }) => text === last),
  );
  return lines.filter(({ text }) => text.length > 100 || !text.endsWith('…'));
}
