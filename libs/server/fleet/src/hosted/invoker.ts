import { Database, Log, Outbound, type Rows } from '@berthage/platform';
import { Vault } from '@berthage/projects';
import { findWorker, renewLeases } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Exits } from '../exits.service';
import { holdsRuns } from './hosted.store';

interface Call {
  workerId: string;
  token: string;
  projectId: string;
  endpoint: Rows.Endpoint;
}

/** Calls serverless endpoints. Each call is one worker, and the end of the request is that worker's exit. */
@Injectable()
export class Invoker {
  /** Where handlers reach the api role. */
  apiUrl = '';
  private readonly open = new Map<string, { request: AbortController; ended: Promise<void> }>();

  constructor(
    private readonly database: Database,
    private readonly outbound: Outbound,
    private readonly vault: Vault,
    private readonly exits: Exits,
    private readonly log: Log,
  ) {}

  call(call: Call): void {
    const { workerId } = call;
    const request = new AbortController();
    // The planner ends a call at its timeout. This is for when another controller did, or the endpoint was cleared.
    const timer = setTimeout(() => request.abort(), call.endpoint.timeoutMs + 5000);
    const ended = this.postAndRecordExit(call, request.signal)
      .catch((error: unknown) => this.log.failure('Calling an endpoint failed', error, { workerId }))
      .finally(() => {
        clearTimeout(timer);
        this.open.delete(workerId);
      });
    this.open.set(workerId, { request, ended });
  }

  abortCall(workerId: string): void {
    this.open.get(workerId)?.request.abort();
  }

  /** A serverless handler has no thread to renew its lease while its code blocks, so its open request counts as a sign of life. */
  async renewLeases(): Promise<void> {
    if (this.open.size === 0) return;
    await renewLeases(this.database.queries, [...this.open.keys()]);
  }

  /** Aborts the open requests. A handler that runs on after that renews its lease by itself. */
  async close(): Promise<void> {
    const calls = [...this.open.values()];
    for (const { request } of calls) request.abort();
    await Promise.all(calls.map(({ ended }) => ended));
  }

  private async postAndRecordExit({ workerId, token, projectId, endpoint }: Call, signal: AbortSignal): Promise<void> {
    const db = this.database.queries;
    const data = { url: this.apiUrl, workerId, token };
    const body = JSON.stringify({ type: 'worker.invoked', timestamp: new Date(), data });
    const reply = await this.vault
      .open(db, projectId, endpoint.environmentId, endpoint.sealedSecret)
      .then((secret) => this.outbound.post({ url: endpoint.url, secret, id: workerId, body }, signal))
      .catch((error: unknown) => error as Error);
    if (signal.aborted) return;

    const worker = await findWorker(db, { id: workerId });
    if (worker?.exitedAt !== null) return;
    if (reply instanceof Error)
      return this.exits.recordWithoutProcess(workerId, 'lost', `the call to its endpoint failed: ${reply.message}`);
    // The handler says by itself when it is done. Only if that was lost is a success seen here.
    if (reply.status === 200 && worker.readyAt !== null && !(await holdsRuns(db, workerId)))
      return this.exits.recordWithoutProcess(workerId, 'planned', 'its call ended');
    const said =
      reply.text === ''
        ? ''
        : ` (${reply.text.replaceAll(token, '…').replace(/\s+/g, ' ').slice(0, 200).toWellFormed()})`;
    const when = worker.readyAt === null ? 'before a handler had taken a run' : 'before the attempt had ended';
    return this.exits.recordWithoutProcess(workerId, 'crashed', `its endpoint answered ${reply.status}${said} ${when}`);
  }
}
