import { expect, test } from 'vitest';
import { charges, endReasons, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { FAULTY_AGENT, logged, neighbours, run, submit } from '../support/ordinary-code';
import { freePort } from '../support/wait';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site, { files: FAULTY_AGENT, maxReplicas: 1 });

test('a forgotten await fails its own run once, and a late one is only logged', async () => {
  const { agent, world } = await sharedAgent();
  const expectUnharmed = await neighbours({ agent, world });
  const guilty = await run(agent, 'forgets_await');
  expect([guilty.error, endReasons(guilty)]).toMatchObject([
    { code: 'WORKFLOW_ERROR', message: 'A promise that the step work did not await was rejected: audit down' },
    ['finished'],
  ]);

  const late = await run(agent, 'fails_later');
  expect([late.status, (await run(agent, 'releases')).status]).toEqual(['completed', 'completed']);
  await logged(agent, new RegExp(`${late.id}.*too late`));
  expect((await expectUnharmed()).map(endReasons)).toEqual(Array(5).fill(['finished']));
});

test('an error in what a finished step left running is a warning, as that may serve other runs too', async () => {
  const { agent } = await sharedAgent();
  expect(await run(agent, 'fails_after_its_step', 'rejects')).toMatchObject({
    output: 'done',
    warnings: [expect.stringMatching(/step open .*client down/)],
  });
});

test('what the loser of a race leaves behind does not fail the run', async () => {
  const { agent } = await sharedAgent();
  expect(await run(agent, 'races')).toMatchObject({ status: 'completed', output: 'quick', warnings: [] });
});

test('a context that one run enters is not seen by the next', async () => {
  const { agent } = await sharedAgent();
  expect((await run(agent, 'enters_context', 'acme')).output).toBe('acme');
  expect((await run(agent, 'enters_context')).output).toBe('none');
});

test('the error of a fetch names the closed port', async () => {
  const [{ agent }, port] = [await sharedAgent(), await freePort()];
  const { error } = await run(agent, 'fetches', { url: `http://127.0.0.1:${port}/` });
  expect(error.message).toBe(`TypeError: fetch failed; caused by connect ECONNREFUSED 127.0.0.1:${port}`);
});

test('a result that cannot be kept puts a warning on the run', async () => {
  const { agent } = await sharedAgent();
  expect(await run(agent, 'returns_headers')).toMatchObject({
    status: 'completed',
    warnings: [expect.stringMatching(/^The result of work .*Headers/)],
  });
});

test('process.exit in a tool is a crash of that run alone', async () => {
  const { agent, world } = await sharedAgent();
  const expectUnharmed = await neighbours({ agent, world });
  const guiltyId = await submit(agent, 'exits', 'exit');
  await logged(agent, new RegExp(`${guiltyId} called process.exit\\(2\\)`));
  await expectUnharmed();
  const guilty = await agent.ended(guiltyId);
  expect([guilty.error.code, endReasons(guilty)[0], charges(guilty)]).toEqual(['WORKER_TERMINATED', 'crashed', 1]);
});
