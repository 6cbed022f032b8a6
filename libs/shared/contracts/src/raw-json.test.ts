import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nestingDepth, RawJson, rawMembers, stringifyJson } from './raw-json';

const awkwardText = fc.string({ unit: fc.constantFrom(...'"\\{}[],: a\n') });
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    awkwardText,
    fc.integer(),
    fc.constant(null),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(awkwardText, tie('value'), { maxKeys: 3 }),
  ),
}));
const depthOf = (json) =>
  typeof json === 'object' && json !== null ? 1 + Math.max(0, ...Object.values(json).map(depthOf)) : 0;
const seeded = { seed: 1, numRuns: 500 };

test('each member of an object or array is found, however it is spaced', () => {
  const container = fc.oneof(fc.array(value), fc.dictionary(awkwardText, value));
  fc.assert(
    fc.property(container, fc.nat(2), (whole, spaces) => {
      const members = [...rawMembers(JSON.stringify(whole, null, spaces))].map(([key, text]) => [
        String(key),
        JSON.parse(text),
      ]);
      expect(members).toEqual(Object.entries(whole));
    }),
    seeded,
  );
});

test('depth counts brackets, and not those in strings', () => {
  fc.assert(
    fc.property(value, (json) => nestingDepth(JSON.stringify(json)) === depthOf(json)),
    seeded,
  );
});

test('a member is given as written; of a repeated or escaped key, the one that JSON.parse takes', () => {
  expect(rawMembers('{"input": 1, "\\u0069nput": { "b":1.50, "a":12345678901234567890 } }').get('input')).toBe(
    '{ "b":1.50, "a":12345678901234567890 }',
  );
});

test('raw text is spliced in, and all else is written as JSON.stringify does', () => {
  expect(stringifyJson({ a: [new RawJson('1e400'), undefined], b: undefined })).toBe('{"a":[1e400,null]}');
  const lookalikes = { '\0raw': '\0raw', quoted: '"\0raw', raw: new RawJson('"\\u0000raw"'), last: new RawJson('1') };
  expect(JSON.parse(stringifyJson(lookalikes))).toEqual({ ...lookalikes, raw: '\0raw', last: 1 });
  fc.assert(
    fc.property(value, (json) => stringifyJson(json) === JSON.stringify(json)),
    seeded,
  );
});
