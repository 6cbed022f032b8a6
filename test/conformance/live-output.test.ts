import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { journaled, ScriptedServer } from './scripted-server';
import { plan, useSdks } from './sdks';

const talk = { name: 'talk', emits: ['a', { b: null }] };
const CHUNKS = ['0 "a"', '0 {"b":null}'];

describe.each(useSdks())('$name, with live output', (sdk) => {
  let server;
  beforeAll(async () => (server = await ScriptedServer.launch(sdk, { features: ['emit'] })));
  afterAll(() => server?.close());
  beforeEach(() => server.reset());
  const writes = () => server.sent('emit').flatMap((request) => request.writes);
  const entries = () =>
    writes().flatMap((write) => write.entries.map(({ index, value = 'reset' }) => `${index} ${value}`));

  test('sends chunks after the commit of their step’s start, and its result after theirs', async () => {
    const [commitStart, commitChunks] = [server.hold('record'), server.hold('emit')];
    server.offer([talk]);
    await server.reached('talk');
    await server.heartbeats(2);
    expect(entries()).toEqual([]);
    commitStart();
    await server.until(() => entries().length > 0);
    await server.heartbeats(2);
    expect(server.settled).toEqual([]);
    commitChunks();
    expect(await server.end()).toMatchObject({ output: ['talk done'] });
    expect(entries()).toEqual(CHUNKS);
  });

  test('resets a step before another try, and on a new worker, even if it then emits nothing', async () => {
    server.on('talk', ({ tryNumber }) => (tryNumber === 1 ? { error: 'busy' } : undefined));
    await server.run([{ ...talk, maxAttempts: 2 }]);
    expect(entries()).toEqual([...CHUNKS, '0 reset', ...CHUNKS]);
    const sequences = writes().map(({ sequence }) => sequence);
    expect(sequences).toEqual([...new Set(sequences)].sort());

    server.reset();
    await server.run([plan], { unsettled: [journaled(0, plan, { status: 'interrupted' })] });
    expect(entries()).toEqual([]);
    await server.run([plan], { unsettled: [journaled(0, plan, { status: 'interrupted', hasEmitted: true })] });
    expect(entries()).toEqual(['0 reset']);
  });

  test('stops sending once it has passed the bound, and goes on after a refusal', async () => {
    await server.run([{ name: 'flood', emits: Array(20).fill('x'.repeat(1000)) }]);
    expect(entries()).toHaveLength(10);
    server.on('emit', () => ({ status: 404, code: 'NOT_FOUND', detail: 'An older server.' }));
    expect(await server.run([talk])).toMatchObject({ output: ['talk done'] });
  });
});
