import fc from 'fast-check';
import { expect, test } from 'vitest';
import { prettyJson } from './pretty-json';

test('is laid out as JSON.stringify would, however it was spaced', () => {
  const check = (value, space) => prettyJson(JSON.stringify(value, null, space)) === JSON.stringify(value, null, 2);
  fc.assert(fc.property(fc.jsonValue(), fc.constantFrom(0, 1, '\t'), check), { seed: 1 });
});

test('keeps what parsing would change', () => {
  expect(prettyJson('{"b":9007199254740993,"1":1.0,"e":[ ]}')).toBe(
    '{\n  "b": 9007199254740993,\n  "1": 1.0,\n  "e": []\n}',
  );
});
