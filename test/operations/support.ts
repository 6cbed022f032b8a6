import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { afterAll, expect } from 'vitest';
import { http, newAgent } from '../support/fixtures';
import { times, until } from '../support/wait';

/** The samples of `/metrics`, by name and labels. */
export async function scrape({ url }, token) {
  const answer = await fetch(`${url}/metrics`, { headers: token && { authorization: `Bearer ${token}` } });
  const text = await answer.text();
  if (!answer.ok) throw new Error(text);
  const samples = text.split('\n').filter((line) => line !== '' && !line.startsWith('#'));
  return Object.fromEntries(samples.map((line) => [line.split(' ')[0], Number(line.split(' ')[1])]));
}

export async function readiness({ url }) {
  const answer = await fetch(`${url}/readyz`);
  const { jobs, detail } = await answer.json();
  return `${answer.status} ${jobs ?? detail}`;
}

export const logLines = ({ log }) =>
  log
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

/** Keeps `width` calls of `one` in flight. `stop` resolves when they have ended, and rejects if any did. */
export function steadyLoad(width, one) {
  let isStopped = false;
  const load = { done: 0 };
  const ended = Promise.all(
    times(width, async () => {
      for (; !isStopped; load.done++) await one();
    }),
  );
  ended.catch(() => (isStopped = true));
  return Object.assign(load, { stop: () => ((isStopped = true), ended) });
}

/** Receives traces for a file. `env` sends a server's there as JSON, and `exported` grows with the requests. */
export async function useCollector() {
  const exported = [];
  const collector = createServer(async (incoming, response) => {
    const body = await buffer(incoming).catch(() => undefined);
    if (body) exported.push({ path: incoming.url, type: incoming.headers['content-type'], text: body.toString() });
    response.end();
  }).listen(0, '127.0.0.1');
  await once(collector, 'listening');
  afterAll(() => void collector.close());
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_BSP_SCHEDULE_DELAY: '100',
    OTEL_SERVICE_NAME: 'under-test',
  };
  return { exported, env };
}

/** Makes a change under a caller's traceparent, and follows the trace through the request to the job. */
export async function expectTrace(site, exported) {
  const { agent } = await newAgent(site);
  const [traceId, callerId] = [randomBytes(16).toString('hex'), randomBytes(8).toString('hex')];
  const { headers } = await http(site)
    .patch(agent.in('staging').path)
    .set('traceparent', `00-${traceId}-${callerId}-01`)
    .send({ concurrency: 5 })
    .expect(200);

  const byKey = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
  const spans = () =>
    exported
      .flatMap(({ text }) => JSON.parse(text).resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans[0].spans.map((span) => ({ ...span, ...byKey(resource.attributes), ...byKey(span.attributes) })),
      )
      .filter((span) => span.traceId === traceId);
  const served = await until(() => spans().find(({ parentSpanId }) => parentSpanId === callerId));
  expect(served).toMatchObject({
    name: 'PATCH /v1/projects/:projectId/environments/:environment',
    'service.name': 'under-test',
    'berthage.role': site.apis[0].role,
    'berthage.request_id': headers['x-request-id'],
    'http.response.status_code': 200,
  });
  expect(await until(() => spans().find(({ parentSpanId }) => parentSpanId === served.spanId))).toMatchObject({
    name: 'reconcile-environment',
    'berthage.role': site.controller.role,
  });
  expect(exported[0].path).toBe('/v1/traces');
}
