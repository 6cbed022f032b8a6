import { expect, test } from 'vitest';
import { checkTiming, nextTick } from './next-tick';

function ticks(cron, timezone, from, count) {
  let at = new Date(from);
  return Array.from({ length: count }, () => (at = nextTick({ cron, timezone }, at)).toISOString().slice(5, 16)).join(
    ' ',
  );
}

test.each([
  ['a skipped time runs once', '30 2 * * *', 'Europe/Berlin', '2027-03-27T12:00Z', '03-28T01:30 03-29T00:30'],
  ['it is still ahead just after the change', '30 2 * * *', 'Europe/Berlin', '2027-03-28T01:10Z', '03-28T01:30'],
  ['a repeated time runs once', '30 2 * * *', 'Europe/Berlin', '2027-10-30T12:00Z', '10-31T00:30 11-01T01:30'],
  ['a late tick does not repeat it', '30 2 * * *', 'Europe/Berlin', '2027-10-31T01:10Z', '11-01T01:30'],
  ['a later hour keeps its time', '0 9 * * *', 'Europe/Berlin', '2027-03-27T00:00Z', '03-27T08:00 03-28T07:00'],
  ['every hour goes on', '30 * * * *', 'Europe/Berlin', '2027-10-31T00:00Z', '10-31T00:30 10-31T01:30 10-31T02:30'],
  ['midnight can be skipped', '@daily', 'America/Santiago', '2027-09-04T12:00Z', '09-05T04:00 09-06T03:00'],
  ['half an hour can be skipped', '15 2 * * *', 'Australia/Lord_Howe', '2027-10-02T00:00Z', '10-02T15:45 10-03T15:15'],
  ['a range can end on Sunday', '0 9 * * SAT-SUN', 'UTC', '2027-01-01T00:00Z', '01-02T09:00 01-03T09:00 01-09T09:00'],
  ['@midnight is daily', '@midnight', 'CET', '2027-01-01T00:00Z', '01-01T23:00 01-02T23:00'],
  ['weekdays are local', '0 1 * * MON', 'Asia/Tokyo', '2027-01-01T00:00Z', '01-03T16:00 01-10T16:00'],
])('%s', (_, cron, timezone, from, expected) => {
  checkTiming({ cron, timezone });
  expect(ticks(cron, timezone, from, expected.split(' ').length)).toBe(expected);
});

test.each([
  ['* * *', 'UTC', 'cron: needs five fields'],
  ['every day', 'UTC', 'cron: needs five fields'],
  ['61 * * * *', 'UTC', 'got value 61 expected range 0-59'],
  ['0 0 30 2 *', 'UTC', '"0 0 30 2 *" cannot be read'],
  ['@reboot', 'UTC', '"@reboot" cannot be read'],
  ['*/90 * * * *', 'UTC', 'cannot have a step of 90 minutes'],
  ['0 0 */36 * * *', 'UTC', 'cannot have a step of 36 hours'],
  ['0 9 * * THU', 'IST', 'IST can mean several things'],
  ['H 9 * * THU', 'UTC', 'cannot use H'],
  ['0 9 * * THU', 'Berlin', '"Berlin" is not a time zone'],
  ['0 9 * * THU', 'local', '"local" is not a time zone'],
])('%s in %s is refused', (cron, timezone, cause) => {
  expect(() => checkTiming({ cron, timezone })).toThrow(cause);
});
