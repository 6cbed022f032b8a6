import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Stands in front of a server on loopback, as the address of a database or of Redis does. `url` leads through it. */
export class TcpProxy {
  /** While this is set, new connections are accepted and then hear nothing. */
  swallowsNewConnections = false;
  links = new Set();
  sockets = new Set();

  static async start(targetUrl) {
    const proxy = new TcpProxy();
    proxy.pointAt(targetUrl);
    proxy.server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => proxy.accept(client));
    await once(proxy.server.listen(0, '127.0.0.1'), 'listening');
    proxy.url = Object.assign(new URL(targetUrl), { port: proxy.server.address().port }).href;
    return proxy;
  }

  /** For the connections that come from now on. */
  pointAt(targetUrl) {
    this.targetPort = Number(new URL(targetUrl).port);
  }

  /** Stops forwarding on the open connections, and keeps each end open whatever the other does. */
  silence() {
    for (const [client, server] of this.links) {
      client.unpipe(server);
      server.unpipe(client);
      for (const socket of [client, server]) socket.on('end', () => socket.destroy()).resume();
    }
    this.links.clear();
  }

  /** Closes the open connections, the silent ones too. */
  cut() {
    for (const socket of this.sockets) socket.destroy();
  }

  close() {
    this.server.close();
    this.cut();
  }

  accept(client) {
    this.keep(client);
    if (this.swallowsNewConnections) return;
    const server = this.keep(connect({ port: this.targetPort, host: '127.0.0.1', allowHalfOpen: true, noDelay: true }));
    const link = [client, server];
    this.links.add(link);
    client.pipe(server).pipe(client);
    client.on('close', () => this.links.delete(link) && server.destroySoon());
    server.on('close', () => this.links.delete(link) && client.destroySoon());
  }

  keep(socket) {
    this.sockets.add(socket);
    return socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
  }
}
