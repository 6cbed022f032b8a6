import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { generateText, jsonSchema, stepCountIs, streamText, tool, ToolLoopAgent } from 'ai';
import { expect, test } from 'vitest';
import { callOf, durableModel, durableTools } from '../../../libs/sdk/typescript/src/ai';
import { workflow } from '../../../libs/sdk/typescript/src/index';
import { RunHeldError, TestRun } from '../../../libs/sdk/typescript/src/testing';
import oldJournals from '../../compatibility/ai-journals-0.1.0.json';
import { scriptedModel, triageScript } from '../../support/scripted-model';
import { until } from '../../support/wait';
import { call, mockModel, text } from './mock-model';
import { oldAgent } from './old-journals';
import { sideBySide, VERSIONS } from './side-by-side';

const ways = {
  generateText: (settings) => generateText(settings),
  streamText: (settings) => streamText(settings),
  ToolLoopAgent: ({ prompt, ...settings }) => new ToolLoopAgent(settings).generate({ prompt }),
};

async function agent({ way = 'generateText', script = triageScript, recovery } = {}) {
  const { url, requests } = await scriptedModel(script);
  const keys = [];
  const inputSchema = jsonSchema({ type: 'object' });
  const tools = {
    search_logs: tool({
      inputSchema,
      async *execute({ service }) {
        yield 'searching';
        if (service === 'broken') throw new Error('No such service.');
        yield `errors in ${service}`;
      },
    }),
    create_incident: tool({ inputSchema, execute: (_, options) => `#${keys.push(callOf(options).idempotencyKey)}` }),
  };
  const triage = workflow('triage', async (prompt, ctx) => {
    const result = await ways[way]({
      model: durableModel(ctx, createOpenAICompatible({ name: 'scripted', baseURL: url })('any')),
      tools: durableTools(ctx, tools, recovery),
      stopWhen: stepCountIs(10),
      prompt,
    });
    const [text, { totalTokens }, { timestamp }] = await Promise.all([result.text, result.totalUsage, result.response]);
    return { text, totalTokens, answeredAt: timestamp.getTime() };
  });
  return { run: new TestRun(triage, 'Checkout is slow'), requests, keys };
}

test.each(Object.keys(ways))('%s repeats no model call, and tells the model of an unknown outcome', async (way) => {
  const { run, requests, keys } = await agent({ way });
  await run.killAt('create_incident');
  expect(requests).toHaveLength(2);
  expect(await run.finish()).toEqual({ text: 'Opened #2', totalTokens: 40, answeredAt: 1_700_000_000_000 });
  expect(requests.map(({ messages }) => messages.at(-1).content)).toEqual([
    'Checkout is slow',
    'errors in checkout',
    expect.stringContaining('The call to create_incident was cut off, and may or may not have taken effect.'),
    '#2',
  ]);
  expect(keys).toEqual([keys[0], keys[0]]);
  expect(JSON.stringify(run.steps)).not.toContain('Checkout is slow');
});

test('a tool follows its own policy and check', async () => {
  const held = await agent({ recovery: { create_incident: { recoveryPolicy: 'hold' } } });
  await held.run.killAt('create_incident');
  await expect(held.run.finish()).rejects.toThrow(RunHeldError);

  const checked = await agent({ recovery: { create_incident: { check: ({ title }) => ({ result: title }) } } });
  await checked.run.killAt('create_incident');
  expect([(await checked.run.finish()).text, checked.keys.length]).toEqual(['Opened Timeouts', 1]);
});

test.each(['generateText', 'streamText'])('%s replays the results and errors of parallel tools', async (way) => {
  const calls = ['a', 'broken', 'c'].map((service) => ['search_logs', { service }]);
  const sumUp = (messages) => messages.slice(2).map(({ content }) => content);
  const script = (messages) => (messages.length === 1 ? { calls } : { text: sumUp(messages).sort().join() });
  const { run, requests } = await agent({ way, script });
  await run.killAt('model', 'before_effect', { occurrence: 2 });
  expect([(await run.finish()).text, requests.length]).toEqual(['No such service.,errors in a,errors in c', 2]);
});

test('a rate limit is retried within the step, and a refusal is not', async () => {
  const limited = await agent({ script: (_, number) => (number < 3 ? { status: 429 } : { text: 'At last' }) });
  expect([(await limited.run.finish()).text, limited.run.steps.length]).toEqual(['At last', 1]);

  const refused = await agent({ script: () => ({ status: 401 }) });
  await expect(refused.run.finish()).rejects.toThrow('AI_APICallError: Scripted.');
  expect(refused.requests).toHaveLength(1);
});

test('the bytes of a file come back as bytes', async () => {
  const content = [{ type: 'file', data: new Uint8Array([0, 255]) }];
  const model = { doGenerate: async () => ({ content }) };
  const draw = workflow('draw', async (_, ctx) => {
    expect((await durableModel(ctx, model).doGenerate({})).content).toEqual(content);
    return 'same';
  });
  expect(await new TestRun(draw).finish()).toBe('same');
});

test("a misspelt tool or option, or a model's bare name, is refused", () => {
  const tools = { page: { execute() {} } };
  expect(() => durableTools({}, tools, { pgae: {} })).toThrow('There is no tool pgae. The tools are page.');
  expect(() => durableTools({}, tools, { page: { policy: 'hold' } })).toThrow('unknown option policy');
  expect(() => durableModel({}, 'openai/gpt-5')).toThrow("needs a provider's model");
});

test.each([6, 7])(
  'ai %i streams the same with the adapter as without, wherever the worker is killed',
  async (version) => {
    const execute = () => ({ bytes: Buffer.from('hi'), at: new Date(0) });
    const toModelOutput = ({ output }) => ({ type: 'text', value: `${output.bytes} at ${output.at.toISOString()}` });
    const { prompts } = await sideBySide(version, 'streamText', () => ({
      reply: ({ turn }) => (turn === 0 ? [call('read')] : [text('May ', 'I?'), call('pay')]),
      tools: { read: { execute, toModelOutput }, pay: { needsApproval: true, execute } },
    }));
    expect(prompts[1]).toContain('hi at 1970-01-01T00:00:00.000Z');
  },
);

test.each(oldJournals)(
  'a journal of the 0.1.0 adapter replays as before: ai $version, $way',
  async ({ version, way, steps, output }) => {
    const requests = [];
    const sdk = { workflow, durableModel, durableTools };
    const run = new TestRun(
      oldAgent(sdk, VERSIONS[version], version, way, (prompt) => requests.push(prompt)),
      undefined,
    );
    for (const step of steps) run.journal.write(step);
    expect([await run.finish(), requests]).toEqual([output, []]);
  },
);

test('tokens are emitted as they come, and taken back when the model is asked again', async () => {
  const overloaded = { type: 'error', error: { type: 'overloaded_error' } };
  const shown = () => run.liveOutput.map(({ value = 'reset' }) => value);
  const isShown = () => until(() => shown().includes('Hel'));
  const model = mockModel(6, ({ tries }) =>
    tries === 1 ? [text('Oh'), overloaded] : [{ type: 'reasoning', deltas: ['hm'] }, text('Hel', isShown, 'lo')],
  );
  const chat = workflow('chat', async (prompt, ctx) => {
    await streamText({ model: durableModel(ctx, model), prompt }).text;
    await generateText({
      model: durableModel(
        ctx,
        mockModel(6, () => [text('All ', 'at once')]),
      ),
      prompt,
    });
    await streamText({ model: durableModel(ctx, model, { emit: false }), prompt }).text;
  });
  const run = new TestRun(chat, 'Hi');
  await run.finish();
  expect(shown()).toEqual(['Oh', 'reset', { reasoning: 'hm' }, 'Hel', 'lo', 'All at once']);
});
