import { setTimeout as pause } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ScriptedServer } from './scripted-server';
import { plan, useSdks } from './sdks';

// The delay is the input here: each answer comes a second after the first timeout of either SDK.
test.concurrent.each(useSdks())('a worker in $name waits for a server that takes 9 s to register it', async (sdk) => {
  const server = await ScriptedServer.start(sdk, { hooks: { register: () => pause(9000) } });
  expect((await server.run([plan])).outcome).toBe('completed');
});
