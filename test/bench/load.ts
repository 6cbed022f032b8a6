import { Agent, request } from 'node:http';
import { times } from '../support/wait';

const agent = new Agent({ keepAlive: true });
const PADDING = 'x'.repeat(170);

export function post(url, headers, body) {
  return new Promise((resolve, reject) => {
    const outgoing = request(
      url,
      { method: 'POST', agent, headers: { 'content-type': 'application/json', ...headers } },
      (response) => {
        let text = '';
        response.on('data', (chunk) => (text += chunk));
        response.on('end', () =>
          response.statusCode < 300
            ? resolve(JSON.parse(text))
            : reject(new Error(`${url}: ${response.statusCode} ${text}`)),
        );
      },
    );
    outgoing.setTimeout(20_000, () => outgoing.destroy(new Error(`${url} did not answer`)));
    outgoing.on('error', reject).end(JSON.stringify(body));
  });
}

export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

/** Keeps `inFlight` runs going for a time, and checks each result. The input is about 200 bytes. */
export async function applyLoad(contender, inFlight, durationMs) {
  const latencies = [];
  const start = performance.now();
  let next = 0;
  const client = async () => {
    while (performance.now() - start < durationMs) {
      const [number, sent] = [next++, performance.now()];
      const result = await contender.run({ number, padding: PADDING });
      if (result !== number + 3) throw new Error(`${contender.name} answered ${result} for ${number}`);
      latencies.push(performance.now() - sent);
    }
  };
  await Promise.all(times(inFlight, client));
  return {
    runsPerSecond: (1000 * latencies.length) / (performance.now() - start),
    p50: quantile(latencies, 0.5),
    p99: quantile(latencies, 0.99),
  };
}
