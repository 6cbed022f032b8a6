import { Access, type Caller } from '@berthage/access';
import { countOf, formatBytes, type NewSignal, type Signal } from '@berthage/contracts';
import { HotPath, Problem, type Queries, Settings } from '@berthage/platform';
import { refuseDuringUpgrade } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { stepIndexOf } from '../results/steps.service';
import { findStep } from '../results/steps.store';
import { scopeOfRun } from '../run-scope.store';
import { lockRunStatus } from '../runs.store';
import { Outcomes } from './outcomes.service';
import { keyWithoutScope } from './plan-outcomes';
import { insertSignal, loadMailbox } from './signals.store';

const MAX_UNREAD_SIGNALS = 1000;
const MAX_UNREAD_PAYLOADS = 16;

@Injectable()
export class Signals {
  constructor(
    private readonly hotPath: HotPath,
    private readonly access: Access,
    private readonly outcomes: Outcomes,
    private readonly settings: Settings,
  ) {}

  /** It takes the run's lock and not the project's, so a signal waits for no deploy and for no other run's signal. */
  async send(caller: Caller, runId: string, { name, stepId }: NewSignal, value: string | null): Promise<Signal> {
    const scope = await scopeOfRun(this.hotPath, runId);
    return this.access.change(caller, scope, async (tx) => {
      const { status, endedAt, hasWaits } = await lockRunStatus(tx, runId);
      if (endedAt !== null)
        throw new Problem('INVALID_STATE', `${runId} has ended (${status}), so it takes no signal.`);
      if (!hasWaits) await refuseDuringUpgrade(tx, this.settings.leaseMs, 'Signals');

      const forKey = stepId === undefined ? null : await keyOfWait(tx, runId, stepId, name);
      const { number, createdAt } = await insertSignal(tx, { runId, name, value, forKey });
      if (hasWaits) await this.outcomes.decide(tx, [runId]);

      // A refusal from here on rolls the signal back.
      const { takenBy, unread, unreadBytes } = await loadMailbox(tx, runId, number);
      if (takenBy === null && stepId !== undefined)
        throw new Problem('INVALID_STATE', `The wait for ${name} at step ${stepId} of ${runId} has ended.`);
      if (takenBy === null) this.checkUnread(runId, unread, unreadBytes);
      const signal = { runId, name, stepId: takenBy?.toString() ?? null, createdAt: createdAt.toISOString() };
      const after = { name, stepId: signal.stepId, ...(caller.runToken && { runTokenId: caller.runToken.id }) };
      return { result: signal, audit: { target: runId, after } };
    });
  }

  private checkUnread(runId: string, count: number, bytes: number): void {
    const maxBytes = MAX_UNREAD_PAYLOADS * this.settings.maxPayloadBytes;
    if (count <= MAX_UNREAD_SIGNALS && bytes <= maxBytes) return;
    const limit =
      count > MAX_UNREAD_SIGNALS ? countOf(MAX_UNREAD_SIGNALS, 'signal') : `${formatBytes(maxBytes)} of signals`;
    throw new Problem(
      'LIMIT_REACHED',
      `${runId} is at the limit of ${limit} that no wait has taken. Check their names, or send this one later.`,
    );
  }
}

async function keyOfWait(tx: Queries, runId: string, stepId: string, name: string): Promise<string> {
  const step = await findStep(tx, runId, stepIndexOf(stepId));
  if (step === null) throw Problem.notFound(`The step ${stepId}`);
  if (step.kind !== 'signal' || step.name !== name)
    throw new Problem(
      'INVALID_STATE',
      `Step ${stepId} is the ${step.kind} ${step.name}, not a wait for the signal ${name}.`,
    );
  return keyWithoutScope(step.key);
}
