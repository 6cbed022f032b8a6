import { type Caller, hashToken, newToken } from '@berthage/access';
import type { Joined, JoinRequest, LeaveRequest, WorkerExit } from '@berthage/contracts';
import { Database, Jobs, newId, Problem, Settings, Wakeups } from '@berthage/platform';
import { getDrainGraces, getEnvironment, Projects } from '@berthage/projects';
import {
  countLiveWorkers,
  insertUnmanagedWorker,
  lockWorker,
  markDrainedItself,
  markDraining,
  markExited,
  type WorkerRecord,
} from '@berthage/workers';
import { Injectable } from '@nestjs/common';

const EXITS: Record<LeaveRequest['reason'], Pick<WorkerExit, 'verdict' | 'evidence'>> = {
  drained: { verdict: 'planned', evidence: 'it left of its own accord' },
  crashed: { verdict: 'crashed', evidence: 'its process ended unasked' },
  out_of_memory: { verdict: 'oom', evidence: 'it reported that it had run out of memory' },
};

/** How a worker comes and goes of its own accord. */
@Injectable()
export class Membership {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  /** Trades a credential that many workers share for the token of one. */
  async join(caller: Caller, request: JoinRequest): Promise<Joined> {
    const { token: own, credentialId } = caller.principal;
    const { projectId = own?.projectId, environment: name = own?.environment ?? undefined } = request;
    if (projectId === undefined)
      throw Problem.invalid({
        field: 'projectId',
        message: 'is needed, since this is not a service token. Make one with the scope worker',
      });
    if (name === undefined)
      throw Problem.invalid({
        field: 'environment',
        message: 'is needed, since the token is not for one environment. Set BERTHAGE_ENVIRONMENT',
      });

    return this.projects.change({ ...caller, environment: name }, projectId, async (tx, project) => {
      const { id: environmentId, hosting } = await getEnvironment(tx, project, name);
      if (hosting !== 'customer') {
        throw new Problem(
          'INVALID_STATE',
          `${name} is ${hosting}, and only a customer-hosted environment takes workers from outside.`,
          {
            fixes: [{ command: 'berthage env create NAME --hosting customer', description: 'creates one' }],
          },
        );
      }
      const { maxReplicas } = this.settings;
      if ((await countLiveWorkers(tx, environmentId)) >= maxReplicas)
        throw new Problem('LIMIT_REACHED', `${name} is at the limit of ${maxReplicas} workers per environment.`);

      const [id, token] = [newId('wrk'), newToken('wk')];
      await insertUnmanagedWorker(tx, {
        id,
        projectId,
        environmentId,
        hosting,
        tokenHash: hashToken(token),
        credentialId,
        name: request.name,
      });
      return {
        result: { workerId: id, token },
        audit: { target: id, after: { environment: name, name: request.name } },
      };
    });
  }

  /** A worker announces that it is shutting down. If it is a managed one, the controller starts its replacement. */
  async drain({ id, hosting, environmentId }: WorkerRecord): Promise<void> {
    const db = this.database.queries;
    const mark = hosting === 'managed' ? markDrainedItself : markDraining;
    await mark(db, id, await getDrainGraces(db, environmentId));
    // Its heartbeat and its claim may be waiting, and are answered at once.
    this.wakeups.wake(`worker:${id}`);
    this.wakeups.wake(`queue:${environmentId}`);
    this.jobs.enqueue('reconcile-environment', environmentId);
  }

  async leave(worker: WorkerRecord, { reason }: LeaveRequest): Promise<void> {
    // A managed worker that could call itself gone would free its place and its quota while it still ran.
    if (worker.hosting === 'managed')
      throw new Problem('INVALID_STATE', 'A managed worker ends by exiting: its runtime reports that.');
    await this.database.transaction(async (tx) => {
      await lockWorker(tx, worker.id);
      await markExited(tx, worker.id, { ...EXITS[reason], exitCode: null, signal: null, lastLogLines: [] }, null);
      this.jobs.enqueueAfterCommit(tx, 'recover-worker', worker.id);
    });
  }
}
