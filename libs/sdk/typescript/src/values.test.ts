import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { StepError, tool, workflow } from './index.js';
import { TestRun } from './testing.js';

/** What a workflow sees of a step's result or error on its first run, and on a replay. */
async function seenOf(work) {
  const seen = [];
  const run = new TestRun(
    workflow('keeps', async (_, ctx) => {
      seen.push(await ctx.step('load', work).catch((error) => error));
      await ctx.step('next', () => 1);
    }),
  );
  await run.killAt('next');
  await run.finish();
  expect(seen).toHaveLength(2);
  return { seen, warnings: run.warnings };
}

class Invoice {
  total = 5;
}

function cyclicMap() {
  const map = new Map();
  return map.set('self', map);
}

describe("a step's result", () => {
  test.each([
    ['a Map', new Map([[{ id: 1 }, new Set([1n, undefined])]]).set('none', undefined)],
    ['a Buffer', { files: [Buffer.from('päck')] }],
    ['a part of a larger Buffer', Buffer.from('abcdef').subarray(2, 4)],
    ['typed arrays', [new Float32Array([0.5, -1]), new BigInt64Array([-1n]), new Uint8Array(8).subarray(3)]],
    ['an ArrayBuffer and a view', [Uint8Array.of(1, 2).buffer, new DataView(Uint8Array.of(7).buffer)]],
    ['numbers that JSON lacks', [new Set([NaN, Infinity, -Infinity]), 2n ** 70n]],
    ['a Map with a field', Object.assign(new Map([['a', 1]]), { total: 1 })],
    ['a RegExp', /a\/b/giu],
    ['data that looks like a tag', { $berthage: 'Map', value: [[1, { $berthage: 'Object', value: [] }]] }],
    ['data with a field named __proto__', Object.assign(JSON.parse('{"__proto__": [1]}'), { ids: new Set([1]) })],
    ['text that names the tag', '{"$berthage":"Map"}'],
  ])('comes back whole, with no warning: %s', async (_, value) => {
    expect(await seenOf(() => value)).toStrictEqual({ seen: [value, value], warnings: [] });
  });

  test('keeps the errors that Promise.allSettled returns', async () => {
    const reason = Object.assign(new RangeError('too far'), { limits: { km: 5 } });
    const { seen } = await seenOf(() => Promise.allSettled([Promise.reject(reason)]));
    for (const [result] of seen) {
      expect([result.reason.name, result.reason.message]).toEqual(['RangeError', 'too far']);
      expect(JSON.stringify(result.reason)).toBe('{"limits":{"km":5}}');
    }
  });

  test('is as code for 0.1.0 expects it: a Date is a string, and a Buffer has `type` and `data`', async () => {
    const { seen, warnings } = await seenOf(() => [new Date(0), new URL('https://example.com'), Buffer.of(1, 2)]);
    for (const [date, url, { type, data }] of seen)
      expect([date, url, type, data]).toEqual(['1970-01-01T00:00:00.000Z', 'https://example.com/', 'Buffer', [1, 2]]);
    expect(Object.assign(seen[0][2], { type: 'text', data: 'AQI=' }).data).toBe('AQI=');
    expect(warnings).toEqual([]);
  });

  test.each([
    ['an instance', { invoice: new Invoice() }, { invoice: { total: 5 } }, 'Invoice'],
    ['a promise that was not awaited', [Promise.resolve(1)], [{}], 'Promise'],
    ['NaN, which was null on 0.1.0', { retries: NaN }, { retries: null }, 'NaN'],
    ['an iterator', new Map().values(), {}, 'Map Iterator'],
    ['a match', /(?<id>a)/.exec('ab'), ['a', 'a'], 'groups'],
    ['a Response', new Response('body'), {}, 'Response'],
    ['a function', { close() {} }, {}, 'function'],
    ['what toJSON returns', { toJSON: () => ({ query: new URLSearchParams('a=1') }) }, { query: {} }, 'URLSearch'],
    ['a Map with a cycle', { map: cyclicMap(), size: 1 }, { map: {}, size: 1 }, 'Map.*cycle'],
    ['an ArrayBuffer past the limit', new ArrayBuffer(5 << 20), {}, 'ArrayBuffer.*above the limit of 4 MiB'],
  ])('warns of what cannot be kept, and the run completes: %s', async (_, value, kept, type) => {
    expect(await seenOf(() => value)).toStrictEqual({
      seen: [kept, kept],
      warnings: [expect.stringMatching(new RegExp(`^The result of load .*${type}`))],
    });
  });

  test('may hold 2.9 MiB of bytes, and is refused above the limit with the size that it would take', async () => {
    expect((await seenOf(() => Buffer.alloc(2.9 * 2 ** 20))).seen[1].length).toBe(3_040_870);
    expect((await seenOf(() => Buffer.alloc(3.3 * 2 ** 20))).seen[1].message).toContain('is 4.4 MiB');
  });
});

test("a tool gets its input whole, under the key that the input's plain JSON gives", async () => {
  const input = { tags: new Set(['a']), file: Buffer.of(1) };
  const upload = tool('upload', {}, (given) => given);
  const run = new TestRun(workflow('uploads', async (_, ctx) => void (await ctx.call(upload, input))));
  await run.finish();
  const hashOf = (text) => createHash('sha256').update(text).digest('hex').slice(0, 32);
  const likeness = hashOf(`upload\n${hashOf('{"tags":{},"file":{"type":"Buffer","data":[1]}}')}`).slice(0, 16);
  expect(run.steps).toMatchObject([{ input, result: input, idempotencyKey: `run_test-${likeness}-1` }]);
});

test("a run's output is plain JSON, with a warning if that loses something", async () => {
  const returning = (output) => new TestRun(workflow('returns', () => output));
  const [lossy, whole] = [returning({ counts: new Map([['a', 1]]) }), returning([Buffer.of(1), new Invoice()])];
  expect([await lossy.finish(), lossy.warnings]).toEqual([{ counts: {} }, [expect.stringMatching(/output .* Map/)]]);
  expect([await whole.finish(), whole.warnings]).toEqual([[{ type: 'Buffer', data: [1] }, { total: 5 }], []]);
});

describe("a step's error", () => {
  const refused = (address) => Object.assign(new Error(`connect ECONNREFUSED ${address}`), { code: 'ECONNREFUSED' });
  const throwing = (error) => () => Promise.reject(error);

  test('keeps its causes, the members of an AggregateError and a long stderr', async () => {
    const cause = new AggregateError([refused('[::1]:9'), refused('127.0.0.1:9')]);
    const error = Object.assign(new TypeError('fetch failed', { cause }), {
      stderr: Buffer.alloc(2000, 'x'),
      status: 2,
    });
    for (const seen of (await seenOf(throwing(error))).seen) {
      expect(seen.cause.errors[1]).toBeInstanceOf(StepError);
      expect([seen.cause.errors[1].code, seen.stderr.length]).toEqual(['ECONNREFUSED', 2000]);
      // A tool that is given the error gets the same key as on 0.1.0.
      expect(JSON.stringify(seen)).toBe('{"status":2,"name":"TypeError"}');
    }
    await expect(new TestRun(workflow('fails', (_, ctx) => ctx.step('get', throwing(error)))).finish()).rejects.toThrow(
      'TypeError: fetch failed; caused by connect ECONNREFUSED [::1]:9; caused by connect ECONNREFUSED 127.0.0.1:9',
    );
  });

  test('may be its own cause, or have one that is no error', async () => {
    const loop = new Error('loop');
    loop.cause = loop;
    expect((await seenOf(throwing(loop))).seen[1]).toMatchObject({ message: 'loop' });
    const cause = { status: 429, request: { authorization: 'secret' } };
    expect((await seenOf(throwing(new Error('refused', { cause })))).seen[1].cause).toEqual({ status: 429 });
  });
});
