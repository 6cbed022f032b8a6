import { setTimeout as pause } from 'node:timers/promises';
import type { Context } from '../definitions.js';
import { fromJournal, toJournal } from './journal-form.js';

const FIRST_RETRY_DELAY_MS = 2000;
const MAX_RETRY_AFTER_MS = 60_000;

/** A language model of any provider. */
export interface Model {
  doGenerate(options: never): PromiseLike<unknown>;
  doStream(options: never): PromiseLike<unknown>;
}

export interface DurableModelOptions {
  /** The name of its steps. The default is `model`. */
  name?: string;
  /** For errors that the provider marks as worth another try. The default is 2. It replaces the AI SDK's `maxRetries`. */
  maxRetries?: number;
}

interface CallOptions {
  abortSignal?: AbortSignal;
}

interface Part {
  type: string;
  id?: string;
  delta?: string;
  error?: unknown;
  providerMetadata?: unknown;
}

/** Makes each call of the model a step, so that a resumed run gets the recorded answer and pays for no token twice. */
export function durableModel<Wrapped extends Model>(
  ctx: Context,
  model: Wrapped,
  { name = 'model', maxRetries = 2 }: DurableModelOptions = {},
): Wrapped {
  if (typeof (model as Partial<Model> | undefined)?.doGenerate !== 'function')
    throw new TypeError(
      "durableModel needs a provider's model, such as openai('gpt-5') or gateway('…'), not its name.",
    );

  const journaled = async <Result>(options: CallOptions, ask: (options: never) => Promise<Result>): Promise<Result> =>
    fromJournal(
      await ctx.step(name, async ({ signal }) => {
        const abortSignal = options.abortSignal ? AbortSignal.any([signal, options.abortSignal]) : signal;
        return toJournal(await retrying(() => ask({ ...options, abortSignal } as never), maxRetries, abortSignal));
      }),
    ) as Result;

  const overrides: Partial<Record<string | symbol, unknown>> = {
    doGenerate: (options: CallOptions) =>
      journaled(options, async (given) => {
        // The request holds the whole conversation, which would make the journal grow with its square.
        const { request, response, ...result } = (await model.doGenerate(given)) as {
          request?: unknown;
          response?: object;
        };
        return { ...result, response: response && { ...response, body: undefined, headers: undefined } };
      }),
    doStream: async (options: CallOptions) => {
      const parts = await journaled(options, async (given) =>
        readWhole(((await model.doStream(given)) as { stream: AsyncIterable<Part> }).stream),
      );
      const stream = new ReadableStream<Part>({
        start(controller) {
          for (const part of parts) controller.enqueue(part);
          controller.close();
        },
      });
      return { stream };
    },
  };
  // Getters run on the model itself, since they may use its private fields.
  return new Proxy(Object.create(model) as Wrapped, {
    get: (_, key) => (Object.hasOwn(overrides, key) ? overrides[key] : Reflect.get(model, key)),
  });
}

/** Nothing may act on an answer before all of it is recorded. Neighbouring deltas are joined, to keep the journal small. */
async function readWhole(stream: AsyncIterable<Part>): Promise<Part[]> {
  const parts: Part[] = [];
  for await (const part of stream) {
    if (part.type === 'error') throw part.error;
    const last = parts.at(-1);
    const continues = last?.type === part.type && last.id === part.id && part.providerMetadata === undefined;
    if (continues && last.delta !== undefined && part.delta !== undefined) last.delta += part.delta;
    else parts.push({ ...part });
  }
  return parts;
}

/** The AI SDK retries only errors of its own classes, and a step's error reaches it as a StepError. */
async function retrying<Result>(ask: () => Promise<Result>, maxRetries: number, signal: AbortSignal): Promise<Result> {
  for (let retries = 0; ; retries++) {
    try {
      return await ask();
    } catch (error) {
      const { isRetryable, responseHeaders } = (error ?? {}) as {
        isRetryable?: unknown;
        responseHeaders?: Partial<Record<string, string>>;
      };
      if (isRetryable !== true || retries >= maxRetries) throw error;
      const askedMs = Number(responseHeaders?.['retry-after-ms'] ?? Number(responseHeaders?.['retry-after']) * 1000);
      const delayMs = askedMs >= 0 && askedMs <= MAX_RETRY_AFTER_MS ? askedMs : FIRST_RETRY_DELAY_MS * 2 ** retries;
      await pause(delayMs, undefined, { signal });
    }
  }
}
