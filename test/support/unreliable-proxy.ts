import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** Stands between workers and an api process. `dropsReply` loses an answer after the server has committed and given it. */
export class UnreliableProxy {
  dropsReply = () => false;
  onExchange = () => undefined;

  static async start(target) {
    const proxy = Object.assign(new UnreliableProxy(), { target });
    proxy.server = createServer((request, response) =>
      proxy.relay(request, response).catch(() => response.destroy()),
    ).listen(0, '127.0.0.1');
    await once(proxy.server, 'listening');
    proxy.url = `http://127.0.0.1:${proxy.server.address().port}`;
    return proxy;
  }

  async relay(request, response) {
    const exchange = { path: request.url, authorization: request.headers.authorization, body: await buffer(request) };
    const gone = new AbortController();
    response.on('close', () => response.writableFinished || gone.abort());
    Object.assign(exchange, await this.send(exchange, gone.signal));
    this.onExchange(exchange);
    if (this.dropsReply(exchange)) response.destroy();
    else response.writeHead(exchange.status, { 'content-type': 'application/json' }).end(exchange.reply);
  }

  /** Also sends a late copy of a request, as a network can. */
  send({ path, authorization, body }, signal) {
    return new Promise((resolve, reject) => {
      const options = { method: 'POST', headers: { authorization, 'content-type': 'application/json' }, signal };
      const onAnswer = (answer) =>
        buffer(answer).then((reply) => resolve({ status: answer.statusCode, reply: String(reply) }), reject);
      forward(this.target + path, options, onAnswer)
        .on('error', reject)
        .end(body);
    });
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }
}
