import type { ServerResponse } from 'node:http';
import { PRINCIPAL_TTL_MS } from '@berthage/access';
import { isOutage, Problem } from '@berthage/platform';
import type { EventCursor, ProgressPage } from './event-cursor';
import type { EventReader } from './event-reader';

/** A run that records steps as fast as it can is looked at no more often than this, and less often with many steps open. */
const MIN_PROGRESS_GAP_MS = 20;
const PROGRESS_GAP_PER_OPEN_STEP_MS = 0.2;
const RETRY_AFTER_MS = 1000;
const KEEP_ALIVE = ': waiting\n\n';

export interface FollowerSetup {
  reader: EventReader;
  /** Throws a `Problem` if the caller may no longer read the run. */
  checkRights: () => Promise<void>;
  onFailure: (error: unknown) => void;
}

/**
 * One event stream. A wake-up only notes what to look at, and the follower reads the next page when its connection has taken
 * the last. So it holds one page however slow its reader is, and nothing that commits ever waits for it.
 */
export class Follower {
  /** Since when the connection has taken no more. */
  stalledSince: number | undefined;
  lastWriteAt = Date.now();
  private needsProgress = true;
  private needsOutput = false;
  private needsRights = false;
  private isBehind = false;
  private isBusy = false;
  private progressNotBefore = 0;
  private progressTimer: NodeJS.Timeout | undefined;
  private rightsTimer: NodeJS.Timeout | undefined;
  /** Where to go on reading if the run has more open steps than fit on a page. */
  private rest: (Pick<ProgressPage, 'run' | 'version'> & { afterIndex: number }) | undefined;

  constructor(
    readonly runId: string,
    readonly cursor: EventCursor,
    private readonly response: ServerResponse,
    private readonly setup: FollowerSetup,
  ) {
    response.on('drain', () => {
      this.stalledSince = undefined;
      void this.catchUp();
    });
  }

  get isIdle(): boolean {
    return this.mayWrite && !this.isBusy && !this.needsProgress && this.rest === undefined;
  }

  private get mayWrite(): boolean {
    return this.stalledSince === undefined && !this.response.destroyed && !this.response.writableEnded;
  }

  onOutput(): void {
    this.needsOutput = true;
    void this.catchUp();
  }

  onProgress(): void {
    this.lookAtProgressIn(this.progressNotBefore - Date.now());
  }

  /** Checks the caller's rights again after a delay, since an earlier check could still be answered from the cache. */
  onRightsChanged(): void {
    clearTimeout(this.rightsTimer);
    this.rightsTimer = setTimeout(() => {
      this.needsRights = true;
      void this.catchUp();
    }, PRINCIPAL_TTL_MS + 50).unref();
  }

  keepAlive(): void {
    if (this.isIdle && !this.cursor.isInsideEvent) this.write(KEEP_ALIVE);
  }

  /** Ends the stream. The reader gets what has been written, if it takes that in time. */
  end(): void {
    if (this.response.statusCode !== 204) this.write('');
    this.stalledSince ??= Date.now();
    this.response.end();
  }

  /** Resets the connection, which also frees what the kernel holds for it. */
  drop(): void {
    if (!this.response.destroyed) this.response.socket?.resetAndDestroy();
  }

  async catchUp(): Promise<void> {
    if (this.isBusy) return;
    this.isBusy = true;
    try {
      while (this.mayWrite) {
        if (this.rest) await this.sendRest(this.rest);
        else if (this.needsProgress) await this.sendProgress();
        else if (this.needsOutput) await this.sendOutput();
        else if (this.needsRights) await this.checkRights();
        else break;
      }
    } catch (error) {
      if (error instanceof Problem && error.code !== 'UNAVAILABLE') return this.end();
      if (!(error instanceof Problem) && !isOutage(error)) this.setup.onFailure(error);
      this.write('');
      this.lookAtProgressIn(RETRY_AFTER_MS);
    } finally {
      this.isBusy = false;
    }
  }

  private lookAtProgressIn(delayMs: number): void {
    if (delayMs <= 0) {
      this.needsProgress = true;
      void this.catchUp();
      return;
    }
    this.progressTimer ??= setTimeout(() => {
      this.progressTimer = undefined;
      this.lookAtProgressIn(0);
    }, delayMs).unref();
  }

  /** Call between a read and its events, so that nothing goes to a caller who has lost their rights meanwhile. */
  private checkRights(): Promise<void> {
    this.needsRights = false;
    return this.setup.checkRights();
  }

  private async sendOutput(): Promise<void> {
    this.needsOutput = false;
    const page = await this.setup.reader.output(this.runId, this.cursor);
    await this.checkRights();
    const { text, isComplete } = this.cursor.outputOnlyEvents(page);
    this.needsProgress ||= !isComplete;
    this.write(text);
  }

  private async sendProgress(): Promise<void> {
    this.needsProgress = this.needsOutput = false;
    const page = await this.setup.reader.progress(this.runId, this.cursor, this.isBehind);
    if (page === undefined) return this.end();
    await this.checkRights();
    const { text, isComplete } = this.cursor.progressEvents(page);
    this.isBehind = !isComplete;
    if (isComplete) return this.finishLook(text, page, page.moreOpenAfter);
    this.needsProgress = true;
    this.write(text);
  }

  private async sendRest(rest: NonNullable<Follower['rest']>): Promise<void> {
    const { open, moreOpenAfter } = await this.setup.reader.moreOpenSteps(rest.run, rest.afterIndex);
    await this.checkRights();
    this.finishLook(this.cursor.openEvents(open), rest, moreOpenAfter);
  }

  private finishLook(text: string, { run, version }: Pick<ProgressPage, 'run' | 'version'>, afterIndex?: number): void {
    this.rest = afterIndex === undefined ? undefined : { run, version, afterIndex };
    if (this.rest) return this.write(text);

    const events = text + this.cursor.runEvent(run, version);
    this.progressNotBefore = Date.now() + MIN_PROGRESS_GAP_MS + PROGRESS_GAP_PER_OPEN_STEP_MS * this.cursor.stateCount;
    if (run.endedAt === null) return this.write(events);
    // An EventSource connects again whenever a stream ends, until it is answered with 204.
    if (events === '' && !this.response.headersSent) this.response.statusCode = 204;
    else this.write(events);
    this.end();
  }

  /** The headers go with the first write, so that one is made even if there is nothing to say. */
  private write(text: string): void {
    if (!this.mayWrite || (text === '' && this.response.headersSent)) return;
    this.lastWriteAt = Date.now();
    if (!this.response.write(text || KEEP_ALIVE)) this.stalledSince = this.lastWriteAt;
  }
}
