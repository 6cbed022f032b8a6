import { setTimeout as pause } from 'node:timers/promises';
import { hashToken, TokenScreen } from '@berthage/access';
import type { OperationName } from '@berthage/contracts';
import {
  admit,
  bearerToken,
  Database,
  type Input,
  operationOf,
  Problem,
  RateCounters,
  readInput,
  Settings,
  shareOf,
} from '@berthage/platform';
import { filterWorkerTokens, findWorker, isSpare, workerIsGone, type WorkerRecord } from '@berthage/workers';
import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';

const WORKER_TTL_MS = 500;
const MAX_REPORTS_PER_SECOND = 100;
const MAX_OTHERS_PER_SECOND = 10;
const SENT_FOR_EACH_RUN = new Set<OperationName>([
  'workerClaim',
  'workerJournal',
  'workerRecord',
  'workerOutcomes',
  'workerWarn',
  'workerEmit',
]);
const SENT_WHILE_IDLE = new Set<OperationName>(['workerHeartbeat', 'workerClaim', 'workerReportMemory']);

/** `worker` may be slightly out of date. It says who is calling; each statement checks for itself that the worker still may. */
export type WorkerCall<Name extends OperationName> = Input<Name> & { worker: WorkerRecord };

@Injectable()
export class WorkerGuard implements CanActivate {
  private readonly workers = new LRUCache<string, WorkerRecord>({
    max: 100_000,
    ttl: WORKER_TTL_MS,
    ignoreFetchAbort: true,
    fetchMethod: (tokenHash) => findWorker(this.database.heartbeats.queries, { tokenHash }),
  });

  private readonly tokens: TokenScreen<WorkerRecord>;

  constructor(
    private readonly database: Database,
    private readonly counters: RateCounters,
    private readonly settings: Settings,
  ) {
    this.tokens = new TokenScreen<WorkerRecord>(counters, settings, {
      find: (tokenHash) => this.workers.fetch(tokenHash),
      filter: (tokenHashes) => filterWorkerTokens(database.queries, tokenHashes),
      ownerOf: ({ projectId }) => projectId,
    });
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const operation = operationOf(context);
    const tokenHash = hashToken(bearerToken(request) ?? '');
    const read = async (projectId: string): Promise<Input<OperationName>> => {
      // Heartbeats have room of their own, so that a project's other requests cannot cost its workers their leases.
      const maxOpen = this.settings.maxOpenRequests * (operation === 'workerHeartbeat' ? 2 : 1);
      shareOf(request).belongsTo(projectId, { maxOpen, isIdle: SENT_WHILE_IDLE.has(operation) });
      const limit = this.maxPerSecond(operation);
      if (this.counters.take(`${operation}:${tokenHash}`, limit, { isShared: false }) < 0) await refuseFlood(limit);
      return readInput(operation, request, reply, this.settings);
    };

    // Node drops an unread body when its sender dies, so a known worker's memory report is read while it is looked up.
    const isReport = operation === 'workerReportMemory';
    const knownProjectId = isReport ? this.tokens.lastOwnerOf(tokenHash) : undefined;
    const report = knownProjectId === undefined ? undefined : read(knownProjectId);
    report?.catch(() => undefined);
    const worker = await this.tokens.find(tokenHash, request);
    // A spare is the one worker whose placement changes, so its row is not kept.
    if (worker && isSpare(worker.placement)) this.workers.delete(tokenHash);
    // The news of a kill can overtake the report that explains it, which is of use until the worker's runs are recovered.
    const isLastReport = isReport && worker?.runsAtExit === null;
    if (worker === undefined || (worker.exitedAt !== null && !isLastReport)) throw workerIsGone();
    admit(request, Object.assign(await (report ?? read(worker.projectId)), { worker }));
    return true;
  }

  private maxPerSecond(operation: OperationName): number {
    if (SENT_FOR_EACH_RUN.has(operation)) return this.settings.maxWorkerRequestsPerSecond;
    return operation === 'workerReportMemory' ? MAX_REPORTS_PER_SECOND : MAX_OTHERS_PER_SECOND;
  }
}

/** A worker repeats a refused request at once, so the refusal is held back until the count begins again. */
async function refuseFlood(limit: number): Promise<never> {
  await pause(1000 - (Date.now() % 1000));
  throw new Problem('RATE_LIMITED', `This worker has passed the limit of ${limit} requests a second on this route.`);
}
