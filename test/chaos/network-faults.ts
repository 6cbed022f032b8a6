import { setTimeout as pause } from 'node:timers/promises';
import pg from 'pg';
import { canStartStandby, sql, startPostgres } from '../support/services/services';
import { TcpProxy } from '../support/tcp-proxy';
import { until } from '../support/wait';

const CONTROLLER_LOCK = 48_200_001;
/** Only a controller's jobs start a managed worker or recover a worker's runs. The hostile tenant's workers join through the api. */
const JOBS_DONE = `SELECT count(*) FILTER (WHERE hosting = 'managed') + count(runs_at_exit) AS count FROM workers`;
const CAN_FAIL_OVER = await canStartStandby();

/** PostgreSQL behind an address that outlives a failover. `stop` and `start` act on whichever server is the primary. */
export class MovableDatabase {
  static async start() {
    const primary = await startPostgres();
    const address = await TcpProxy.start(primary.url);
    return Object.assign(new MovableDatabase(), { primary, address, url: address.url });
  }

  stop() {
    return this.primary.stop();
  }

  start() {
    return this.primary.start();
  }

  async dispose() {
    this.address.close();
    await Promise.all([this.primary.dispose(), this.standby?.dispose()]);
  }

  /** Moves the address to a new standby. The old connections go silent, and no commit that was acknowledged is lost. */
  async pointAtStandby() {
    const standby = (this.standby = await startPostgres({ standbyOf: this.primary.url }));
    this.address.pointAt(standby.url);
    this.address.silence();
    const [{ lsn }] = await sql(this.primary.url, 'SELECT pg_current_wal_flush_lsn() AS lsn');
    await until(async () => (await sql(standby.url, 'SELECT WHERE pg_last_wal_replay_lsn() >= $1', [lsn])).length);
    await this.primary.dispose();
  }

  async promoteStandby() {
    await sql(this.standby.url, 'SELECT pg_promote()');
    [this.primary, this.standby] = [this.standby, undefined];
  }
}

/** Faults that close no connection, so that the servers have to find out for themselves. They take seconds each. */
export function networkFaultsFor({ site, postgres, redisAddress, violations, random }) {
  /** With `hasRival`, a session takes the controller's lock first, as a second controller could. */
  async function failOver(hasRival) {
    await postgres.pointAtStandby();
    await pause(random.between(1000, 3000));
    const url = Object.assign(new URL(site.databaseUrl), { port: new URL(postgres.standby.url).port }).href;
    const holders = await sql(url, "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = $1", [
      CONTROLLER_LOCK,
    ]);
    if (holders.length > 0) violations.push('two active controllers: one holds its lock on a standby');
    if (!hasRival || holders.length > 0) return postgres.promoteStandby();

    const rival = new pg.Client(url);
    await rival.connect();
    try {
      await rival.query('SELECT pg_advisory_lock($1)', [CONTROLLER_LOCK]);
      const jobsDone = async () => (await rival.query(JOBS_DONE)).rows[0].count;
      const before = await jobsDone();
      await postgres.promoteStandby();
      await until(() => site.controller.child.exitCode === 1);
      if ((await jobsDone()) !== before) violations.push('two active controllers: one ran a job without its lock');
    } finally {
      await rival.end();
    }
    await site.controller.start();
  }

  return {
    'silence the connections to PostgreSQL': () => postgres.address.silence(),
    'silence the connections to Redis': () => redisAddress.silence(),
    ...(CAN_FAIL_OVER && {
      'fail over to a standby': () => failOver(false),
      'fail over, and lose the lock to another controller': () => failOver(true),
    }),
  };
}
