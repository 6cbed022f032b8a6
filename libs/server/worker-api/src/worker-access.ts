import { setTimeout as pause } from 'node:timers/promises';
import { TokenScreen } from '@berthage/access';
import type { OperationName } from '@berthage/contracts';
import { Database, Problem, RateCounters, type RequestShare, Settings } from '@berthage/platform';
import { filterWorkerTokens, findWorker, isSpare, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';

type WorkerRoute = OperationName | 'workerChannel';

const WORKER_TTL_MS = 500;
const MAX_REPORTS_PER_SECOND = 100;
const MAX_OTHERS_PER_SECOND = 10;
const SENT_FOR_EACH_RUN = new Set<WorkerRoute>([
  'workerClaim',
  'workerJournal',
  'workerRecord',
  'workerOutcomes',
  'workerWarn',
  'workerEmit',
]);
const SENT_WHILE_IDLE = new Set<WorkerRoute>(['workerHeartbeat', 'workerClaim', 'workerReportMemory']);

/** Says which worker a token belongs to, and holds it to its limits, for a request and for a message on a channel alike. */
@Injectable()
export class WorkerAccess {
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

  /** The worker may have exited. */
  async find(tokenHash: string, request: FastifyRequest): Promise<WorkerRecord | undefined> {
    const worker = await this.tokens.find(tokenHash, request);
    // A spare is the one worker whose placement changes, so its row is not kept.
    if (worker && isSpare(worker.placement)) this.workers.delete(tokenHash);
    return worker;
  }

  /** The project of a token that has been found before. */
  lastProjectOf(tokenHash: string): string | undefined {
    return this.tokens.lastOwnerOf(tokenHash);
  }

  /** Counts a request toward its worker's rate and its project's share. Call it before the body is read. */
  async count(route: WorkerRoute, tokenHash: string, projectId: string, share: RequestShare): Promise<void> {
    // Heartbeats have room of their own, so that a project's other requests cannot cost its workers their leases.
    const maxOpen = this.settings.maxOpenRequests * (route === 'workerHeartbeat' ? 2 : 1);
    share.belongsTo(projectId, { maxOpen, isIdle: SENT_WHILE_IDLE.has(route) });
    const limit = this.maxPerSecond(route);
    if (this.counters.take(`${route}:${tokenHash}`, limit, { isShared: false }) >= 0) return;
    // A worker repeats a refused request at once, so the refusal is held back until the count begins again.
    await pause(1000 - (Date.now() % 1000));
    throw new Problem('RATE_LIMITED', `This worker has passed the limit of ${limit} requests a second on this route.`);
  }

  private maxPerSecond(route: WorkerRoute): number {
    if (SENT_FOR_EACH_RUN.has(route)) return this.settings.maxWorkerRequestsPerSecond;
    return route === 'workerReportMemory' ? MAX_REPORTS_PER_SECOND : MAX_OTHERS_PER_SECOND;
  }
}
