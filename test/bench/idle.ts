import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { redisCommand } from '../support/services/services';

/** V8 compiles and collects garbage for a while after work has stopped, and the pools close their spare connections. */
const SETTLE_SECONDS = 40;
/** Some of the server's loops run once a minute. */
const IDLE_SECONDS = 60;

function statOf(pid) {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const fields = stat.slice(stat.lastIndexOf(')')).split(' ').map(Number);
    // The last two of these four are the time of the children that have ended.
    return { parent: fields[2], seconds: fields.slice(12, 16).reduce((sum, ticks) => sum + ticks) / 100 };
  } catch {
    return { seconds: 0 };
  }
}

export function secondsWithChildren(pid) {
  const children = readdirSync('/proc')
    .map(statOf)
    .filter(({ parent }) => parent === pid);
  return [statOf(pid), ...children].reduce((sum, { seconds }) => sum + seconds, 0);
}

export async function postgresPid(site) {
  const [checkpointer] = await site.sql(`SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'`);
  return statOf(checkpointer.pid).parent;
}

export async function redisPid(site) {
  return /process_id:(\d+)/.exec(await redisCommand(site.controller.env.REDIS_URL, 'INFO', 'server'))[1];
}

/** The percent of a core that each part of an installation takes while nothing is asked of it. */
export async function idleShares(site) {
  const [databasePid, queuePid] = [await postgresPid(site), await redisPid(site)];
  const read = () => ({
    server: statOf(site.controller.child.pid).seconds,
    postgres: secondsWithChildren(databasePid),
    redis: statOf(queuePid).seconds,
  });
  await pause(SETTLE_SECONDS * 1000);
  const before = read();
  await pause(IDLE_SECONDS * 1000);
  return Object.fromEntries(
    Object.entries(read()).map(([part, seconds]) => [part, (100 * (seconds - before[part])) / IDLE_SECONDS]),
  );
}
