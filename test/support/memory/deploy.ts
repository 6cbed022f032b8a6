import { readFileSync } from 'node:fs';
import { newAgent } from '../fixtures';

const COMMANDS = { js: 'node worker.js', py: 'python3 worker.py' };

/** The agent that misuses memory, as files for `deploy`. `edit` may change its code. */
export function memoryAgentFiles(language, edit = (code) => code) {
  return {
    'berthage.yaml': `command: ${COMMANDS[language]}`,
    [`worker.${language}`]: edit(readFileSync(`test/support/memory/agent.${language}`, 'utf8')),
  };
}

/** That agent on `micro`, in a project for one test. */
export async function memoryAgent(site, language, { edit, secrets = {}, ...options } = {}) {
  const { agent } = await newAgent(site, options);
  for (const [name, value] of Object.entries(secrets)) await agent.call('setProjectSecret', { name, body: { value } });
  const deployment = await agent.deploy(memoryAgentFiles(language, edit));
  return { agent, deployment, submit: (workflow, input) => agent.submit(undefined, { workflow, input }) };
}

/** Newest first. */
export async function incidentsOf(agent) {
  const { items } = await agent.call('listIncidents', { query: { project: agent.projectId } });
  return Promise.all(items.map(({ id }) => agent.call('getIncident', { incidentId: id })));
}
