import { DriverAdapterError } from '@prisma/driver-adapter-utils';
import { expect, test } from 'vitest';
import { Problem } from '../problem';
import { isOutage } from './outage';

test.each([
  [{ kind: 'ConnectionClosed' }, true],
  [{ kind: 'DatabaseNotReachable' }, true],
  [{ kind: 'SocketTimeout' }, true],
  [{ kind: 'postgres', originalCode: '57P01', message: 'in the language of the server' }, true],
  [{ kind: 'postgres', originalCode: '23514', message: 'violates check constraint' }, false],
  [{ kind: 'UniqueConstraintViolation' }, false],
])("the adapter's %j is an outage: %s", (cause, expected) => {
  expect(isOutage(new DriverAdapterError(cause))).toBe(expected);
});

test('a Unix socket that is gone is an outage, and a file that is gone is not', () => {
  expect(isOutage(new Error('connect ENOENT /run/postgresql/.s.PGSQL.5432'))).toBe(true);
  expect(isOutage(new Error("ENOENT: no such file or directory, open 'x'"))).toBe(false);
});

test("a tenant's text in a refusal is no outage", () => {
  expect(isOutage(new Problem('VALIDATION_FAILED', 'EPIPE is not a file, a folder or a link'))).toBe(false);
});
