import type { WarnRequest } from '@berthage/contracts';
import { Database, Wakeups } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { parseAttemptToken } from './attempt-token';
import { addWarnings } from './warnings.store';

/** Puts what a worker warns of on its run. */
@Injectable()
export class Warnings {
  constructor(
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly wakeups: Wakeups,
  ) {}

  /** A warning may quote any error of the tenant's code, so it is masked and made storable as a line of a log is. */
  async add({ id: workerId, environmentId }: WorkerRecord, { token, warnings }: WarnRequest): Promise<void> {
    const db = this.database.queries;
    const mask = await this.secrets.maskFor(db, environmentId);
    const texts = warnings.map((warning) => mask(warning).toWellFormed().replaceAll('\0', '␀'));
    const attempt = parseAttemptToken(token);
    await addWarnings(db, { ...attempt, workerId }, texts);
    this.wakeups.wake(`progress:${attempt.runId}`);
  }
}
