import type { Claim, ClaimRequest } from '@berthage/contracts';
import type { RequestShare, WaitLimit } from '@berthage/platform';
import { Claims } from '@berthage/runs';
import { isSpare, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Presence } from './presence.service';

export const CLAIM_WAIT_MS = 20_000;

/** What a claim means for each kind of worker. */
@Injectable()
export class WorkerClaims {
  constructor(
    private readonly presence: Presence,
    private readonly claims: Claims,
  ) {}

  async claim(worker: WorkerRecord, request: ClaimRequest, waitLimit: WaitLimit, share: RequestShare): Promise<Claim> {
    if (worker.status === 'starting') await this.presence.makeReady(worker);
    const atOnce = { ...waitLimit, timeoutMs: 0 };
    if (isSpare(worker.placement)) {
      const assigned = await this.presence.awaitAssignment(worker, waitLimit);
      if (assigned === undefined) return { received: request.received, attempts: [], drain: false };
      return this.claims.claim(assigned, request, atOnce, share);
    }
    // A serverless call was made for a run that was waiting. If that has gone, nobody should pay for waiting.
    return this.claims.claim(worker, request, worker.hosting === 'serverless' ? atOnce : waitLimit, share);
  }
}
