import pg from 'pg';
import { onTestFinished } from '../support/current-test';
import { http } from '../support/fixtures';
import { sql } from '../support/services/services';
import { until } from '../support/wait';

/** Runs `statement` in a transaction that stays open, with its locks, until `release` or the end of the test. */
export async function holdLocks(url, statement, values) {
  const session = new pg.Client(url).on('error', () => undefined);
  await session.connect();
  onTestFinished(() => session.end());
  await session.query('BEGIN');
  await session.query(statement, values);
  const blocked = () =>
    sql(url, 'SELECT query FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))', [session.processID]);
  return {
    blocked,
    /** Waits until a statement whose text has `text` is waiting for one of the locks. */
    blocks: (text) => until(blocked, (rows) => rows.some(({ query }) => query.includes(text))),
    release: () => session.query('COMMIT'),
  };
}

/** Submits the same run each time, and only once, since the typed client would choose its own key and repeat a 503. */
export function submitWithKey(agent, body) {
  return http(agent.site).post(`${agent.path}/runs`).set('idempotency-key', agent.projectId).send(body).then();
}

/** Lets a test ask whether a promise has settled yet. */
export function tracked(promise) {
  const settle = () => (promise.isSettled = true);
  promise.then(settle, settle);
  return Object.assign(promise, { isSettled: false });
}
