import { type ProjectState, ProjectStates } from '@berthage/deployments';
import { Database, isLockBusy, Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Retries } from '../control/retries.service';
import { findRunHandle, lockRun } from '../runs.store';
import { Outcomes } from '../waits/outcomes.service';
import { childRunError } from './child-run-error';
import {
  adoptRun,
  attachChild,
  type DueChild,
  findLatestRetry,
  findRetryWithDueChildren,
  leaveDueChildren,
  putOffDueChildren,
  takeDueChildren,
} from './inherited-children.store';

/**
 * Goes on with the children that a retry has inherited, once its workflow calls for them. That is done a few at a time and
 * apart from the worker's request, because there may be thousands, and a cancelled child may still be on its worker.
 */
@Injectable()
export class InheritedChildren {
  constructor(
    private readonly database: Database,
    private readonly states: ProjectStates,
    private readonly retries: Retries,
    private readonly outcomes: Outcomes,
  ) {}

  async continueSome(): Promise<void> {
    const db = this.database.queries;
    const runId = await findRetryWithDueChildren(db);
    if (runId === undefined) return;
    const handle = await findRunHandle(db, runId);
    const state = handle?.endedAt === null ? await this.states.find(handle.projectId) : undefined;
    if (state === undefined) return leaveDueChildren(db, runId);

    const continueDue = async (tx: Queries): Promise<void> => {
      const parent = await lockRun(tx, runId);
      if (parent.endedAt !== null) return;
      for (const due of await takeDueChildren(tx, runId)) await this.continueOne(tx, state, parent, due);
      await this.outcomes.decide(tx, [runId]);
    };
    // One pass serves all tenants, so it does not wait for a run that is locked.
    await this.database.transaction(continueDue, { owner: runId, lockWaitMs: 0 }).catch((error: unknown) => {
      if (!isLockBusy(error)) throw error;
      return putOffDueChildren(db, runId);
    });
  }

  /** Goes on with one inherited child. If that leaves the child unattached, it is due again in a moment. */
  private async continueOne(tx: Queries, state: ProjectState, parent: Rows.Run, due: DueChild): Promise<void> {
    const parentage = { parentId: parent.id, parentStep: due.index, depth: parent.depth + 1 };
    const child = await findLatestRetry(tx, due.childId);
    if (child?.status === 'completed') return attachChild(tx, due, { childId: child.id, hasEnded: true });
    if (child && (child.endedAt === null || child.workerId !== null)) {
      // Either somebody has retried the child by hand, or the end of the earlier parent is still stopping it.
      if (await adoptRun(tx, child.id, parentage)) await attachChild(tx, due, { childId: child.id });
      return;
    }

    const lastId = child?.id ?? due.childId;
    const options = { artifact: 'current', fromStart: false, repeatUnknown: due.repeatUnknown } as const;
    try {
      const asChild = { ...parentage, artifactId: parent.artifactId };
      const childId = await this.retries.startRetry(tx, state, parent.createdBy, lastId, options, asChild);
      await attachChild(tx, due, { childId });
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      const message = `The child run ${lastId} could not be retried. ${error.message}`;
      await attachChild(tx, due, { childId: lastId, error: childRunError(error.code, lastId, message) });
    }
  }
}
