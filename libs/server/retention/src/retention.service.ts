import { Database, Log, Loops, Settings } from '@berthage/platform';
import { Injectable, Module } from '@nestjs/common';
import { removeOldAuditEntries, RunAuditEntries } from './audit.store';
import { ago, type Pass } from './batches';
import { removeDeleted } from './deleted.store';
import {
  foldAllEventCounts,
  reclaimRoom,
  removeExpired,
  removeOldBulkActions,
  removeOldDeliveries,
  removeOldGrowths,
  removeOldHistory,
  removeOldLogs,
  removeOldSamples,
  removeOldUsage,
} from './expired.store';
import { removeOldDeployments, removeUnusedArtifacts } from './releases.store';
import { removeOldIncidents, removeOldRuns, removeOldWorkers } from './runs.store';

const MINUTE_MS = 60_000;
const HOUR_MS = 3_600_000;
/** A deleted environment is kept for this long, so that its cancelled runs can still be read. */
const KEEP_DELETED_MS = 24 * HOUR_MS;
/** With a backlog, retention keeps one connection busy for two thirds of the time. */
const WORK_MS = 1000;
const REST_MS = 500;
/**
 * A pass reads again the old rows that have to stay, such as runs that wait for months. A rule rests this many times as long
 * as it spent on batches that removed nothing, so that such rows cost next to no CPU however many they are.
 */
const RESTS_PER_FRUITLESS_WORK = 1000;

interface Rule {
  name: string;
  begin: () => Pass;
  everyMs: number;
  maxRestMs: number;
  dueAt: number;
  underWay?: { pass: Pass; removed: number; fruitlessMs: number };
}

/** Removes what has been kept long enough. The rules take turns, a batch each, so that one's backlog holds up no other. */
@Injectable()
export class Retention {
  private readonly rules: Rule[];

  constructor(
    database: Database,
    { keepMs: keep, isEmbedded }: Settings,
    private readonly loops: Loops,
    private readonly log: Log,
  ) {
    const db = database.queries;
    const runAudit = new RunAuditEntries();
    const rule = (name: string, keepMs: number, remove: (until: Date) => Pass, everyMs = MINUTE_MS): Rule => ({
      name,
      begin: () => remove(ago(keepMs)),
      everyMs: Math.min(everyMs, keepMs / 10),
      maxRestMs: Math.min(HOUR_MS, keepMs / 10),
      dueAt: 0,
    });
    this.rules = [
      rule('runs', keep.runs, (until) => removeOldRuns(db, until)),
      rule('bulk actions', keep.runs, (until) => removeOldBulkActions(db, until), HOUR_MS),
      rule('incidents', keep.runs, (until) => removeOldIncidents(db, until)),
      rule('workers', keep.runs, (until) => removeOldWorkers(db, until)),
      rule('audit entries of runs', keep.runAudit, (until) => runAudit.remove(db, until)),
      rule('audit entries', keep.audit, (until) => removeOldAuditEntries(db, until)),
      rule('logs', keep.logs, (until) => removeOldLogs(db, until)),
      rule('samples', keep.samples, (until) => removeOldSamples(db, until)),
      rule('usage', keep.usage, (until) => removeOldUsage(db, until), HOUR_MS),
      rule('history', keep.history, (until) => removeOldHistory(db, until), HOUR_MS),
      rule('growths', Math.max(keep.runs, keep.usage), (until) => removeOldGrowths(db, until), HOUR_MS),
      rule('deployments', keep.deployments, (until) => removeOldDeployments(database, until), HOUR_MS),
      rule('artifacts', keep.artifacts, (until) => removeUnusedArtifacts(database, until), HOUR_MS),
      rule('deliveries', keep.deliveries, (until) => removeOldDeliveries(db, until)),
      rule('what was deleted', KEEP_DELETED_MS, (until) => removeDeleted(db, until)),
      rule('what has expired', HOUR_MS, () => removeExpired(db)),
      rule('event counts', keep.runs, () => foldAllEventCounts(db)),
    ];
    if (isEmbedded) {
      const reclaim = rule('dead rows', keep.runs, () => reclaimRoom(db), 5 * MINUTE_MS);
      this.rules.push({ ...reclaim, dueAt: Date.now() + reclaim.everyMs });
    }
  }

  start(): void {
    this.loops.every(REST_MS, 'Retention', async () => {
      const stopAt = Date.now() + WORK_MS;
      for (const rule of this.rules) {
        if (rule.underWay === undefined && Date.now() >= rule.dueAt)
          rule.underWay = { pass: rule.begin(), removed: 0, fruitlessMs: 0 };
      }
      while (Date.now() < stopAt && this.rules.some(({ underWay }) => underWay))
        for (const rule of this.rules) await this.takeTurn(rule);
    });
  }

  private async takeTurn(rule: Rule): Promise<void> {
    const { name, underWay, everyMs, maxRestMs } = rule;
    if (underWay === undefined) return;
    try {
      const startedAt = performance.now();
      const batch = await underWay.pass.next();
      if (batch.value instanceof Error) return this.log.failure(`Retention of ${name} passed over some`, batch.value);
      if (batch.value === 0) underWay.fruitlessMs += performance.now() - startedAt;
      if (!batch.done) return void (underWay.removed += batch.value);
      if (underWay.removed > 0) this.log.debug(`Retention removed ${name}`, { rows: underWay.removed });
    } catch (error) {
      this.log.failure(`Retention of ${name} failed`, error);
    }
    rule.underWay = undefined;
    rule.dueAt = Date.now() + Math.min(maxRestMs, Math.max(everyMs, RESTS_PER_FRUITLESS_WORK * underWay.fruitlessMs));
  }
}

@Module({ providers: [Retention] })
export class RetentionModule {}
