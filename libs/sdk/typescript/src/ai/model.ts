import type { Context } from '../definitions.js';
import { ownership } from '../execution/ownership.js';
import { Step } from '../execution/step.js';
import { followCallSettings } from './call-settings.js';
import { durableStream, type StreamResult } from './durable-stream.js';
import { storableHeaders } from './failures.js';
import { type CallOptions, ModelStep, responseDefaults } from './model-step.js';
import { joinRun } from './run-state.js';
import type { Part } from './stream-parts.js';

/** A language model of any provider. */
export interface Model {
  doGenerate(options: never): PromiseLike<unknown>;
  doStream(options: never): PromiseLike<unknown>;
}

export interface DurableModelOptions {
  /** The name of its steps. The default is `model`. */
  name?: string;
  /** How often a retryable error is retried. The default is the call's own `maxRetries` on `ai` 7, and 2 on `ai` 6. */
  maxRetries?: number;
  /** False keeps the model's tokens out of the run's live output. */
  emit?: boolean;
}

interface GenerateResult {
  content?: Part[];
  request?: unknown;
  response?: { id?: string; timestamp?: Date; headers?: Record<string, string>; body?: unknown };
}

/** Makes each call of the model a step, so that a resumed run gets the recorded answer and pays for no token twice. */
export function durableModel<Wrapped extends Model>(
  ctx: Context,
  model: Wrapped,
  { name = 'model', maxRetries, emit = true }: DurableModelOptions = {},
): Wrapped {
  if (typeof (model as Partial<Model> | undefined)?.doGenerate !== 'function')
    throw new TypeError(
      "durableModel needs a provider's model, such as openai('gpt-5') or gateway('…'), not its name.",
    );
  followCallSettings();
  const step = new ModelStep(ctx, joinRun(ctx), name, maxRetries, emit);
  const generate = (options: CallOptions): PromiseLike<GenerateResult> =>
    model.doGenerate(options as never) as PromiseLike<GenerateResult>;
  const stream = (options: CallOptions): PromiseLike<StreamResult> =>
    model.doStream(options as never) as PromiseLike<StreamResult>;

  const overrides: Partial<Record<string | symbol, unknown>> = {
    doGenerate: (options: CallOptions) =>
      isInsideStep() ? generate(options) : durableGenerate(step, options, generate),
    doStream: (options: CallOptions) => (isInsideStep() ? stream(options) : durableStream(step, options, stream)),
  };
  // Getters run on the model itself, since they may use its private fields.
  return new Proxy(Object.create(model) as Wrapped, {
    get: (_, key) => (Object.hasOwn(overrides, key) ? overrides[key] : Reflect.get(model, key)),
  });
}

/** Steps do not nest, so the model calls of a sub-agent are a part of the tool call that runs it. */
function isInsideStep(): boolean {
  const owner = ownership.getStore();
  return owner !== undefined && Step.enclosing(owner.execution) !== undefined;
}

async function durableGenerate(
  step: ModelStep,
  options: CallOptions,
  doGenerate: (options: CallOptions) => PromiseLike<GenerateResult>,
): Promise<GenerateResult> {
  const ask = async (abortSignal: AbortSignal, show: (part: Part) => void): Promise<GenerateResult> => {
    // The request is not recorded. It holds the whole conversation, so the journal would grow with the square of its
    // length.
    const { request, response = {}, ...result } = await doGenerate({ ...options, abortSignal });
    result.content?.forEach(show);
    const defaults = responseDefaults();
    const { id = defaults.id, timestamp = defaults.timestamp, headers, body, ...others } = response;
    return { ...result, response: { ...others, id, timestamp, headers: storableHeaders(headers) } };
  };
  const outcome = await step.run({ options, ask });
  if (outcome.answer === undefined) throw outcome.error;
  step.beforeHandling(outcome.answer.content ?? [], outcome, options);
  return outcome.answer;
}
