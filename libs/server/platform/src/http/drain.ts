import type { Server, ServerResponse } from 'node:http';
import { Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { Wakeups } from '../jobs/wakeups';

const CLOSE_IDLE_EVERY_MS = 50;

/** Takes the HTTP server out of service without failing a request. */
@Injectable()
export class Drain {
  hasBegun = false;

  constructor(
    private readonly host: HttpAdapterHost,
    private readonly wakeups: Wakeups,
  ) {}

  /** Readiness fails from here on. Requests are still served, and each answer tells its client to connect anew. */
  begin(): void {
    this.hasBegun = true;
    this.server.prependListener('request', (_, response: ServerResponse) => response.setHeader('connection', 'close'));
  }

  /** Stops listening, ends long polls and event streams, and waits for the requests in flight, while there is time. */
  async finish(isOutOfTime: () => boolean): Promise<void> {
    const { server } = this;
    const closed = new Promise((resolve) => server.close(resolve));
    this.wakeups.release();
    // Node closes only the connections that are idle at this moment, and would keep the others until their keep-alive ends.
    const closing = setInterval(
      () => (isOutOfTime() ? server.closeAllConnections() : server.closeIdleConnections()),
      CLOSE_IDLE_EVERY_MS,
    );
    await closed;
    clearInterval(closing);
  }

  private get server(): Server {
    return this.host.httpAdapter.getHttpServer() as Server;
  }
}
