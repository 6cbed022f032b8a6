import { Agent, request } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { times } from '../support/wait';
import { CONVERSATION_LENGTH } from './agent/conversation.js';
import { quantile } from './figures';

// Idle sockets go before a server would close them under a request.
const agent = new Agent({ keepAlive: true, maxFreeSockets: 2000, timeout: 4000 });
const PADDING = 'x'.repeat(170);

/** Resolves with any answer, whatever its status. */
export function exchange(method, url, headers, body) {
  return new Promise((resolve, reject) => {
    const all = body === undefined ? headers : { 'content-type': 'application/json', ...headers };
    const outgoing = request(url, { method, agent, headers: all, timeout: 70_000 }, (response) => {
      let text = '';
      response.on('data', (chunk) => (text += chunk));
      response.on('end', () => resolve({ status: response.statusCode, headers: response.headers, text }));
    });
    outgoing.on('timeout', () => outgoing.destroy(new Error(`${url} did not answer`)));
    outgoing.on('error', reject).end(JSON.stringify(body));
  });
}

export async function send(method, url, headers, body) {
  const { status, text } = await exchange(method, url, headers, body);
  if (status >= 300) throw new Error(`${url}: ${status} ${text}`);
  return text === '' ? undefined : JSON.parse(text);
}

/** Keeps `inFlight` calls of `act` going for some milliseconds, for a number of `{ runs }`, or until a promise has settled. */
export async function applyLoad(act, inFlight, duration) {
  let isOver = false;
  const { runs = Infinity } = duration;
  const end = (typeof duration === 'number' ? pause(duration) : duration).finally?.(() => (isOver = true));
  const latencies = [];
  const start = performance.now();
  let next = 0;
  const client = async () => {
    while (!isOver && next < runs) {
      const sent = performance.now();
      await act(next++);
      latencies.push(performance.now() - sent);
    }
  };
  await Promise.all([end, ...times(inFlight, client)]);
  return {
    perSecond: (1000 * latencies.length) / (performance.now() - start),
    p50: quantile(latencies, 0.5),
    p99: quantile(latencies, 0.99),
  };
}

/** About 200 bytes. */
export const inputOf = (number) => ({ number, padding: PADDING });

/** Loads a contender with runs of a workflow that adds `increase` to its input, and checks each result. */
const runsOf = (workflow, increase) => (contender, inFlight, duration) => {
  const act = async (number) => {
    const result = await contender.run(workflow, inputOf(number));
    if (result !== number + increase) throw new Error(`${contender.name} answered ${result} for ${number}`);
  };
  return applyLoad(act, inFlight, duration);
};

export const applyRuns = runsOf('steps', 3);

export const applyAgentRuns = runsOf('agent', CONVERSATION_LENGTH);
