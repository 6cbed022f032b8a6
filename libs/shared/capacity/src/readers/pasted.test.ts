import { expect, test } from 'vitest';
import { textOf } from './pasted';

const TEXT = 'café;5 €\r\n';

test.each([
  ['UTF-8', Buffer.from(TEXT)],
  ['UTF-8 with a byte-order mark', Buffer.from(`\ufeff${TEXT}`)],
  ['UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
  ['Windows-1252', Buffer.from('caf\xe9;5 \x80\r\n', 'latin1')],
])('%s is read', (_, bytes) => {
  expect(textOf(bytes)).toBe(TEXT);
});

test.each([
  ['an old Excel workbook', Buffer.from('d0cf11e0a1b11ae10000', 'hex'), /Save the sheet as CSV/],
  ['UTF-16 with no byte-order mark', Buffer.from('peak\n150', 'utf16le'), /UTF-16 with no byte-order mark/],
])('%s is refused with the cause', (_, bytes, message) => {
  expect(() => textOf(bytes)).toThrow(message);
});
