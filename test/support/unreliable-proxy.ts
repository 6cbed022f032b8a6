import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';

/** Stands between workers and an api process. `dropsReply` loses an answer after the server has committed and given it. */
export class UnreliableProxy {
  dropsReply = () => false;
  onExchange = () => undefined;
  /** Counts the messages on channels that lines of payloads follow. Those are passed on, and are no exchanges. */
  messagesWithLines = 0;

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
    if (request.url === '/v1/worker/channel') return this.relayChannel(request, response);
    const exchange = { path: request.url, authorization: request.headers.authorization, body: await buffer(request) };
    const gone = new AbortController();
    response.on('close', () => response.writableFinished || gone.abort());
    Object.assign(exchange, await this.send(exchange, gone.signal));
    this.onExchange(exchange);
    if (this.dropsReply(exchange)) response.destroy();
    else response.writeHead(exchange.status, { 'content-type': 'application/json' }).end(exchange.reply);
  }

  /** Each message on a channel counts as the request that it stands for. Dropping its reply cuts the whole channel. */
  async relayChannel(request, response) {
    const { authorization } = request.headers;
    const outgoing = forward(this.target + request.url, { method: 'POST', headers: { authorization } });
    const cut = () => [outgoing, response].forEach((end) => end.destroy());
    const messages = new Map();
    response.on('close', cut);
    outgoing.on('error', cut).flushHeaders();
    const [answer] = await once(outgoing, 'response');
    answer.on('error', cut);
    response.writeHead(answer.statusCode).flushHeaders();
    request.pipe(outgoing);
    createInterface(request)
      .on('error', cut)
      .on('line', (line) => {
        const [, id, route, body] = /^(\d+) (\w+) (.*)/s.exec(line) ?? [];
        if (/^\d+ record\+/.test(line)) this.messagesWithLines++;
        if (id) messages.set(id, { path: `/v1/worker/${route}`, authorization, body, wasOnChannel: true });
      });
    for await (const line of createInterface(answer).on('error', cut)) {
      const [, id, reply] = /^(\d+) (.*)/s.exec(line) ?? [];
      if (messages.has(id)) {
        const exchange = { ...messages.get(id), status: 200, reply };
        messages.delete(id);
        this.onExchange(exchange);
        if (this.dropsReply(exchange)) break;
      }
      response.write(`${line}\n`);
    }
    cut();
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
