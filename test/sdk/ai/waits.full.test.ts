import * as ai6 from 'ai';
import * as ai7 from 'ai-7';
import { describe, expect, test } from 'vitest';
import { durableModel, durableTools } from '../../../libs/sdk/typescript/src/ai';
import { workflow } from '../../../libs/sdk/typescript/src/index';
import { TestRun } from '../../../libs/sdk/typescript/src/testing';
import { call, mockModel, text } from './mock-model';

describe.each([
  [6, 'generateText', ai6],
  [6, 'streamText', ai6],
  [7, 'generateText', ai7],
  [7, 'streamText', ai7],
])('ai %i, %s', (version, way, ai) => {
  function agent(reply) {
    const [prompts, paid] = [[], []];
    const model = mockModel(version, reply, (prompt) => prompts.push(prompt));
    const pay = ai.tool({
      inputSchema: ai.jsonSchema({ type: 'object' }),
      needsApproval: ({ amount }) => amount > 1,
      execute: ({ amount }) => (paid.push(amount), { amount }),
    });
    const payer = workflow('payer', async (prompt, ctx) => {
      const tools = durableTools(ctx, { pay }, {}, { waitForApproval: { timeout: '1d' } });
      return (await ai[way]({ model: durableModel(ctx, model), tools, stopWhen: ai.stepCountIs(3), prompt })).text;
    });
    return { run: new TestRun(payer, 'Pay'), prompts, paid };
  }

  test('each call that needs approval waits for its own signal, and the model hears of denials', async () => {
    const calls = [1, 2, 3, 4].map((amount) => call('pay', { amount }, `call_${amount}`));
    const { run, prompts, paid } = agent(({ turn }) => (turn === 0 ? calls : [text('done')]));
    await run.skipTime('1h');
    expect([run.waitingFor, paid]).toEqual(['signal', [1]]);
    const signalFor = (amount) => run.steps.find(({ input }) => input?.input?.amount === amount).result;
    run.signal(signalFor(3), { approved: false, reason: 'Too much.' });
    run.signal(signalFor(2), { approved: true });
    expect([await run.finish(), paid, prompts.length]).toEqual(['done', [1, 2], 2]);
    expect(Object.fromEntries(prompts[1].at(-1).content.map((part) => [part.toolCallId, part.output]))).toEqual({
      call_1: { type: 'json', value: { amount: 1 } },
      call_2: { type: 'json', value: { amount: 2 } },
      call_3: { type: 'execution-denied', reason: 'Too much.' },
      call_4: { type: 'execution-denied', reason: expect.stringContaining('Nobody answered') },
    });
  });

  test('a long Retry-After is a wait, which takes no step number', async () => {
    const limit = Object.assign(new Error('Slow down.'), {
      isRetryable: true,
      responseHeaders: { 'retry-after': '300' },
    });
    const { run, prompts } = agent(({ tries }) => (tries < 3 ? Promise.reject(limit) : [text('done')]));
    await run.skipTime('299s');
    expect([run.waitingFor, prompts.length]).toEqual(['time', 1]);
    expect([await run.finish(), prompts.length, run.steps.length]).toEqual(['done', 3, 1]);
  });
});
