import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { JsonApi, jsonLines } from './json-api';
import { keepWatching, WATCH_MS } from './keep-watching';

test('a watch that stays open and says nothing is dropped after a minute, and the next one brings the news', async () => {
  const engine = createServer((_, response) => response.flushHeaders()).listen(0, '127.0.0.1');
  await once(engine, 'listening');
  const api = new JsonApi(() => ({ host: '127.0.0.1', port: (engine.address() as { port: number }).port }));
  const [closed, heard] = [new AbortController(), []];
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  onTestFinished(() => {
    closed.abort();
    engine.close().closeAllConnections();
    vi.useRealTimers();
  });
  const session = async (synced, signal) => {
    const events = await api.open('GET', '/events', { signal });
    synced();
    for await (const event of jsonLines(events)) heard.push(event);
  };

  const [[, silent]] = await Promise.all([once(engine, 'request'), keepWatching(session, closed.signal, vi.fn())]);
  const [dropped, reopened] = [once(silent, 'close'), once(engine, 'request')];
  vi.advanceTimersByTime(WATCH_MS);
  const [, [, next]] = await Promise.all([dropped, reopened]);
  next.write('"an exit"\n');
  await vi.waitFor(() => expect(heard).toEqual(['an exit']));
});
