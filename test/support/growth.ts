import { readFileSync } from 'node:fs';
import { version } from './agent';
import { newAgent } from './fixtures';

const source = (name) => readFileSync(`test/support/memory/${name}`, 'utf8');

/** The files that make a test's agent the one that misuses memory. */
export const MEMORY_AGENT = {
  typescript: { 'worker.js': source('agent.js') },
  python: { 'berthage.yaml': 'command: python3 worker.py\n', 'worker.py': source('agent.py') },
};

/** The scripted agent with an SDK that hears of no feature, and so acts like that of 0.1.0. Its bundle says otherwise. */
export const AGENT_THAT_CANNOT_GROW = version({
  atStartUp: `() => {
    const { parse } = JSON;
    JSON.parse = (...args) => {
      const value = parse(...args);
      return value?.workerId && value.features ? { ...value, features: [] } : value;
    };
  }`,
});

export const setCeiling = (agent, maxSize) => agent.call('setEscalation', { body: { maxSize } });

/** A deployed agent whose ceiling was set before its first worker started. */
export async function growingAgent(site, { ceiling, files = MEMORY_AGENT.typescript, ...options }) {
  const { agent } = await newAgent(site, options);
  await setCeiling(agent, ceiling);
  const { status, error } = await agent.deploy(files);
  if (status !== 'active') throw new Error(`The agent did not start: ${JSON.stringify(error)}`);
  return agent;
}

/** The pace leaves the guard time even on a machine that other tests keep busy. The benchmark goes at full speed. */
export async function submitMemoryRun(agent, workflow, input) {
  return (await agent.call('submitRun', { body: { workflow, input: { mibPerSecond: 500, ...input } } })).id;
}

export const memoryRun = async (agent, workflow, input) => agent.ended(await submitMemoryRun(agent, workflow, input));

/** How each attempt ended, and at which size. */
export const endsOf = ({ attempts }) => attempts.map(({ endReason, size }) => `${endReason} on ${size.name}`);
