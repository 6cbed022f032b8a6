import { hashToken } from '@berthage/access';
import { bearerToken, Drain, isOutage, Log, Problem, readMessage, Settings, shareOf } from '@berthage/platform';
import { Recorder } from '@berthage/runs';
import { workerIsGone, type WorkerRecord } from '@berthage/workers';
import { Injectable, type OnModuleInit } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Channel, type Message } from './channel';
import { insertPayloads } from './payload-lines';
import { WorkerAccess } from './worker-access';
import { CLAIM_WAIT_MS, WorkerClaims } from './worker-claims.service';

/** A channel is for a busy worker. An idle one keeps no connection but those of its claim and its heartbeat. */
const END_AFTER_SILENCE_MS = 5000;
const CHECK_EVERY_MS = 250;

/** Serves the channels on which busy workers claim and record, which spares each message a pass through HTTP, Fastify and Nest. */
@Injectable()
export class Channels implements OnModuleInit {
  constructor(
    private readonly host: HttpAdapterHost,
    private readonly access: WorkerAccess,
    private readonly claims: WorkerClaims,
    private readonly recorder: Recorder,
    private readonly drain: Drain,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  /** It is no operation of the contracts, because OpenAPI cannot describe a request and a response that take turns. */
  onModuleInit(): void {
    const fastify = this.host.httpAdapter.getInstance<FastifyInstance>();
    fastify.post('/v1/worker/channel', (request, reply) => this.open(request, reply));
  }

  private async open(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const tokenHash = hashToken(bearerToken(request) ?? '');
    const { projectId } = await this.liveWorker(tokenHash, request);
    await this.access.count('workerChannel', tokenHash, projectId, shareOf(request));

    reply.hijack();
    const channel: Channel = new Channel(request.raw, reply.raw, shareOf(request), (message) =>
      this.answer(message, tokenHash, request, channel).catch((error: unknown) => {
        if (!(error instanceof Problem || isOutage(error) || channel.hasEnded))
          this.log.failure('A message failed', error, { requestId: request.id, route: message.route });
        throw error;
      }),
    );
    const checking = setInterval(() => {
      if (this.drain.hasBegun || Date.now() - channel.lastHeardAt > END_AFTER_SILENCE_MS) channel.end();
      if (channel.hasEnded) clearInterval(checking);
    }, CHECK_EVERY_MS).unref();
  }

  /** Each message is checked as a request would be, so a channel gives a worker nothing that it has lost meanwhile. */
  private async answer(
    { route, json, share, readPayloadLines }: Message,
    tokenHash: string,
    request: FastifyRequest,
    channel: Channel,
  ): Promise<object> {
    if (this.drain.hasBegun) throw new Problem('UNAVAILABLE', 'This server is stopping.');
    const worker = await this.liveWorker(tokenHash, request);
    await this.access.count(route === 'claim' ? 'workerClaim' : 'workerRecord', tokenHash, worker.projectId, share);
    if (route === 'record') {
      const { writes } = await readMessage('workerRecord', json, this.settings, share);
      if (readPayloadLines === undefined) return { notices: await this.recorder.record(worker, writes) };
      const lines = await readPayloadLines();
      // The payloads are all parsed before the write first awaits anything, and their tenant is charged for that time.
      const notices = share.timed(() => {
        insertPayloads(writes, lines);
        return this.recorder.record(worker, writes);
      });
      return { notices: await notices };
    }
    const waitLimit = { timeoutMs: CLAIM_WAIT_MS, abandoned: () => channel.hasEnded };
    return this.claims.claim(worker, await readMessage('workerClaim', json, this.settings, share), waitLimit, share);
  }

  private async liveWorker(tokenHash: string, request: FastifyRequest): Promise<WorkerRecord> {
    const worker = await this.access.find(tokenHash, request);
    if (worker?.exitedAt !== null) throw workerIsGone();
    return worker;
  }
}
