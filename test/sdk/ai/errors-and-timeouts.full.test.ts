import { AsyncResource } from 'node:async_hooks';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { retryAfterMs } from '../../../libs/sdk/typescript/src/ai/retries';
import { call, text } from './mock-model';
import { agentOf, casesOf, sideBySide, withKills } from './side-by-side';

const OVERLOADED = { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } };

function refusal(ai, statusCode) {
  const details = { url: 'https://example.com', requestBodyValues: { prompt: 'Go' }, data: { error: { code: 'no' } } };
  return new ai.APICallError({
    message: `Status ${statusCode}`,
    statusCode,
    responseHeaders: { 'retry-after': '0' },
    ...details,
  });
}

describe.each(casesOf('generateText', 'streamText'))('ai %i, %s', (version, way) => {
  test.each([
    ['a refusal', [400], undefined, 1],
    ['a rate limit that passes', [429, 529], undefined, 3],
    ['a rate limit that stays', [429, 429, 429, 429], undefined, 3],
    ['a rate limit and then a refusal', [429, 401], undefined, 2],
    ['maxRetries: 4', [500, 500, 500, 500], 4, 5],
    ['maxRetries: 0', [429], 0, 1],
  ])('%s', async (_, statuses, maxRetries, requests) => {
    const { prompts, run } = await sideBySide(version, way, (ai) => ({
      reply: ({ tries }) =>
        tries > statuses.length ? [text('At last')] : Promise.reject(refusal(ai, statuses[tries - 1])),
      settings: { maxRetries },
      modelOptions: version === 6 ? { maxRetries } : {},
      agent: async (ask) => {
        const seen = await ask();
        const error = seen.callbacks.find((one) => one instanceof Error) ?? seen.error;
        const last = error?.lastError ?? error;
        // On ai 6 the adapter cannot know that the AI SDK would not retry, so it must hide the class.
        const isApiError = (version === 6 && maxRetries === 0) || ai.APICallError.isInstance(last);
        const { statusCode, data, responseHeaders } = last ?? {};
        return [
          seen,
          ai.RetryError.isInstance(error),
          error?.errors?.length,
          isApiError,
          statusCode,
          data,
          responseHeaders,
        ];
      },
    }));
    expect(prompts).toHaveLength(requests);
    expect(JSON.stringify(run.steps[0])).not.toContain('"Go"');
  });
});

describe.each([6, 7])('a stream on ai %i', (version) => {
  const streamed = (reply) => withKills(agentOf(version, 'streamText', () => ({ reply })));

  test.each([
    ['before any content', [OVERLOADED]],
    ['after some content', [text('Lost'), OVERLOADED]],
    [
      'as a nested object',
      [{ type: 'error', error: { type: 'error', error: { code: 'server_error', message: 'Sorry' } } }],
    ],
  ])('is asked for again when it reports an overload %s', async (_, failing) => {
    const { seen, prompts } = await streamed(({ tries }) => (tries === 1 ? failing : [text('At last')]));
    expect([seen.text, seen.callbacks, prompts.length]).toEqual(['At last', ['step stop', 'finish At last'], 2]);
  });

  test('reports an overload that stays, after maxRetries more tries', async () => {
    const { seen, prompts } = await streamed(() => [OVERLOADED]);
    expect(prompts).toHaveLength(3);
    expect(JSON.stringify(seen.callbacks[0])).toContain('Overloaded');
  });

  test.each([
    ['an object', { type: 'invalid_request_error', message: 'Filtered' }],
    ['an Error', new SyntaxError('Bad JSON')],
  ])('keeps the text before an error that is %s', async (_, error) => {
    const long = 'x'.repeat(10_000);
    const { seen, run } = await sideBySide(version, 'streamText', () => ({
      reply: () => [text(long, '!'), { type: 'error', error }],
    }));
    expect([seen.text, run.steps[0].status]).toEqual([`${long}!`, 'failed']);
  });

  test('that breaks off throws to its reader', async () => {
    const { seen } = await sideBySide(version, 'streamText', () => ({
      reply: () => [text('Half'), () => Promise.reject(new TypeError('terminated'))],
      agent: async (ask) => ({ ...(await ask()), parts: undefined }),
    }));
    expect(seen.error).toBe('error TypeError: terminated');
  });
});

test('ai 7: streamRetries starts a stream again after a lasting error', async () => {
  const { run, finish } = agentOf(7, 'streamText', () => ({
    reply: ({ tries }) =>
      tries === 1 ? [text('Lost'), { type: 'error', error: { message: 'Odd' } }] : [text('At last')],
    settings: { streamRetries: 1 },
  })).durable();
  await run.killAt('report', 'after_result');
  expect((await finish()).text).toBe('At last');
});

test.each([
  [{ 'retry-after': '90' }, 90_000],
  [{ 'Retry-After': '1.5' }, 1500],
  [{ 'retry-after': 'Thu, 01 Jan 1970 00:02:00 GMT' }, 119_000],
  [{ 'retry-after': '9', 'retry-after-ms': '250' }, 250],
  [{ 'retry-after': '9', 'retry-after-ms': 'soon' }, 9000],
  [{ 'retry-after': '0' }, 0],
  [{ 'retry-after': '86400' }, undefined],
  [{ 'retry-after': '-1' }, undefined],
  [{ 'retry-after': 'Thu, 01 Jan 1970 00:00:00 GMT' }, undefined],
  [{ 'retry-after': '' }, undefined],
  [{}, undefined],
])('the headers %j ask for a wait of %s ms', (headers, waitMs) => {
  expect(retryAfterMs(headers, 1000)).toBe(waitMs);
});

describe('with a clock that only the mocks move', () => {
  beforeEach(() => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    vi.spyOn(AbortSignal, 'timeout').mockImplementation((ms) => {
      const controller = new AbortController();
      setTimeout(() => controller.abort(new DOMException('Timed out', 'TimeoutError')), ms);
      return controller.signal;
    });
  });
  afterEach(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
  });

  const pass = (ms) => async () => {
    await new Promise(setImmediate);
    vi.advanceTimersByTime(ms);
  };
  /** Takes ten seconds, and gives up when the signal says so, as fetch does. */
  const stall = (signal) => async () => {
    await pass(10_000)();
    signal.throwIfAborted();
  };
  /** The words of an answer that is cut off are never shown, since they were not recorded. */
  const outcomeOf = async (ask, settings) => {
    const { parts, ...seen } = await ask(settings);
    return { ...seen, lastPart: parts?.at(-1) };
  };

  describe.each(casesOf('generateText', 'streamText'))('ai %i, %s', (version, way) => {
    const timeouts = [1000, { stepMs: 1000 }];
    if (way === 'streamText') timeouts.push({ chunkMs: 1000 });

    test.each(timeouts.flatMap((timeout) => [0, 1].map((turn) => [timeout, turn])))(
      'timeout %j ends a stall in turn %i',
      async (timeout, stalling) => {
        const { seen } = await sideBySide(version, way, () => ({
          reply: ({ turn, signal }) =>
            turn < stalling ? [call('quick')] : [text('Half'), stall(signal), text('Late')],
          tools: { quick: { execute: () => 1 } },
          agent: (ask) => outcomeOf(ask, { timeout }),
        }));
        expect(JSON.stringify(seen)).toMatch(/timeout|Timed out/);
      },
    );

    test.each([
      ['heeds', { totalMs: 1000 }],
      ['ignores', { totalMs: 1000 }],
      ['heeds', { totalMs: 1000, toolMs: 5000 }],
    ])('a tool that %s the timeout %j ends the loop', async (manner, timeout) => {
      const { prompts } = await withKills(
        agentOf(version, way, () => ({
          reply: ({ turn }) => (turn === 0 ? [call('slow')] : [text('Done')]),
          tools: {
            slow: { execute: (_, { abortSignal }) => (manner === 'heeds' ? stall(abortSignal) : pass(10_000))() },
          },
          agent: async (ask) => {
            const { error, lastPart } = await outcomeOf(ask, { timeout });
            expect(lastPart?.type ?? error.name).toMatch(/abort|TimeoutError/);
            return [error, lastPart];
          },
        })),
      );
      expect(prompts).toHaveLength(1);
    });

    test.each(['model', 'tool'])("the caller's own abort, during a %s", async (during) => {
      const { prompts } = await withKills(
        agentOf(version, way, () => {
          const controller = new AbortController();
          const abort = async () => {
            controller.abort();
            controller.signal.throwIfAborted();
          };
          return {
            reply: () => [during === 'model' ? abort : call('stop')],
            tools: { stop: { execute: abort } },
            agent: async (ask) => (await ask({ abortSignal: controller.signal })).text ?? 'no answer',
          };
        }),
      );
      expect(prompts).toHaveLength(1);
    });
  });

  test.each([6, 7])(
    'ai %i: an abort from outside the run ends the loop, and a replay leaves that signal alone',
    async (version) => {
      let shutdown;
      const outside = AsyncResource.bind(() => shutdown.abort());
      const { run, attempts, finish } = agentOf(version, 'generateText', () => ({
        reply: () => [call('stop')],
        tools: { stop: { execute: outside } },
        agent: (ask) => ask({ abortSignal: (shutdown = new AbortController()).signal }),
      })).durable();
      await run.killAt('report', 'after_result');
      expect((await finish()).error).toMatch(/^error AbortError/);
      expect([attempts[1], shutdown.signal.aborted]).toEqual([[], false]);
    },
  );

  test.each([6, 7])('ai %i: a slow stream that keeps coming is not timed out', async (version) => {
    const { seen } = await sideBySide(version, 'streamText', () => ({
      reply: () => [text('a', pass(600), 'b', pass(600), 'c', pass(600), 'd')],
      settings: { timeout: { chunkMs: 1000, firstChunkMs: 1000 } },
    }));
    expect(seen.text).toBe('abcd');
  });

  test('ai 7: firstChunkMs ends a stream that opens and says nothing', async () => {
    const { seen } = await sideBySide(7, 'streamText', () => ({
      reply: ({ signal }) => [stall(signal), text('Late')],
      agent: (ask) => outcomeOf(ask, { timeout: { firstChunkMs: 1000 } }),
    }));
    expect(seen.lastPart).toEqual({ type: 'abort', reason: expect.stringContaining('First chunk timeout of 1000ms') });
  });

  test.each(['generateText', 'streamText'])("ai 7, %s: a tool's own timeout fails that call only", async (way) => {
    const { seen } = await sideBySide(7, way, () => ({
      reply: ({ turn }) => (turn === 0 ? [call('slow')] : [text('Done')]),
      tools: { slow: { execute: (_, { abortSignal }) => stall(abortSignal)() } },
      settings: { timeout: { totalMs: 600_000, tools: { slowMs: 1000 } } },
    }));
    expect([seen.steps[0].content.at(-1).error, seen.text]).toEqual(['error TimeoutError: Timed out', 'Done']);
  });
});
