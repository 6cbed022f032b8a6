import { Problem } from '@berthage/platform';
import { CronDate, CronExpressionParser } from 'cron-parser';

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
/** No zone moves its clocks by more than this. */
const LONGEST_SHIFT_MS = 3 * 3_600_000;
const NAMES = ['@hourly', '@daily', '@midnight', '@weekly', '@monthly', '@yearly', '@annually'];
/** Each field's unit, and how many of those it has. */
const UNITS = [
  ['seconds', 60],
  ['minutes', 60],
  ['hours', 24],
  ['days', 31],
  ['months', 12],
  ['weekdays', 7],
] as const;

export interface Timing {
  cron: string;
  timezone: string;
}

/**
 * Refuses a cron line or a time zone that gives no ticks, and anything that the parser would accept only by guessing.
 */
export function checkTiming({ cron, timezone }: Timing): void {
  const refuse = (field: keyof Timing, message: string): never => {
    throw Problem.invalid({ field, message });
  };
  try {
    new Intl.DateTimeFormat('en', { timeZone: timezone });
  } catch {
    refuse('timezone', `${JSON.stringify(timezone)} is not a time zone. Use an IANA name, such as Europe/Berlin`);
  }
  // IST is the time of India, Ireland and Israel, and EST has no summer time.
  if (/^(?!UTC|GMT|[CEW]ET)[a-z]{3}$/i.test(timezone))
    refuse('timezone', `${timezone} can mean several things. Use an IANA name, such as America/New_York`);
  if (cron.startsWith('@') && !NAMES.includes(cron))
    refuse('cron', `${JSON.stringify(cron)} cannot be read. The names are ${NAMES.join(', ')}`);
  const fields = cron.split(' ');
  if (fields.length !== 5 && fields.length !== 6 && !cron.startsWith('@'))
    refuse(
      'cron',
      `needs five fields (minute, hour, day, month, weekday), as in "0 9 * * MON-FRI", and has ${fields.length}`,
    );
  // A step counts within its field, so the parser would take every 90 minutes for every hour.
  for (const [at, field] of fields.entries()) {
    const [unit, count] = UNITS[at + UNITS.length - fields.length] ?? [];
    const step = Math.max(...[...field.matchAll(/\/(\d+)/g)].map(([, digits]) => Number(digits)));
    if (step > (count ?? Infinity))
      refuse('cron', `cannot have a step of ${step} ${unit}, because a step starts again after ${count}`);
  }
  // The parser would draw another random value for H at each tick.
  if (/\bH\b/.test(cron)) refuse('cron', 'cannot use H. Write the number that you want');
  try {
    nextTick({ cron, timezone }, new Date());
  } catch (error) {
    refuse('cron', `${JSON.stringify(cron)} cannot be read: ${(error as Error).message}`);
  }
}

/**
 * The first tick after a moment. A line for every hour follows elapsed time, so it also ticks in an hour that the clocks
 * repeat. Any other follows the wall clock: a time that is repeated ticks the first time, and one that is skipped, such as
 * 02:30, ticks at 03:30. The parser's own handling of zones gets those two wrong if it starts near the change, so it is
 * given the wall clock as if that were UTC.
 */
export function nextTick({ cron: written, timezone }: Timing, after: Date): Date {
  // The parser reads SUN as 0, which cannot end a range, so a range such as FRI-SUN is written with 7.
  const cron = written.replace('@midnight', '@daily').replace(/(?<!SUN|0)-SUN/gi, '-7');
  const inZone = CronExpressionParser.parse(cron, { tz: timezone, currentDate: after });
  if (inZone.fields.hour.values.length === 24) return inZone.next().toDate();

  const afterMs = after.getTime();
  // Just after the clocks have gone forward, a tick of the skipped hour can still lie ahead.
  const offsetMs = Math.min(offsetAt(afterMs, timezone), offsetAt(afterMs - LONGEST_SHIFT_MS, timezone));
  const onWallClock = CronExpressionParser.parse(cron, { tz: 'UTC', currentDate: afterMs + offsetMs });
  for (;;) {
    const tickMs = firstMomentShowing(onWallClock.next().getTime(), timezone);
    if (tickMs > afterMs) return new Date(tickMs);
  }
}

function offsetAt(momentMs: number, timezone: string): number {
  return new CronDate(momentMs, timezone).getUTCOffset() * MINUTE_MS;
}

function firstMomentShowing(wallClockMs: number, timezone: string): number {
  const [before, after] = [offsetAt(wallClockMs - DAY_MS, timezone), offsetAt(wallClockMs + DAY_MS, timezone)];
  const offset = [before, after].find((candidate) => offsetAt(wallClockMs - candidate, timezone) === candidate);
  return wallClockMs - (offset ?? before);
}
