import { hashToken } from '@berthage/access';
import type { OperationName } from '@berthage/contracts';
import { admit, bearerToken, type Input, operationOf, readInput, Settings, shareOf } from '@berthage/platform';
import { workerIsGone, type WorkerRecord } from '@berthage/workers';
import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { WorkerAccess } from './worker-access';

/** `worker` may be slightly out of date. It says who is calling; each statement checks for itself that the worker still may. */
export type WorkerCall<Name extends OperationName> = Input<Name> & { worker: WorkerRecord };

@Injectable()
export class WorkerGuard implements CanActivate {
  constructor(
    private readonly access: WorkerAccess,
    private readonly settings: Settings,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const operation = operationOf(context);
    const tokenHash = hashToken(bearerToken(request) ?? '');
    const read = async (projectId: string): Promise<Input<OperationName>> => {
      await this.access.count(operation, tokenHash, projectId, shareOf(request));
      return readInput(operation, request, reply, this.settings);
    };

    // Node drops an unread body when its sender dies, so a known worker's memory report is read while it is looked up.
    const isReport = operation === 'workerReportMemory';
    const knownProjectId = isReport ? this.access.lastProjectOf(tokenHash) : undefined;
    const report = knownProjectId === undefined ? undefined : read(knownProjectId);
    report?.catch(() => undefined);
    const worker = await this.access.find(tokenHash, request);
    // The news of a kill can overtake the report that explains it, which is of use until the worker's runs are recovered.
    const isLastReport = isReport && worker?.runsAtExit === null;
    if (worker === undefined || (worker.exitedAt !== null && !isLastReport)) throw workerIsGone();
    admit(request, Object.assign(await (report ?? read(worker.projectId)), { worker }));
    return true;
  }
}
