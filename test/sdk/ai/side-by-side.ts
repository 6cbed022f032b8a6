import * as ai6 from 'ai';
import * as ai7 from 'ai-7';
import { expect } from 'vitest';
import { durableModel, durableTools } from '../../../libs/sdk/typescript/src/ai';
import { tool, workflow } from '../../../libs/sdk/typescript/src/index';
import { TestRun } from '../../../libs/sdk/typescript/src/testing';
import { mockModel } from './mock-model';

globalThis.AI_SDK_LOG_WARNINGS = false;

export const VERSIONS = { 6: ai6, 7: ai7 };
const MEASURED = new Set(['performance', 'toolExecutionMs', 'durationMs', 'request', 'stack']);
const report = tool('report', { recoveryPolicy: 'idempotent_retry' }, () => undefined);
const NO_JOURNAL = { step: async (_, run) => run(), call: async ({ run }, input) => run(input) };

/** Text that shows the types in a value, and leaves out what is measured anew each time. */
function show(value) {
  return JSON.stringify(value, function (key, json) {
    const member = this[key];
    if (MEASURED.has(key)) return undefined;
    if (member instanceof Error) return `error ${member.name}: ${member.message}`;
    if (member instanceof Date || member instanceof URL) return `${member.constructor.name} ${json}`;
    if (member instanceof Uint8Array) return `${member.constructor.name} ${Buffer.from(member).toString('base64')}`;
    if (member instanceof Map || member instanceof Set) return [member.constructor.name, ...member];
    return typeof member === 'bigint' ? `${member}n` : json;
  });
}

/** Ids and times differ between two runs, with the adapter or without. */
function withoutIds(shown) {
  return JSON.parse(
    shown.replace(/\b(aitxt|call)-\w{24}/g, 'ID').replace(/"timestamp":"Date [^"]+"/g, '"timestamp":"now"'),
  );
}

/** Calls the model in one of the four ways, and gives all that the caller gets to see. */
async function observe(ai, way, settings) {
  const seen = { callbacks: [] };
  const { prompt = 'Go', messages, abortSignal, ...rest } = settings;
  const input = { abortSignal, ...(messages ? { messages } : { prompt }) };
  const all = {
    stopWhen: ai.stepCountIs(5),
    onStepFinish: ({ finishReason }) => void seen.callbacks.push(`step ${finishReason}`),
    onFinish: ({ text }) => void seen.callbacks.push(`finish ${text}`),
    onAbort: () => void seen.callbacks.push('abort'),
    onError: ({ error }) => void seen.callbacks.push(error),
    ...rest,
  };
  try {
    const [name, method] = way.split('.');
    const result = await (method ? new ai[name](all)[method](input) : ai[name]({ ...all, ...input }));
    if (result.fullStream) {
      seen.parts = [];
      for await (const part of result.fullStream) seen.parts.push(part);
    }
    const steps = await result.steps;
    seen.steps = steps.map(({ content, response, warnings, usage }) => ({ content, response, warnings, usage }));
    seen.messages = (await result.responseMessages) ?? (await result.response).messages;
    seen.text = await result.text;
    if (settings.output) seen.output = await result.output;
  } catch (error) {
    seen.error = error;
  }
  return seen;
}

/**
 * `scenario(ai)` gives `reply` for the mock model, `tools`, `settings` for the call, and optionally an `agent` that does
 * more than one call. The result has `plain()`, and `durable()`, which gives a run that has not started.
 */
export function agentOf(version, way, scenario) {
  const ai = VERSIONS[version];
  const prepare = () => {
    const prompts = [];
    const { reply, tools = {}, settings, modelOptions, agent = (ask) => ask() } = scenario(ai);
    const model = mockModel(version, reply, (prompt) => prompts.push(show(prompt)));
    const inputSchema = ai.jsonSchema({ type: 'object' });
    const declared = Object.fromEntries(Object.entries(tools).map(([name, one]) => [name, { inputSchema, ...one }]));
    const run = async (wrapped, ctx) =>
      show(await agent((more) => observe(ai, way, { ...wrapped, ...settings, ...more }), ctx, wrapped));
    return { prompts, model, declared, modelOptions, run };
  };
  return {
    async plain() {
      const { prompts, model, declared, run } = prepare();
      return { seen: withoutIds(await run({ model, tools: declared }, NO_JOURNAL)), prompts };
    },
    durable() {
      const attempts = [];
      const agent = workflow('agent', async (_, ctx) => {
        const { prompts, model, declared, modelOptions, run } = prepare();
        attempts.push(prompts);
        const recovery = Object.fromEntries(
          Object.keys(declared).map((name) => [name, { recoveryPolicy: 'idempotent_retry' }]),
        );
        const shown = await run(
          { model: durableModel(ctx, model, modelOptions), tools: durableTools(ctx, declared, recovery) },
          ctx,
        );
        // A replay that sees anything else, even another id, fails here with REPLAY_MISMATCH.
        await ctx.call(report, shown);
        return shown;
      });
      const run = new TestRun(agent, undefined);
      return { run, attempts, finish: async () => withoutIds(await run.finish()) };
    },
  };
}

/** Runs the agent whole, and then killed at each moment of each step. Gives what it saw, which must be the same each time. */
export async function withKills(agent) {
  const whole = agent.durable();
  const seen = await whole.finish();
  const [prompts] = whole.attempts;
  const { steps } = whole.run;
  for (const [index, { name }] of steps.entries()) {
    const occurrence = steps.slice(0, index + 1).filter((step) => step.name === name).length;
    for (const moment of name === 'report' ? ['after_result'] : ['before_effect', 'after_effect', 'after_result']) {
      const killed = agent.durable();
      await killed.run.killAt(name, moment, { occurrence });
      expect(await killed.finish(), `killed at ${name} ${occurrence}, ${moment}`).toEqual(seen);
      expect(prompts).toEqual(expect.arrayContaining(killed.attempts[1]));
      if (name === 'report') expect(killed.attempts[1]).toEqual([]);
    }
  }
  return { seen, prompts, run: whole.run };
}

/** The caller and the model must see the same with the adapter as without, wherever the worker is killed. */
export async function sideBySide(version, way, scenario) {
  const agent = agentOf(version, way, scenario);
  const plain = await agent.plain();
  const durable = await withKills(agent);
  expect(durable.seen).toEqual(plain.seen);
  expect(durable.prompts).toEqual(plain.prompts);
  return durable;
}

export function casesOf(...ways) {
  return [6, 7].flatMap((version) => ways.map((way) => [version, way]));
}
