import { expect, test } from 'vitest';
import { decodeTextFile } from './text-file';

const TEXT = 'café: 5 € 🚢\r\n';
const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');

test.each([
  ['UTF-8', Buffer.from(TEXT), TEXT],
  ['UTF-8 with a byte-order mark', Buffer.from(`\ufeff${TEXT}`), TEXT],
  ['UTF-16', utf16(TEXT), TEXT],
  ['big-endian UTF-16', utf16(TEXT).swap16(), TEXT],
  ['an empty file', Buffer.alloc(0), ''],
  ['a byte-order mark alone', utf16(''), ''],
])('%s is read', (_, bytes, text) => {
  expect(decodeTextFile(bytes)).toBe(text);
});

test.each([
  ['Windows-1252', Buffer.from('caf\xe9', 'latin1')],
  ['UTF-16 that is cut short', utf16(TEXT).subarray(0, -1)],
  ['UTF-16 with half a surrogate pair', utf16('\ud83d!')],
])('%s is refused', (_, bytes) => {
  expect(decodeTextFile(bytes)).toBeUndefined();
});
