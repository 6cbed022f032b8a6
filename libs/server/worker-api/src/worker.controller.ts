import type {
  Claim,
  Directives,
  Emitted,
  Empty,
  JournalPage,
  MemoryLimit,
  Recorded,
  Registered,
  WaitOutcomes,
} from '@berthage/contracts';
import { Checked, HotPath, waitLimitOf, Problem, type RequestShare, Route, Settings } from '@berthage/platform';
import { LiveOutput, Outcomes, parseAttemptToken, readJournalPages, Recorder, Warnings } from '@berthage/runs';
import { Controller, UseGuards } from '@nestjs/common';
import { Membership } from './membership.service';
import { MemoryReports } from './memory-reports.service';
import { Presence } from './presence.service';
import { CLAIM_WAIT_MS, WorkerClaims } from './worker-claims.service';
import { type WorkerCall, WorkerGuard } from './worker.guard';

const OUTCOMES_WAIT_MS = 20_000;
const HEARTBEATS_PER_LEASE = 4;

@Controller()
@UseGuards(WorkerGuard)
export class WorkerController {
  constructor(
    private readonly hotPath: HotPath,
    private readonly presence: Presence,
    private readonly membership: Membership,
    private readonly claims: WorkerClaims,
    private readonly recorder: Recorder,
    private readonly outcomes: Outcomes,
    private readonly liveOutput: LiveOutput,
    private readonly warnings: Warnings,
    private readonly memoryReports: MemoryReports,
    private readonly settings: Settings,
  ) {}

  @Route('workerRegister')
  register(@Checked() { worker, body }: WorkerCall<'workerRegister'>): Promise<Registered> {
    return this.presence.register(worker, body);
  }

  @Route('workerDescribe')
  async describe(@Checked() { worker, body }: WorkerCall<'workerDescribe'>): Promise<Empty> {
    await this.presence.describe(worker, body);
    return {};
  }

  @Route('workerHeartbeat')
  heartbeat(@Checked() { worker, body, reply }: WorkerCall<'workerHeartbeat'>): Promise<Directives> {
    return this.presence.heartbeat(worker, body, waitLimitOf(reply, this.settings.leaseMs / HEARTBEATS_PER_LEASE));
  }

  @Route('workerClaim')
  claim(@Checked() { worker, body, reply, share }: WorkerCall<'workerClaim'>): Promise<Claim> {
    return this.claims.claim(worker, body, waitLimitOf(reply, CLAIM_WAIT_MS), share);
  }

  @Route('workerJournal')
  async journal(@Checked() { worker, body }: WorkerCall<'workerJournal'>): Promise<JournalPage> {
    const [page] = (await readJournalPages(this.hotPath, worker.id, [parseAttemptToken(body.token)], body)).values();
    if (page === undefined) throw new Problem('STALE_ATTEMPT', `This worker does not hold the attempt ${body.token}.`);
    return page;
  }

  @Route('workerRecord')
  async record(@Checked() { worker, body, share }: WorkerCall<'workerRecord'>): Promise<Recorded> {
    return { notices: await parsingPayloads(share, () => this.recorder.record(worker, body.writes)) };
  }

  @Route('workerOutcomes')
  async awaitOutcomes(@Checked() { worker, body, reply }: WorkerCall<'workerOutcomes'>): Promise<WaitOutcomes> {
    const waitLimit = waitLimitOf(reply, OUTCOMES_WAIT_MS);
    return { outcomes: await this.outcomes.awaitNext(worker.id, body.token, body.after, waitLimit) };
  }

  @Route('workerEmit')
  emit(@Checked() { worker, body, share }: WorkerCall<'workerEmit'>): Promise<Emitted> {
    return parsingPayloads(share, () => this.liveOutput.emit(worker, body.writes));
  }

  @Route('workerWarn')
  async warn(@Checked() { worker, body }: WorkerCall<'workerWarn'>): Promise<Empty> {
    await this.warnings.add(worker, body);
    return {};
  }

  @Route('workerReportMemory')
  reportMemory(@Checked() { worker, body, share }: WorkerCall<'workerReportMemory'>): Promise<MemoryLimit> {
    return this.memoryReports.receive(worker, body, share);
  }

  @Route('workerDrain')
  async drain(@Checked() { worker }: WorkerCall<'workerDrain'>): Promise<Empty> {
    await this.membership.drain(worker);
    return {};
  }

  @Route('workerLeave')
  async leave(@Checked() { worker, body }: WorkerCall<'workerLeave'>): Promise<Empty> {
    await this.membership.leave(worker, body);
    return {};
  }
}

/** A write's payloads are all parsed before it first awaits anything. If its body was large, its tenant is charged for that time. */
function parsingPayloads<Result>(share: RequestShare, write: () => Result): Result {
  return share.heldBytes > 0 ? share.timed(write) : write();
}
