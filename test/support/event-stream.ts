import { onTestFinished } from './current-test';
import { until } from './wait';

export function parseEvents(text) {
  return [...text.matchAll(/^event: (\w+)\ndata: (.*)\nid: (.*)\n\n/gm)].map(([, type, json, id]) => ({
    type,
    json,
    data: JSON.parse(json),
    id,
  }));
}

/** An event in a word or three, such as `step 0 running` or `chunk 0 "a"`. */
export function told({ type, data }) {
  if (type === 'run') return `run ${data.status}`;
  if (type === 'step') return `step ${data.id} ${data.status}`;
  return [type, data.stepId, JSON.stringify(data.value)].filter((part) => part !== undefined).join(' ');
}

/** Follows a run until the stream or the test ends. `ended` resolves with all of its events. */
export async function openStream({ url, token }, runId, { lastEventId, query = '' } = {}) {
  const closing = new AbortController();
  onTestFinished(() => closing.abort());
  const headers = { authorization: `Bearer ${token}`, ...(lastEventId && { 'last-event-id': lastEventId }) };
  const response = await fetch(`${url}/v1/runs/${runId}/events${query}`, { headers, signal: closing.signal });
  let text = '';
  const read = async () => {
    for await (const part of response.body?.pipeThrough(new TextDecoderStream()) ?? []) text += part;
    return parseEvents(text);
  };
  const ended = read();
  ended.catch(() => undefined);
  const shows = (event) =>
    until(
      () => parseEvents(text),
      (events) => events.map(told).includes(event),
    );
  return { response, ended, shows };
}

export const readStream = async (...request) => (await openStream(...request)).ended;
