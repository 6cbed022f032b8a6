import { DatabaseAddress, Log, newId, Settings } from '@berthage/platform';
import { Injectable, type OnApplicationShutdown } from '@nestjs/common';

const LOCK = 48_200_001;

/**
 * Lets one controller act while the others stand by. Two at once would each take the other's new workers for lost.
 * The lock belongs to a database session, so it is free at once when its holder dies, and after a lease of silence.
 */
@Injectable()
export class ControllerLock implements OnApplicationShutdown {
  private readonly session: ReturnType<DatabaseAddress['pool']> | undefined;
  private wasHeld = false;

  constructor(
    address: DatabaseAddress,
    { runtime, isEmbedded, leaseMs }: Settings,
    private readonly log: Log,
  ) {
    // These have one controller, by the lock on its data folder.
    if (runtime === 'process' || isEmbedded) return;
    const name = `berthage controller ${newId('req')}`;
    // The database may not have noticed that this controller's last session broke.
    this.session = new DatabaseAddress({ ...address.config, query_timeout: leaseMs }).pool(
      1,
      `SET application_name = '${name}'; SET idle_session_timeout = ${leaseMs};
       SELECT pg_terminate_backend(pid, ${leaseMs}) FROM pg_stat_activity
       WHERE application_name = '${name}' AND pid <> pg_backend_pid()`,
    );
  }

  /** Takes or renews the lock. A controller that has lost it to another ends here, since even a clean stop would act. */
  async hold(): Promise<boolean> {
    if (this.session === undefined) return true;
    const { rows } = await this.session.query<{ held: boolean }>('SELECT pg_try_advisory_lock($1) AS held', [LOCK]);
    if (rows[0]?.held) return (this.wasHeld = true);
    if (!this.wasHeld) return false;
    this.log.warn('Another controller took over while this one was away from the database, so this one ends');
    process.exit(1);
  }

  async onApplicationShutdown(): Promise<void> {
    await this.session?.end();
  }
}
