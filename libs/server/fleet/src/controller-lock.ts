import { DatabaseAddress, Log, newId, Settings } from '@berthage/platform';
import type { Runtime } from '@berthage/runtimes';
import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { RUNTIME } from './runtime.token';

const LOCK = 48_200_001;
const RENEW_EVERY_MS = 1000;

/**
 * Lets one controller act. Two at once would each take the other's new workers for lost.
 * The lock belongs to a database session, so it is free at once when its holder dies, and after a lease of silence.
 */
@Injectable()
export class ControllerLock implements OnApplicationShutdown {
  readonly renewEveryMs: number;
  private readonly session: ReturnType<DatabaseAddress['pool']> | undefined;
  /** Not one of the loops, which end before the last jobs do. */
  private renewing: NodeJS.Timeout | undefined;

  constructor(
    @Inject(RUNTIME) runtime: Runtime,
    address: DatabaseAddress,
    settings: Settings,
    private readonly log: Log,
  ) {
    const { isEmbedded, leaseMs } = settings;
    this.renewEveryMs = Math.min(RENEW_EVERY_MS, leaseMs / 4);
    // The lock on its folder gives the embedded database one server.
    if (isEmbedded) return;
    // The database may not have noticed that the last session of this controller, or of its data folder, broke.
    const name = `berthage controller ${settings.runtime === 'process' ? runtime.id : newId('req')}`;
    this.session = new DatabaseAddress({ ...address.config, query_timeout: leaseMs }).pool(
      1,
      `SET application_name = '${name}'; SET idle_session_timeout = ${leaseMs};
       SELECT pg_terminate_backend(pid, ${leaseMs}) FROM pg_stat_activity
       WHERE application_name = '${name}' AND datname = current_database() AND pid <> pg_backend_pid()`,
    );
  }

  /** Takes or confirms the lock. A controller that has lost it to another ends here, since even a clean stop would act. */
  async hold(): Promise<boolean> {
    if (this.session === undefined) return true;
    const { rows } = await this.session.query<{ held: boolean }>('SELECT pg_try_advisory_lock($1) AS held', [LOCK]);
    if (rows[0]?.held) {
      this.renewing ??= setInterval(() => void this.hold().catch(() => undefined), this.renewEveryMs).unref();
      return true;
    }
    if (this.renewing === undefined) return false;
    this.log.warn('Another controller took over while this one was away from the database, so this one ends');
    process.exit(1);
  }

  async onApplicationShutdown(): Promise<void> {
    clearInterval(this.renewing);
    await this.session?.end();
  }
}
