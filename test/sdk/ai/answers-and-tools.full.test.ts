import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { tool } from '../../../libs/sdk/typescript/src/index';
import { call, text } from './mock-model';
import { agentOf, casesOf, sideBySide, withKills } from './side-by-side';

const afterCalls =
  (...calls) =>
  ({ turn }) =>
    turn === 0 ? calls : [text('Do', 'ne')];
const asText =
  (convert) =>
  ({ output }) => ({ type: 'text', value: convert(output) });

class Money {
  #cents = 1250;
  format() {
    return `$${this.#cents / 100}`;
  }
}

describe.each(casesOf('generateText', 'streamText'))('ai %i, %s', (version, way) => {
  const compare = (scenario) => sideBySide(version, way, scenario);

  test('toModelOutput and the caller get what the tool returned', async () => {
    const execute = () => ({
      bytes: Buffer.from('hi'),
      at: new Map([['due', new Date(0)]]),
      never: new Date(NaN),
      link: new URL('https://example.com/a'),
      tags: new Set([1n]),
      lookalikes: [
        { $berthage: 'date', value: 1 },
        { $berthage: 'Date', value: 1 },
      ],
    });
    const toModelOutput = asText(({ bytes, at, link, tags }) =>
      [bytes.toString('base64'), at.get('due').toISOString(), link.host, tags.has(1n)].join(),
    );
    const { prompts, run } = await compare(() => ({
      reply: afterCalls(call('rich'), call('date'), call('lookalike'), call('nothing')),
      tools: {
        rich: { execute, toModelOutput },
        date: { execute: () => new Date(5), toModelOutput: asText((date) => date.toISOString()) },
        lookalike: { execute: () => ({ $berthage: 'ai-tool', output: 1 }) },
        nothing: { execute: () => undefined },
      },
    }));
    expect(prompts[1]).toContain('aGk=,1970-01-01T00:00:00.000Z,example.com,true');
    expect(run.warnings).toEqual([]);
  });

  test('toModelOutput can call the methods of a class', async () => {
    const decimal = { toJSON: () => '1.5', toFixed: () => '1.50' };
    const { prompts } = await compare(() => ({
      reply: afterCalls(call('price'), call('rate')),
      tools: {
        price: { execute: () => new Money(), toModelOutput: asText((money) => money.format()) },
        rate: { execute: () => ({ decimal }), toModelOutput: asText((rate) => rate.decimal.toFixed()) },
      },
    }));
    expect(prompts[1]).toMatch(/\$12\.5.*1\.50/);
  });

  test('generators, and whatever a tool throws', async () => {
    const throwing = (thrown) => ({ execute: () => Promise.reject(thrown) });
    const tools = {
      progress: {
        async *execute() {
          yield { at: new Date(1) };
          yield 'found';
        },
      },
      breaks: {
        async *execute() {
          yield 'started';
          throw new RangeError('Too far.');
        },
      },
      string: throwing('No.'),
      object: throwing({ code: 7 }),
    };
    const names = Object.keys(tools);
    const { seen } = await compare(() => ({
      reply: ({ turn }) => (turn < 4 ? [call(names[turn])] : [text('Done')]),
      tools,
    }));
    expect(seen.text).toBe('Done');
    if (seen.parts) expect(seen.parts.filter((part) => part.preliminary)).toHaveLength(3);
  });

  test('reasoning, files, sources, provider tools and invalid calls', async () => {
    const bytes = new Uint8Array([0, 255]);
    const { seen } = await compare(() => ({
      reply: afterCalls(
        { type: 'reasoning', deltas: ['Hm', 'm'], providerMetadata: { mock: { signature: 's' } } },
        text('\ud83d', '\ude00', '', '!'),
        { type: 'file', mediaType: 'image/png', data: version === 6 ? bytes : { type: 'data', data: bytes } },
        { type: 'source', sourceType: 'url', id: 's1', url: 'https://example.com' },
        { ...call('web'), providerExecuted: true, dynamic: true },
        { type: 'tool-result', toolCallId: 'call_web', toolName: 'web', result: { hits: 1 }, dynamic: true },
        call('missing'),
      ),
    }));
    expect(seen.steps[0].content.map(({ type }) => type)).toEqual(
      expect.arrayContaining(['reasoning', 'file', 'source', 'tool-error']),
    );
  });

  test('structured output, and input that a schema transforms', async () => {
    const { seen } = await compare((ai) => ({
      reply: ({ turn }) => (turn === 0 ? [call('year', { at: '2020-06-01' })] : [text('{"year"', ':2020}')]),
      tools: {
        year: {
          inputSchema: z.object({ at: z.string().transform((at) => new Date(at)) }),
          execute: ({ at }) => at.getUTCFullYear(),
        },
      },
      settings: { output: ai.Output.object({ schema: z.object({ year: z.number() }) }) },
    }));
    expect(seen.output).toEqual({ year: 2020 });
  });

  test('a sub-agent in a tool can use the durable model', async () => {
    const { run } = await compare((ai) => {
      let model;
      return {
        reply: ({ turn, prompt }) =>
          turn === 0 && prompt[0].content[0].text === 'Go' ? [call('delegate')] : [text('Done')],
        tools: { delegate: { execute: async () => (await ai[way]({ model, prompt: 'Help' })).text } },
        agent: (ask, _, wrapped) => (({ model } = wrapped), ask()),
      };
    });
    expect(run.steps.map(({ name }) => name)).toEqual(['model', 'delegate', 'model', 'report']);
  });
});

const askPerson = tool('ask_person', { recoveryPolicy: 'idempotent_retry' }, ({ approvalId, toolName }) => ({
  type: 'tool-approval-response',
  approvalId,
  approved: toolName === 'pay',
}));

async function askWithApprovals(ask, ctx, settings) {
  const first = await ask(settings);
  const content = [];
  for (const { type, approvalId, toolCall } of first.steps[0].content)
    if (type === 'tool-approval-request')
      content.push(await ctx.call(askPerson, { approvalId, toolName: toolCall.toolName }));
  const messages = [{ role: 'user', content: 'Go' }, ...first.messages, { role: 'tool', content }];
  return { first, second: await ask({ ...settings, messages }) };
}

describe.each(casesOf('generateText', 'streamText', 'ToolLoopAgent.generate', 'ToolLoopAgent.stream'))(
  'ai %i, %s',
  (version, way) => {
    test('an approval keeps its id', async () => {
      const { prompts, run } = await sideBySide(version, way, () => ({
        reply: afterCalls(call('pay'), call('wipe')),
        tools: {
          pay: { needsApproval: true, execute: () => 'paid' },
          wipe: { needsApproval: async () => true, execute: () => 'wiped' },
        },
        agent: (ask, ctx) => askWithApprovals(ask, ctx, { abortSignal: new AbortController().signal }),
      }));
      expect(prompts[1]).toMatch(/"paid".*execution-denied/);
      const ids = run.steps.filter(({ name }) => name === 'ask_person').map(({ input }) => input.approvalId);
      expect(new Set(ids).size).toBe(2);
    });
  },
);

test.each(casesOf('generateText', 'streamText'))('ai %i, %s: parallel agents keep their ids', async (version, way) => {
  const { seen } = await withKills(
    agentOf(version, way, () => ({
      reply: afterCalls(call('pay')),
      tools: { pay: { needsApproval: version === 6, execute: () => 'paid' } },
      settings: { toolApproval: { pay: 'user-approval' }, timeout: { stepMs: 600_000 } },
      agent: (ask, ctx) => Promise.all([askWithApprovals(ask, ctx), askWithApprovals(ask, ctx)]),
    })),
  );
  expect(seen.map(({ second }) => second.text)).toEqual(['Done', 'Done']);
});

test('two runs get different approval ids, and steps get fresh random numbers', async () => {
  const drawn = [];
  const agent = agentOf(7, 'generateText', () => ({
    reply: afterCalls(call('pay')),
    tools: { pay: { needsApproval: true, execute: () => 'paid' } },
    agent: async (ask, ctx) => {
      drawn.push(await ctx.step('draw', () => Math.random()));
      drawn.push((await ask()).steps[0].content.at(-1).approvalId);
      return null;
    },
  }));
  await agent.durable().finish();
  await agent.durable().finish();
  expect(new Set(drawn).size).toBe(4);
});

test('large results reach the model, and a generator that yields much does not fail', async () => {
  const toModelOutput = asText((bytes) => `${bytes.byteLength} bytes`);
  const { run, attempts, finish } = agentOf(7, 'generateText', () => ({
    reply: afterCalls(call('image'), call('video'), call('draft')),
    tools: {
      image: { execute: () => Buffer.alloc(1_500_000, 200), toModelOutput },
      video: { execute: () => Buffer.alloc(3_500_000, 200), toModelOutput },
      draft: {
        async *execute() {
          for (let count = 0; count < 100; count++) yield 'x'.repeat(50_000);
          yield 'drafted';
        },
      },
    },
    agent: async (ask) => (await ask()).text,
  })).durable();
  await run.killAt('model', 'before_effect', { occurrence: 2 });
  expect(await finish()).toBe('Done');
  expect(attempts[1][0]).toMatch(/1500000 bytes.*3500000 bytes.*drafted/);
  expect(run.steps[1].result).toHaveLength(1_500_000);
  expect(run.warnings).toEqual([expect.stringContaining('The result of video is too large to store')]);
});
