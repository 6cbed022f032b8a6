import { expect, test } from 'vitest';
import { parseRange, refusalOf } from './address-rule';

// These are only judged. Nothing here opens a connection.
test.each([
  ...['0.0.0.0', '0.1.2.3', '127.0.0.1', '127.255.0.9', '10.0.0.1', '172.16.0.1', '172.31.255.255', '192.168.1.1'],
  ...['169.254.169.254', '100.64.0.1', '100.100.100.200', '168.63.129.16', '192.0.0.192', '198.18.0.1'],
  ...['224.0.0.1', '240.0.0.1', '255.255.255.255'],
  ...['::', '::1', 'fe80::1', 'fe80::1%eth0', 'fc00::1', 'fd00:ec2::254', 'fec0::1', 'ff02::1', '2001:db8::1'],
  ...['::ffff:127.0.0.1', '::ffff:a9fe:a9fe', '::7f00:1', '64:ff9b::a00:1', '64:ff9b:1::1', '2002:7f00:1::', '2001::1'],
])('%s is internal', (address) => {
  expect(refusalOf(address, true, [])).toContain('is an internal address');
});

test.each([
  '8.8.8.8',
  '172.15.255.255',
  '172.32.0.0',
  '100.128.0.0',
  '2606:4700::1111',
  '::ffff:8.8.8.8',
  '64:ff9b::808:808',
])('%s is public, and needs https', (address) => {
  expect([refusalOf(address, true, []), refusalOf(address, false, [])]).toEqual([undefined, 'needs https']);
});

test('the operator allows just what is listed, with or without https', () => {
  const allowed = ['10.1.0.0/16', '127.0.0.1', 'fd00::/8'].map(parseRange);
  const passes = (address) => refusalOf(address, false, allowed) === undefined;
  expect(['10.1.255.1', '127.0.0.1', '::ffff:10.1.0.1', 'fd12::1'].filter(passes)).toHaveLength(4);
  expect(['10.2.0.1', '127.0.0.2', '::1', '169.254.169.254', '8.8.8.8'].filter(passes)).toEqual([]);
});

test.each(['true', 'localhost', '10', '10.0.0.0/33', '10.0.0.0/', '10.0.0.0/8/8', '010.0.0.1'])(
  '%s is no range',
  (entry) => {
    expect(parseRange(entry)).toBeUndefined();
  },
);
