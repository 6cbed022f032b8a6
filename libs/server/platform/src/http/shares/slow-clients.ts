import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { RequestShare } from './request-share';

export const CHECK_EVERY_MS = 250;
/** How long a client may stand still while another request needs the memory that it holds. */
const WHILE_WANTED_MS = 2000;

interface Watched {
  request: IncomingMessage;
  socket: Socket;
  movedBytes: number;
  /** Counted in checks, so that a client is not blamed for a time in which the server itself was busy. */
  stalledMs: number;
}

/** Drops the clients that have stopped reading their answer or sending their body, whatever the route. */
export class SlowClients {
  private readonly watched = new Map<RequestShare, Watched>();

  constructor(private readonly slowClientMs: number) {}

  watch(share: RequestShare, request: IncomingMessage): void {
    this.watched.set(share, { request, socket: request.socket, movedBytes: -1, stalledMs: 0 });
  }

  forget(share: RequestShare): void {
    this.watched.delete(share);
  }

  check(): void {
    for (const [share, client] of this.watched) {
      const movedBytes = progressOf(client);
      const isStalled = movedBytes !== undefined && movedBytes === client.movedBytes;
      client.movedBytes = movedBytes ?? -1;
      client.stalledMs = isStalled ? client.stalledMs + CHECK_EVERY_MS : 0;
      if (client.stalledMs >= this.slowClientMs || (client.stalledMs >= WHILE_WANTED_MS && share.isMemoryWanted))
        drop(client.socket);
    }
  }
}

/** A count that rises while the client keeps up. Undefined if the server is not waiting for the client. */
function progressOf({ request, socket }: Watched): number | undefined {
  if (socket.writableLength > 0) return socket.bytesWritten - socket.writableLength;
  return !request.complete && request.readableLength === 0 ? socket.bytesRead : undefined;
}

/** A reset also frees what the kernel still holds for the client, which a close would go on offering it. */
export function drop(socket: Socket): void {
  if (!socket.destroyed) socket.resetAndDestroy();
}
