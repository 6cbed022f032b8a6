import { hashToken } from '@berthage/access';
import type { OperationName } from '@berthage/contracts';
import { admit, bearerToken, Database, type Input, operationOf, readInput, Settings } from '@berthage/platform';
import { findWorker, workerIsGone, type WorkerRecord } from '@berthage/workers';
import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';

const WORKER_TTL_MS = 500;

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

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const operation = operationOf(context);
    const read = (): Promise<Input<OperationName>> => readInput(operation, request, reply, this.settings);
    // Node drops an unread body when its sender dies, so a memory report is read while the worker is looked up.
    const report = operation === 'workerReportMemory' ? read() : undefined;
    report?.catch(() => undefined);
    const worker = await this.workers.fetch(hashToken(bearerToken(request) ?? ''));
    // The news of a kill can overtake the report that explains it, which is of use until the worker's runs are recovered.
    const isLastReport = report !== undefined && worker?.runsAtExit === null;
    if (worker === undefined || (worker.exitedAt !== null && !isLastReport)) throw workerIsGone();
    admit(request, Object.assign(await (report ?? read()), { worker }));
    return true;
  }
}
