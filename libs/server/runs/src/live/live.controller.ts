import type { Call } from '@berthage/access';
import type { IssuedRunToken } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { EventCursor } from './event-cursor';
import { RunEvents } from './run-events.service';
import { RunTokens } from './run-tokens.service';

/** The last of these keeps nginx from holding events back until its buffer is full. */
const STREAM_HEADERS = { 'content-type': 'text/event-stream', 'cache-control': 'no-cache', 'x-accel-buffering': 'no' };

@Controller()
export class LiveController {
  constructor(
    private readonly events: RunEvents,
    private readonly runTokens: RunTokens,
  ) {}

  @Route('followRun')
  follow(@Checked() { caller, params, query, request, reply }: Call<'followRun'>): Promise<void> {
    const cursor = new EventCursor(request.headers['last-event-id']?.toString() || undefined);
    if (!query.steps) cursor.skipSteps();
    return this.events.follow(caller, params.runId, cursor, () => {
      const { raw } = reply.headers(STREAM_HEADERS).hijack();
      for (const [name, value] of Object.entries(reply.getHeaders())) if (value) raw.setHeader(name, value);
      return request.method === 'HEAD' ? raw.end() : raw;
    });
  }

  @Route('createRunToken')
  createToken(@Checked() { caller, params, body }: Call<'createRunToken'>): Promise<IssuedRunToken> {
    return this.runTokens.create(caller, params.runId, body);
  }
}
