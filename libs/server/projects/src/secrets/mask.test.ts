import { expect, test } from 'vitest';
import { maskOf } from './mask';

const VALUE = 'sk-live/9f"8e 7d';

test.each([
  [`key=${VALUE}, again ${VALUE}`, 'key=***, again ***'],
  [JSON.stringify({ key: VALUE }), '{"key":"***"}'],
  [`GET /?key=${encodeURIComponent(VALUE)}&x=😀`, 'GET /?key=***&x=😀'],
  [String(new URLSearchParams({ key: VALUE })), 'key=***'],
  [`cut here: ${VALUE.slice(0, 10)}…`, 'cut here: ***…'],
  [`…${VALUE.slice(-7)} was cut, and ${VALUE} was not`, '…*** was cut, and *** was not'],
  [`${VALUE.slice(-7)} is only its end`, `${VALUE.slice(-7)} is only its end`],
  ['sk-live is only its start', 'sk-live is only its start'],
])('%s', (line, masked) => expect(maskOf([VALUE])(line)).toBe(masked));

test.each(['', 'u:', 'us:', 'user:'])('base64 of "%s" and the value gives none of it away', (before) => {
  const masked = maskOf([VALUE])(btoa(`${before}${VALUE}!`));
  expect(masked).toMatch(/^\w{0,7}\*\*\*[\w=]{0,5}$/);
});

test('each line of a value is hidden, and so are values that overlap', () => {
  const mask = maskOf(['-----BEGIN KEY-----\r\n  MIIEvQIBADAN\r\n}\r\n', 'abcdefgh', 'efghijkl']);
  expect(['MIIEvQIBADAN', '}', '<abcdefghijkl>'].map(mask)).toEqual(['***', '}', '<***>']);
});

test('a value too short to hide is left alone', () => {
  expect(maskOf(['true', '1'])('1 is true')).toBe('1 is true');
});

test('a long value is hidden where a line was cut with no sign of it', () => {
  const value = Array.from({ length: 200 }, (_, at) => `k${at}`).join('');
  expect(maskOf([value])(`bad token ${value}`.slice(0, 500))).toBe('bad token ***');
  expect(maskOf([value])(`${value} is bad`.slice(500))).toBe('*** is bad');
});

test('a line that would take too long to search is hidden whole', () => {
  const mask = maskOf([Array.from({ length: 5000 }, (_, at) => `aaaaaa${at}`).join('\n')]);
  expect([mask(`${'a'.repeat(255)} and more`), mask('an ordinary line')]).toEqual(['***', 'an ordinary line']);
});
