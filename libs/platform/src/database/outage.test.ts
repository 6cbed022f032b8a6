import { DriverAdapterError } from '@prisma/driver-adapter-utils';
import { expect, test } from 'vitest';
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
