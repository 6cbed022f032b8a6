import { DatabaseAddress, Log, newId, Settings } from '@berthage/platform';
import type { Runtime } from '@berthage/runtimes';
import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { type LockSession, openLockSession, tryControllerLock } from './controller-lock.store';
import { RUNTIME } from './runtime.token';

const RENEW_EVERY_MS = 1000;

/**
 * Lets one controller act. Two at once would each take the other's new workers for lost.
 * The lock belongs to a database session, so it is free at once when its holder dies, and after a lease of silence.
 * Its holder learns of that only by asking, so it calls `hold` before each sweep and each transaction of a job.
 */
@Injectable()
export class ControllerLock implements OnApplicationShutdown {
  readonly renewEveryMs: number;
  private readonly session: LockSession | undefined;
  /** The renewal has its own timer, because `Loops` end at shutdown while the last jobs still need the lock. */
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
    // With the process runtime the name belongs to the data folder, so a restarted controller replaces its own session.
    const name = `berthage controller ${settings.runtime === 'process' ? runtime.id : newId('req')}`;
    this.session = openLockSession(address, name, leaseMs);
  }

  /** Takes or confirms the lock. A controller that has lost it to another ends here, since even a clean stop would act. */
  async hold(): Promise<boolean> {
    if (this.session === undefined) return true;
    if (await tryControllerLock(this.session)) {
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
