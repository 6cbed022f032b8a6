import fc from 'fast-check';
import { expect, test } from 'vitest';
import { piecesOf, prettyJson } from './pretty-json';

test('is laid out as JSON.stringify would, however it was spaced', () => {
  const check = (value, space) => prettyJson(JSON.stringify(value, null, space)) === JSON.stringify(value, null, 2);
  fc.assert(fc.property(fc.jsonValue(), fc.constantFrom(0, 1, '\t'), check), { seed: 1 });
});

test('keeps what parsing would change', () => {
  expect(prettyJson('{"b":9007199254740993,"1":1.0,"e":[ ]}')).toBe(
    '{\n  "b": 9007199254740993,\n  "1": 1.0,\n  "e": []\n}',
  );
});

test('is cut into pieces that lose nothing, and that know a key from a string', () => {
  const isWhole = (json) => piecesOf(json).reduce((all, { text }) => all + text, '') === json;
  fc.assert(fc.property(fc.json().map(prettyJson), isWhole), { seed: 1 });
  const kinds = piecesOf(prettyJson('{"a\\":":"b\\": 1","c":-1e+3}')).flatMap(({ kind }) => kind ?? []);
  expect(kinds).toEqual(['key', 'string', 'key', 'literal']);
});
